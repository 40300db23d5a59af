/* Looking at models without running them. None of this needs ONNX Runtime, and only the statistics
 * and the comparison read external data. Everything reaches into subgraphs and functions.
 *
 * NULL `options` are the defaults. Each option is the command's flag of that name: see
 * docs/inspect.md, which also describes the reports. */
#ifndef ONNXRAY_INSPECT_H
#define ONNXRAY_INSPECT_H

#include "model.h"
#include "options.h"
#include "report.h"

/* Writes the model as "pretty", "raw", "text", "printer", "shape" or "dot". Options, for "dot":
 * around +, radius. In "pretty", a graph with a cycle or an undefined name is listed, and then
 * gives OXR_INVALID. */
OXR_API OXR_CHECKED oxr_status oxr_model_render(const oxr_model *model, const char *format,
                                                const oxr_options *options, oxr_writer write,
                                                void *context, oxr_error *error);
/* The same into a file, which must not be one of the model's. A failure leaves `path` as it was. */
OXR_API OXR_CHECKED oxr_status oxr_model_render_file(const oxr_model *model, const char *format,
                                                     const oxr_options *options, const char *path,
                                                     oxr_error *error);

/* The producer, opsets, interface, operators, parameters and external files. It has no options. */
OXR_API OXR_CHECKED oxr_status oxr_model_info(const oxr_model *model, const oxr_options *options,
                                              oxr_report **report, oxr_error *error);

/* Tensors with their producers and consumers, or nodes; every node if no option narrows the search.
 * Options: names +, regex, op +, module, around +, radius. */
OXR_API OXR_CHECKED oxr_status oxr_model_find(const oxr_model *model, const oxr_options *options,
                                              oxr_report **report, oxr_error *error);

/* A row for each weight. One with a NaN is a fault. Options: regex, begin, end. */
OXR_API OXR_CHECKED oxr_status oxr_model_stats(const oxr_model *model, const oxr_options *options,
                                               oxr_report **report, oxr_error *error);

/* A finding for each edit that turns `reference` into `candidate`, whatever their names and the
 * order of their nodes. Options: weights, columns. */
OXR_API OXR_CHECKED oxr_status oxr_model_compare(const oxr_model *reference,
                                                 const oxr_model *candidate,
                                                 const oxr_options *options, oxr_report **report,
                                                 oxr_error *error);

#endif
