/* The jobs that run models. One that needs ONNX Runtime starts it in a child process,
 * `onnxray-worker`, which is installed with the library, and ends it before it returns.
 *
 * The option "inputs" and oxr_options_set_inputs
 * give whole data sets. Inputs that nothing gives are generated. NULL `options` are the defaults. A
 * model that fails to run is no error: the status is OXR_OK and the report names the node. */
#ifndef ONNXRAY_DIAGNOSE_H
#define ONNXRAY_DIAGNOSE_H

#include "model.h"
#include "options.h"
#include "report.h"

/* Computes the outputs, or the tensors that the option "tensor" names: see oxr_report_tensors. */
OXR_API OXR_CHECKED oxr_status oxr_run(const oxr_model *model, const oxr_tensor_set *inputs,
                                       const oxr_options *options, oxr_report **report,
                                       oxr_error *error);

/* Names each node at which `candidate` departs from `reference`. `inputs` are the reference's.
 * With recorded outputs among the options, `reference` is NULL. */
OXR_API OXR_CHECKED oxr_status oxr_sbs(const oxr_model *reference, const oxr_model *candidate,
                                       const oxr_tensor_set *inputs, const oxr_options *options,
                                       oxr_report **report, oxr_error *error);

/* Looks for faults in one model, with nothing to compare it with: in its file, in ONNX Runtime's
 * optimizers and kernels, in its numbers and at other sizes. See docs/check.md. */
OXR_API OXR_CHECKED oxr_status oxr_check_model(const oxr_model *model, const oxr_tensor_set *inputs,
                                               const oxr_options *options, oxr_report **report,
                                               oxr_error *error);

/* The same for files, and for the .onnx files under folders. `paths` ends with NULL. The report has
 * every fault and a row for each model. A file that cannot be checked is a row, not an error. */
OXR_API OXR_CHECKED oxr_status oxr_check_files(const char *const *paths,
                                               const oxr_tensor_set *inputs,
                                               const oxr_options *options, oxr_report **report,
                                               oxr_error *error);

/* Rewrites the nodes that oxr_check_model finds wrong, and writes the model to `path` if the
 * verdict is ok: it then has no fault, and equals the original. See docs/fix.md. */
OXR_API OXR_CHECKED oxr_status oxr_fix(const oxr_model *model, const oxr_tensor_set *inputs,
                                       const char *path, const oxr_options *options,
                                       oxr_report **report, oxr_error *error);

#endif
