/* Runs a whole model on one input after another, to learn how each fares. */
#pragma once

#include "engine/engine.h"

typedef struct oxr_trial {
  oxr_arena *arena;
  const oxr_job_context *job;
  oxr_segment segment; /* more values may be added to `wanted` before the first run */
  oxr_engine_settings settings;
  bool may_hold; /* one session can serve many runs */
  oxr_compiled *held;
} oxr_trial;

OXR_RESULT oxr_open_trial(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                          oxr_engine_settings settings, oxr_trial *trial);

/* Runs the model, with its results in `arena`. A run that needs more than the memory budget or the
 * machine has ends as OXR_OVER_BUDGET. Only a session of its own can be stopped for that, so set
 * `is_small` where the run is known to fit, to share one. */
OXR_RESULT oxr_run_trial(oxr_trial *trial, oxr_arena *arena, const oxr_feeds *feeds, bool is_small,
                         oxr_attempt *attempt);

/* Returns an input, a constant or a wanted value of a run that succeeded; otherwise NULL. */
const oxr_tensor *oxr_trial_value(const oxr_trial *trial, const oxr_feeds *feeds,
                                  const oxr_attempt *attempt, int value);
