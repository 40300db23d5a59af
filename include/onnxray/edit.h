/* Writing a changed copy of a model to `path`. None of this needs ONNX Runtime. A failure leaves
 * every file as it was, and a copy that loses something never replaces the model's own file.
 *
 * NULL `options` are the defaults. Each option is the command's flag of that name: see
 * docs/edit.md. The report says what was done. */
#ifndef ONNXRAY_EDIT_H
#define ONNXRAY_EDIT_H

#include "model.h"
#include "options.h"
#include "report.h"

/* Leaves out the large weights, and writes their statistics to `path` + ".stats". Options: strip.
 */
OXR_API OXR_CHECKED oxr_status oxr_model_lighten(const oxr_model *model, const char *path,
                                                 const oxr_options *options, oxr_report **report,
                                                 oxr_error *error);
/* Gives a lightened model random weights with the statistics beside its file. Options: seed. */
OXR_API OXR_CHECKED oxr_status oxr_model_unlighten(const oxr_model *model, const char *path,
                                                   const oxr_options *options, oxr_report **report,
                                                   oxr_error *error);
/* A part, as a model of its own. Options: from +, to +, module, type +. */
OXR_API OXR_CHECKED oxr_status oxr_model_extract(const oxr_model *model, const char *path,
                                                 const oxr_options *options, oxr_report **report,
                                                 oxr_error *error);
/* Moves groups of nodes into local functions. Options: regex, meta-prefix, module. */
OXR_API OXR_CHECKED oxr_status oxr_model_partition(const oxr_model *model, const char *path,
                                                   const oxr_options *options, oxr_report **report,
                                                   oxr_error *error);

#endif
