/* Settings for the jobs. */
#ifndef ONNXRAY_OPTIONS_H
#define ONNXRAY_OPTIONS_H

#include "status.h"

typedef struct oxr_options oxr_options;

OXR_API OXR_CHECKED oxr_status oxr_options_new(oxr_options **options, oxr_error *error);

/* Sets an option as the command's flag of the same name does. Both strings are copied. Those
 * marked + add to a list.
 *
 *   runtime      "onnxruntime" (default), or "ref", the float64 evaluator; in oxr_sbs the
 *                candidate's, while "reference-runtime" is the reference's
 *   rounding     "ref" rounds each result to its "declared" type (default), or does "none"
 *   fallback     what runs an operator that "ref" lacks: "onnxruntime" or "none"
 *   provider     "cpu" (default), "cuda", "tensorrt", or another name that the runtime knows
 *   threads      the runtime's threads; "0" (default) follows the machine and the container
 *   ort-lib      libonnxruntime.so, or a folder that holds it
 *   custom-ops + a library of custom operators
 *   timeout      the seconds that one run may take; "0" is no limit. Unless it is set, a run that
 *                has a Loop gets 300, and others have no limit.
 *   memory       the budget for activations, such as "512M"; by default "1G", or a quarter of
 *                the process's limit if that is less
 *   dim +        "NAME=N", the size of a symbolic dimension in generated inputs
 *   seed         for generated inputs; default "0"
 *   tensor +     oxr_run: a name or a shell pattern to return instead of the outputs
 *   atol, rtol   oxr_sbs: a fixed tolerance instead of the judgement against rounding
 *   optimize     oxr_sbs: the candidate is the graph that ONNX Runtime makes of it at the level
 *                "basic", "extended" or "all"; default "none"
 *   reference-optimize, reference-provider, reference-ort-lib
 *                oxr_sbs: the reference's; the last two are the candidate's unless given
 *   repro        oxr_sbs, oxr_check_model: a folder in which to write a reproducer for each fault
 *
 * inspect.h, edit.h and tuning.h name the options of their own jobs. A switch is "true" or "false".
 */
OXR_API OXR_CHECKED oxr_status oxr_options_set(oxr_options *options, const char *name,
                                               const char *value, oxr_error *error);

/* Called on the caller's thread as a job advances. `stage` is NULL when there is no news, and the
 * call is only a chance to cancel the job, which returning false does. */
typedef bool (*oxr_progress)(void *context, const char *stage, size_t done, size_t total);
OXR_API void oxr_options_set_progress(oxr_options *options, oxr_progress progress, void *context);

OXR_API void oxr_options_free(oxr_options *options);

#endif
