/* Runs the locator on two whole models, for sbs and for other jobs. */
#pragma once

#include "locate/scope.h"

typedef struct oxr_model_comparison {
  oxr_locator locator;
  oxr_program *reference, *candidate;
  oxr_scope *scope;
  bool blames_reference; /* the candidate is the engine's optimized graph, not a user's file */
  const char *refusal;   /* why the optimizers refused the candidate, or NULL */
} oxr_model_comparison;

/* Fills the locator's report. Set the locator and the last two members first. */
OXR_RESULT oxr_run_comparison(oxr_model_comparison *self, const oxr_model *reference,
                              const oxr_model *candidate, const oxr_tensor_set *inputs);

/* Compares as oxr_sbs does. The scope, its findings and its locator's report live in `arena`. */
OXR_RESULT oxr_compare_models(oxr_arena *arena, const oxr_job_context *reference_job,
                              const oxr_job_context *job, const oxr_model *reference,
                              const oxr_model *candidate, const oxr_tensor_set *inputs,
                              const oxr_scope **scope);
