/* oxr_precision: its options, and which of the two studies they ask for. */
#include "findings/page_data.h"
#include "jobs/precision/layers.h"
#include "jobs/precision/narrowing.h"

#include <onnxray/tuning.h>

#include <math.h>

/* Sound models stay well within these: a few roundings of 0.05% in float16, of 0.4% in bfloat16. */
static const double FLOAT16_BOUND = 0.01, COARSE_BOUND = 0.05;

typedef struct arguments {
  const oxr_model *model, *quantized;
  const oxr_tensor_set *const *sets;
  size_t count;
  const char *path;
} arguments;

static oxr_status read_type(const oxr_job_context *job, const arguments *given, oxr_dtype *to) {
  const oxr_options *options = job->options;
  const char *name = options->to.count ? options->to.items[options->to.count - 1] : NULL;
  *to = given->quantized ? OXR_UNDEFINED : oxr_equal(name, "bfloat16") ? OXR_BFLOAT16 : OXR_FLOAT16;
  if (name && given->quantized)
    return OXR_FAIL(job->error, OXR_INVALID, "--to converts one model; leave it out with two");
  if (options->top >= 0 && !given->quantized)
    return OXR_FAIL(job->error, OXR_INVALID,
                    "--top counts the layers of a quantized model; use --max-error with one model");
  if (name && !oxr_among(name, "float16 bfloat16"))
    return OXR_FAIL(job->error, OXR_INVALID, "--to takes float16 or bfloat16, not '%s'", name);
  return OXR_OK;
}

static oxr_status read_bound(const oxr_job_context *job, oxr_dtype to, double *bound) {
  const char *text = job->options->max_error;
  *bound = to == OXR_FLOAT16 ? FLOAT16_BOUND : COARSE_BOUND;
  if (!text) return OXR_OK;
  const char *rest = oxr_read_number(text, bound);
  if (!rest || (*rest && !oxr_equal(rest, "%")) || !isfinite(*bound) || *bound <= 0)
    return OXR_FAIL(job->error, OXR_INVALID,
                    "--max-error takes a relative error above 0, such as 0.02 or 2%%, not '%s'",
                    text);
  if (*rest) *bound /= 100;
  return OXR_OK;
}

static oxr_status analyze_precision(oxr_arena *arena, const oxr_job_context *job,
                                    const void *context, oxr_report *report) {
  const arguments *given = context;
  oxr_baseline baseline = {arena, job, report, .path = given->path};
  oxr_program *program;
  oxr_dtype to;
  report->type = OXR_PRECISION_REPORT;
  OXR_TRY(read_type(job, given, &to));
  OXR_TRY(read_bound(job, to, &baseline.bound));
  if (given->path) OXR_TRY(oxr_spare_sources(&report->sources, given->path, job->error));
  OXR_TRY(oxr_program_of_model(arena, given->model, &program, job->error));
  baseline.program = program;
  OXR_TRY(to ? oxr_analyze_narrowing(&baseline, to, given->sets, given->count)
             : oxr_analyze_quantized(&baseline, given->quantized, given->sets, given->count));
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
