/* Settings for the jobs. */
#ifndef ONNXRAY_OPTIONS_H
#define ONNXRAY_OPTIONS_H

#include "tensor.h"

typedef struct oxr_options oxr_options;

OXR_API OXR_CHECKED oxr_status oxr_options_new(oxr_options **options, oxr_error *error);

/* Sets an option as the command's flag of the same name does. Both strings are copied. Those
 * marked + add to a list.
 *
 *   runtime      "onnxruntime" (default), "ref", the float64 evaluator, or one of docs/engines.md;
 *                in oxr_sbs the candidate's, while "reference-runtime" is the reference's
 *   rounding     "ref" rounds each result to its "declared" type (default), or does "none"
 *   fallback     what runs an operator that "ref" lacks: "onnxruntime" or "none"
 *   provider     "cpu" (default), another of ONNX Runtime's providers, or several in order, as in
 *                "tensorrt,cuda:1"; see docs/providers.md
 *   provider-option +, provider-lib +, runtime-option +
 *                a provider's "KEY=VALUE", a plugin provider's library, a session's "KEY=VALUE"
 *   threads      the runtime's threads; "0" (default) follows the machine and the container
 *   ort-lib      ONNX Runtime's shared library, or a folder that holds it
 *   custom-ops + a library of custom operators
 *   timeout      the seconds that one run may take; "0" is no limit. Unless it is set, a run that
 *                has a Loop gets 300, and others have no limit.
 *   memory       the budget for activations, such as "512M"; by default "1G", or a quarter of
 *                the process's limit if that is less
 *   inputs +     a file, a folder, a pattern or "NAME=VALUE": see docs/inputs.md. A job's own
 *                `inputs` then go with every sample.
 *   tokenizer, preprocessor, scale, mean, std, channels, rate, python
 *                how pictures, sound and text become tensors: see docs/media.md
 *   expected +   oxr_sbs: recorded outputs, which then are the reference
 *   read-as +, threshold, bound +
 *                oxr_sbs, oxr_precision: the metrics of the outputs; see docs/data.md
 *   dim +        "NAME=N", the size of a symbolic dimension in generated inputs, or "INPUT=2x3"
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
 * call is only a chance to cancel the job, which returning false does. `done` counts nodes or
 * samples, and `total` is 0 where it is not known. */
typedef bool (*oxr_progress)(void *context, const char *stage, size_t done, size_t total);
OXR_API void oxr_options_set_progress(oxr_options *options, oxr_progress progress, void *context);

/* Adds the tensors of the sample at `index` to the empty set `sample`, or clears `*found` past the
 * last one. It is called on the caller's thread, with indices that count up from 0. oxr_precision
 * and oxr_check_files start again at 0 for each pass. A failure ends the job. */
typedef oxr_status (*oxr_sample_reader)(void *context, size_t index, oxr_tensor_set *sample,
                                        bool *found, oxr_error *error);
/* These stream a data set from the caller: its inputs, and the outputs that were recorded. */
OXR_API void oxr_options_set_inputs(oxr_options *options, oxr_sample_reader reader, void *context);
OXR_API void oxr_options_set_expected(oxr_options *options, oxr_sample_reader reader,
                                      void *context);

OXR_API void oxr_options_free(oxr_options *options);

#endif
