/* oxr_check_model: check as a job. */
#include "jobs/check/checker.h"

#include <onnxray/diagnose.h>

typedef struct arguments {
  const oxr_model *model;
  const oxr_tensor_set *inputs;
} arguments;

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
