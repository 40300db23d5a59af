/* A whole model that is compiled once, and then runs on one sample after another. */
#pragma once

#include "data/trial.h"

typedef struct oxr_held_model {
  oxr_trial trial;
  const oxr_program *fed;   /* whose feeds it is given */
  oxr_ids inputs, partners; /* see oxr_pair_inputs */
  size_t paired_feeds;
} oxr_held_model;

/* Prepares to compute `wanted`, among which -1 is skipped. In a deployed mode, a model whose copied
 * weights would pass the memory budget, or that the engine refuses, runs as for analysis. */
OXR_RESULT oxr_hold_model(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                          const oxr_ids *wanted, oxr_engine_settings settings,
                          const oxr_program *fed, oxr_held_model *model);

/* Runs it, and sets a result in `arena` for each of `wanted`; NULL where there is none. */
OXR_RESULT oxr_run_held(oxr_held_model *model, oxr_arena *arena, const oxr_feeds *feeds,
                        const oxr_ids *wanted, oxr_attempt *attempt, const oxr_tensor ***results);
