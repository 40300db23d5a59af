/* oxr_check_model: check as a job. */
#include "jobs/check/checker.h"

#include <onnxray/diagnose.h>

typedef struct arguments {
  const oxr_model *model;
  const oxr_tensor_set *inputs;
} arguments;

oxr_status oxr_check_path(oxr_arena *arena, const oxr_job_context *job, const char *path,
                          const oxr_tensor_set *inputs, const oxr_sources *spared,
                          const oxr_report **report) {
  oxr_model *model;
  oxr_report *own;
  OXR_TRY(oxr_load_model_in(arena, path, &model, job->error));
  OXR_TRY(oxr_report_in(arena, &own));
  *report = own;
  const oxr_job_inputs read = {{model}, &inputs, 1};
  own->sources = (oxr_sources){spared->items, spared->count, spared->count};
  OXR_TRY(oxr_begin_reading(&read, own, job->error));
  OXR_TRY(oxr_end_reading(&read, oxr_check_data(arena, job, model, inputs, own), job->error));
  return oxr_adopt_remarks(job->engine, own);
}

oxr_status oxr_do_check(oxr_job_body body, const void *context, oxr_job_inputs inputs,
                        const oxr_options *options, oxr_report **report, oxr_error *error) {
  *report = NULL;
  if (options && (oxr_equal(options->runtime, "ref") || options->fixed_tolerance))
    return OXR_FAIL(error, OXR_INVALID,
                    "check judges a runtime against the evaluator and rounding; ref, atol and rtol "
                    "are for sbs");
  if (oxr_lists_runtimes(options))
    return OXR_FAIL(error, OXR_INVALID, "check takes several models or several runtimes, not both");
  return oxr_do_job(body, context, inputs, options, report, error);
}

static oxr_status check(oxr_arena *arena, const oxr_job_context *job, const void *context,
                        oxr_report *report) {
  const arguments *given = context;
  return oxr_check_data(arena, job, given->model, given->inputs, report);
}

oxr_status oxr_check_model(const oxr_model *model, const oxr_tensor_set *inputs,
                           const oxr_options *options, oxr_report **report, oxr_error *error) {
  if (oxr_lists_runtimes(options))
    return oxr_check_on_runtimes(model, inputs, options, report, error);
  return oxr_do_check(check, &(arguments){model, inputs}, (oxr_job_inputs){{model}, &inputs, 1},
                      options, report, error);
}
