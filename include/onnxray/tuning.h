/* Why a model is slow, and what it loses in low precision. These jobs use ONNX Runtime as those of
 * diagnose.h do. NULL `options` are the defaults; each option is the command's flag of that name.
 */
#ifndef ONNXRAY_TUNING_H
#define ONNXRAY_TUNING_H

#include "model.h"
#include "options.h"
#include "report.h"

/* Times the model under the runtime's optimizations, with generated inputs if `inputs` is NULL.
 * Options: warmup, repeat, top, trace. See docs/profile.md.
 *
 * `recording`, unless NULL, is the path of a profile that ONNX Runtime wrote. Nothing is run then,
 * and `model`, which may be NULL, only names the nodes. */
OXR_API OXR_CHECKED oxr_status oxr_profile(const oxr_model *model, const char *recording,
                                           const oxr_tensor_set *inputs, const oxr_options *options,
                                           oxr_report **report, oxr_error *error);
/* Where the time moved between two reports of oxr_profile. Options: top. */
OXR_API OXR_CHECKED oxr_status oxr_profile_compare(const oxr_report *before,
                                                   const oxr_report *after,
                                                   const oxr_options *options, oxr_report **report,
                                                   oxr_error *error);

/* Finds what to keep in float32 when `model` is taken to the option "to", or, unless `quantized` is
 * NULL, which layers of that copy to leave in float. With no input sets, one is generated. `path`,
 * unless NULL, receives the mixed model. Options: to, max-error, top. See docs/precision.md. */
OXR_API OXR_CHECKED oxr_status oxr_precision(const oxr_model *model, const oxr_model *quantized,
                                             const oxr_tensor_set *const *input_sets,
                                             size_t set_count, const char *path,
                                             const oxr_options *options, oxr_report **report,
                                             oxr_error *error);

#endif
