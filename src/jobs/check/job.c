/* What the jobs on one model, on several and on several runtimes share. */
#include "jobs/check/checker.h"
#include "os/file.h"

bool oxr_lists_runtimes(const oxr_options *options) {
  return options && options->runtime && strchr(options->runtime, ',') &&
         !oxr_os_exists(options->runtime);
}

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
