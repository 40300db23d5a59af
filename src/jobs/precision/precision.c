/* oxr_precision: reads its options, and analyzes a narrow type or a quantized model. */
#include "findings/page_data.h"
#include "jobs/precision/confirming.h"
#include "jobs/precision/layers.h"
#include "jobs/precision/narrowing.h"
#include "jobs/precision/options.h"
#include "tolerance/loss.h"

#include <onnxray/tuning.h>

typedef struct arguments {
  const oxr_model *model, *quantized;
  const oxr_tensor_set *const *sets;
  size_t count;
  const char *path;
} arguments;

static oxr_status read_type(const oxr_job_context *job, const arguments *given, oxr_dtype *to) {
  const oxr_options *options = job->options;
  const char *name = oxr_get_option(options, &oxr_precision_command, "to").text;
  *to = given->quantized ? OXR_UNDEFINED : oxr_equal(name, "bfloat16") ? OXR_BFLOAT16 : OXR_FLOAT16;
  if (name && given->quantized)
    return OXR_FAIL(job->error, OXR_INVALID, "--to converts one model; leave it out with two");
  if (oxr_get_option(options, &oxr_precision_command, "top").text && !given->quantized)
    return OXR_FAIL(job->error, OXR_INVALID,
                    "--top counts the layers of a quantized model; use --max-error with one model");
  return OXR_OK;
}

static oxr_status analyze_precision(oxr_arena *arena, const oxr_job_context *job,
                                    const void *context, oxr_report *report) {
  const arguments *given = context;
  oxr_baseline baseline = {arena, job, report, .path = given->path};
  oxr_program *program;
  oxr_nest *nest;
  oxr_dtype to;
  report->type = OXR_PRECISION_REPORT;
  OXR_TRY(oxr_check_options(job->options, &oxr_precision_command, job->error));
  OXR_TRY(read_type(job, given, &to));
  baseline.bound = oxr_loss_bound(job->options, to == OXR_FLOAT16);
  OXR_TRY(oxr_program_of_model(arena, given->model, &program, job->error));
  OXR_TRY(oxr_open_nest(arena, program, &nest, job->error));
  baseline.program = program;
  baseline.nest = nest;
  OXR_TRY(oxr_read_first_samples(&baseline, given->sets, given->count));
  if (given->path) OXR_TRY(oxr_spare_sources(&report->sources, given->path, job->error));
  OXR_TRY(oxr_end_confirmation(&baseline, to ? oxr_analyze_narrowing(&baseline, to)
                                             : oxr_analyze_quantized(&baseline, given->quantized)));
  if (report->lacks_memory) return OXR_NO_MEMORY;
  return oxr_add_neighbours(report, to ? given->model : given->quantized);
}

oxr_status oxr_precision(const oxr_model *model, const oxr_model *quantized,
                         const oxr_tensor_set *const *input_sets, size_t set_count,
                         const char *path, const oxr_options *options, oxr_report **report,
                         oxr_error *error) {
  oxr_options own = *oxr_options_or_default(options);
  own.runtime = NULL;
  return oxr_do_job(analyze_precision, &(arguments){model, quantized, input_sets, set_count, path},
                    (oxr_job_inputs){{model, quantized}, input_sets, set_count}, &own, report,
                    error);
}
