#include "data/trial.h"

#include "data/uses.h"

/* A held session's random numbers go on from run to run, so two sessions would drift apart. */
static const char RANDOM[] = OXR_RANDOM_OPERATORS;

oxr_status oxr_open_trial(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                          oxr_engine_settings settings, oxr_trial *trial) {
  bool sets_sizes;
  *trial = (oxr_trial){arena, job, .settings = settings};
  OXR_TRY(oxr_values_set_sizes(arena, program, &program->inputs, &sets_sizes));
  trial->may_hold = !sets_sizes;
  OXR_EACH (step, program->steps)
    trial->may_hold &= !oxr_node_is(step->node, RANDOM) && !oxr_subgraph(step->node, 0) &&
                       !(oxr_node_is(step->node, "Dropout") && oxr_operand(step, 2) >= 0);
  return oxr_whole_segment(arena, program, &(oxr_feeds){0}, &trial->segment);
}

static oxr_status run_held(oxr_trial *trial, oxr_arena *arena, const oxr_segment *segment) {
  if (!trial->held) {
    oxr_engine_settings settings = trial->settings;
    settings.reuse = OXR_MANY_RUNS;
    OXR_NEW(trial->arena, trial->held, 1);
    OXR_TRY(oxr_compile(trial->job, trial->arena, segment, &settings, trial->held));
  }
  if (trial->held->attempt.outcome == OXR_REFUSED) return OXR_OK;
  trial->held->segment.feeds = segment->feeds;
  return oxr_run_compiled(trial->held, arena, &segment->feeds, trial->job->error);
}

oxr_status oxr_run_trial(oxr_trial *trial, oxr_arena *arena, const oxr_feeds *feeds, bool is_small,
                         oxr_attempt *attempt) {
  const oxr_options *options = trial->job->options;
  if (options->progress && !options->progress(options->progress_context, NULL, 0, 0))
    return OXR_CANCELLED;
  oxr_segment segment = trial->segment;
  oxr_engine_settings bounded = trial->settings;
  oxr_compiled once = {0};
  segment.feeds = *feeds;
  bounded.memory_limit = options->memory / 2;
  bool shares = is_small && trial->may_hold;
  oxr_status status = shares ? run_held(trial, arena, &segment)
                             : oxr_compile_and_run(trial->job, arena, &segment, &bounded, &once);
  *attempt = shares && trial->held ? trial->held->attempt : once.attempt;
  if (attempt->outcome != OXR_SHORT_OF_RESOURCES) return status;
  attempt->outcome = OXR_OVER_BUDGET;
  return OXR_OK;
}

const oxr_tensor *oxr_trial_value(const oxr_trial *trial, const oxr_feeds *feeds,
                                  const oxr_attempt *attempt, int value) {
  if (value < 0 || attempt->outcome) return NULL;
  int position = oxr_ids_find(&trial->segment.wanted, value);
  if (position >= 0) return attempt->results[position];
  return oxr_segment_input(&(oxr_segment){trial->segment.program, .feeds = *feeds}, value);
}
