/* Runs the locator on two whole models, for sbs and for other jobs. */
#pragma once

#include "data/inputs.h"
#include "locate/scope.h"

typedef struct oxr_model_comparison {
  oxr_locator locator;
  oxr_program *reference, *candidate;
  oxr_scope *scope;
  oxr_input_search inputs; /* of the reference */
  bool blames_reference;   /* the candidate is the engine's optimized graph, not a user's file */
  const char *refusal;     /* why the optimizers refused the candidate, or NULL */
} oxr_model_comparison;

/* Chooses inputs, and drafts the scope's findings. Set the locator, the two programs and the last
 * two members first. */
OXR_RESULT oxr_start_comparison(oxr_model_comparison *self, const oxr_tensor_set *inputs);
/* Does the same for the models of `first` on other inputs, in `arena` and into the same report. */
OXR_RESULT oxr_repeat_comparison(oxr_arena *arena, const oxr_model_comparison *first,
                                 const oxr_input_search *inputs, oxr_model_comparison *self);
/* Puts the findings, the tables and the verdict into the locator's report. */
OXR_RESULT oxr_end_comparison(const oxr_model_comparison *self);

/* Compares as oxr_sbs does, without probes. The scope, its findings and its locator's report live
 * in `arena`. */
OXR_RESULT oxr_compare_models(oxr_arena *arena, const oxr_job_context *reference_job,
                              const oxr_job_context *job, const oxr_model *reference,
                              const oxr_model *candidate, const oxr_tensor_set *inputs,
                              const oxr_scope **scope);
