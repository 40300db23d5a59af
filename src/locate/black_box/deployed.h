/* Judges a whole model on a black-box engine. It runs as it is deployed, and only if that is wrong
 * are parts of it tried. */
#pragma once

#include "engine/engine.h"
#include "findings/builder.h"

typedef struct oxr_deployed_model {
  oxr_arena *arena;   /* of the runs */
  oxr_arena *lasting; /* of the findings */
  const oxr_job_context *target, *reference;
  const oxr_program *program;
  const oxr_feeds *feeds;
  size_t *sizes;               /* of each value */
  oxr_tensor *const *expected; /* the reference's outputs, by value */
  double roundoff;             /* of the narrowest float that is computed */
  size_t *reproducers;         /* counts those that are kept */
  bool tries_defaults;         /* a default of lower precision is measured too */

  oxr_draft_findings findings;
  bool is_located; /* they name nodes */
  bool is_settled; /* it is shown to be right, or wrong */
  bool is_random;  /* its outputs cannot be compared, so only its parts were */
  double error;    /* of the worst output, at full precision */
  /* For each output, under the defaults if those were tried and lose precision; NULL if the model
   * does not run, or is random. */
  oxr_tensor **results;
} oxr_deployed_model;

OXR_RESULT oxr_judge_deployed(oxr_deployed_model *self);

/* Opens what a black-box engine is compared with: the default engine, or the evaluator for a model
 * which that lacks the means for. `program` may be NULL. */
OXR_RESULT oxr_open_stand_in(oxr_arena *arena, const oxr_job_context *target,
                             const oxr_program *program, const oxr_job_context **reference);
