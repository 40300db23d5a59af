#include "data/sound_window.h"

#include "data/generate.h"
#include "data/sizes.h"
#include "data/trial.h"

/* A recording of no round length, at 16 kHz. */
enum { RECORDING = 20011 };
/* Streaming models take about 32 ms, some with a few samples of context before them. */
static const int64_t USUAL_WINDOWS[] = {512 + 64, 512};

typedef struct search {
  const oxr_job_context *job;
  const oxr_program *program;
  bool runs;
} search;

static oxr_status try_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                            bool *suitable) {
  search *self = context;
  oxr_trial trial;
  oxr_attempt attempt;
  OXR_TRY(oxr_open_trial(arena, self->job, self->program, (oxr_engine_settings){0}, &trial));
  OXR_TRY(oxr_run_trial(&trial, arena, feeds, false, &attempt));
  *suitable = self->runs = !attempt.outcome;
  return OXR_OK;
}

static oxr_status runs_with(oxr_arena *arena, const oxr_job_context *job,
                            const oxr_input_search *inputs, int position, int64_t size,
                            bool *runs) {
  oxr_free_dims changed;
  OXR_TRY(oxr_resize(arena, &inputs->dims, &(oxr_ids){&position, 1}, size, &changed));
  return oxr_runs_at(job, inputs, &changed, runs);
}

static bool has_state(const oxr_program *program) {
  OXR_EACH (input, program->inputs)
    if (oxr_is_state(oxr_value_at(program, *input)->name)) return true;
  return false;
}

oxr_status oxr_fix_sound_window(oxr_arena *arena, const oxr_job_context *job,
                                const oxr_program *program, oxr_options *options) {
  search self = {job, program};
  oxr_input_search inputs = {program, .try_feeds = try_feeds, .context = &self};
  oxr_status status = oxr_choose_inputs(arena, job, &inputs);
  if (status || !self.runs) return oxr_is_refusal(status) ? OXR_OK : status;
  options->dims.capacity = 0;
  for (int i = 0; i < (int)inputs.dims.count; i++) {
    const oxr_free_dim *dim = &inputs.dims.items[i];
    bool takes_any, runs = false;
    if (!oxr_is_resizable(dim) || dim->is_given || dim->meaning == OXR_BATCH) continue;
    OXR_TRY(runs_with(arena, job, &inputs, i, RECORDING, &takes_any));
    if (takes_any && !has_state(program)) continue;
    oxr_dim_size window = {dim->name, dim->size};
    for (size_t k = 0; !runs && k < OXR_COUNT(USUAL_WINDOWS); k++) {
      OXR_TRY(runs_with(arena, job, &inputs, i, USUAL_WINDOWS[k], &runs));
      if (runs) window.size = USUAL_WINDOWS[k];
    }
    if (runs || !takes_any) OXR_PUSH(arena, options->dims, window);
  }
  return OXR_OK;
}
