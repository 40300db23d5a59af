#include "engine/loading.h"

static oxr_status load(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                       oxr_mode mode, oxr_attempt *attempt) {
  oxr_compiled compiled;
  oxr_status status =
      oxr_compile(job, arena, segment, &(oxr_engine_settings){mode, OXR_NO_RUN}, &compiled);
  *attempt = compiled.attempt;
  return status;
}

oxr_status oxr_try_loading(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                           const oxr_feeds *feeds, oxr_attempt *attempt) {
  oxr_segment whole;
  OXR_TRY(oxr_whole_segment(arena, program, feeds, &whole));
  return load(job, arena, &whole, OXR_AS_DECLARED, attempt);
}

oxr_status oxr_load_as_written(const oxr_job_context *job, oxr_arena *arena,
                               const oxr_program *program, oxr_attempt *attempt) {
  return load(job, arena, &(oxr_segment){.program = program}, OXR_AS_WRITTEN, attempt);
}

oxr_status oxr_optimize_model(const oxr_job_context *job, oxr_arena *arena, const oxr_model *model,
                              const char *level, oxr_compiled *compiled) {
  oxr_program *program;
  oxr_feeds feeds = {0};
  oxr_segment whole;
  oxr_tensor *anything = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){0});
  OXR_TRY(oxr_tensor_keep(arena, anything));
  OXR_TRY(oxr_program_of_model(arena, model, &program, job->error));
  OXR_EACH (input, program->inputs)
    if (!oxr_value_at(program, *input)->constant)
      OXR_PUSH(arena, feeds, (oxr_feed){*input, anything});
  OXR_TRY(oxr_whole_segment(arena, program, &feeds, &whole));
  oxr_engine_settings settings = {OXR_OPTIMIZED, OXR_NO_RUN, .level = level, .lean = true,
                                  .keep_graph = true};
  OXR_TRY(oxr_compile(job, arena, &whole, &settings, compiled));
  if (compiled->graph) return OXR_OK;
  oxr_error cause = compiled->attempt.cause;
  settings.keep_graph = false;
  OXR_TRY(oxr_compile(job, arena, &whole, &settings, compiled));
  if (compiled->attempt.outcome) return OXR_OK;
  return OXR_FAIL(job->error, OXR_UNAVAILABLE,
                  "%s: it loads, but the runtime cannot save its optimized graph: %s", model->label,
                  cause.message);
}
