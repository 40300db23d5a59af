/* The state of one fix. It checks the model, finds an edit for each fault, and checks again.
 * docs/fix.md has the method. */
#pragma once

#include "jobs/check/checker.h"
#include "reduce/reproducer.h"
#include "rewrite/edit.h"

typedef struct oxr_kept_edit {
  oxr_edit edit;
  oxr_reason reason; /* of the fault that it is for */
  oxr_names symptom; /* the anchors of that fault's fewest nodes */
  oxr_names labels;  /* of the nodes that it changes */
  const char *op_type;
  const oxr_tensor_set *old_inputs;      /* if it changes what other sizes give; else NULL */
  const struct oxr_frozen_sizes *frozen; /* that it helps to free, or NULL */
} oxr_kept_edit;

typedef struct oxr_fixer {
  oxr_arena *arena;
  const oxr_job_context *job;
  oxr_job_context evaluator;
  oxr_report *report;
  const oxr_model *original;
  const oxr_tensor_set *inputs; /* the sample that the rounds run on; NULL to generate */
  oxr_sightings sightings;
  OXR_VECTOR(oxr_kept_edit) edits;
  oxr_map tried; /* each rewrite is tried once at a place */
} oxr_fixer;

/* One check of the model with the edits so far. */
typedef struct oxr_round {
  oxr_arena *arena;
  const oxr_model *model; /* as read back from its file */
  oxr_checker checker;
  const oxr_model *edited; /* with this round's edits too */
} oxr_round;

/* replaying.c */

OXR_RESULT oxr_edit_model(oxr_fixer *self, oxr_arena *arena, const oxr_model *model,
                          const oxr_edit *edit, oxr_model **edited);
/* Applies the first `count` edits to the original, and forgets those that no longer apply. It then
 * saves the model and loads it, as the user will. */
OXR_RESULT oxr_replay_edits(oxr_fixer *self, oxr_arena *arena, size_t count,
                            const oxr_model **model);
/* Makes the model that the result must equal: the original, with its own mistakes corrected. It is
 * NULL if that is the result itself. */
OXR_RESULT oxr_make_baseline(oxr_fixer *self, oxr_arena *arena, const oxr_model **baseline);

OXR_RESULT oxr_feeds_of_set(oxr_arena *arena, const oxr_program *program, const oxr_tensor_set *set,
                            oxr_feeds *feeds);

/* search.c */

/* Adds an edit for each fault that has one, or takes back one that has not helped. */
OXR_RESULT oxr_treat_faults(oxr_fixer *self, oxr_round *round, bool *progresses);

/* proof.c */

/* Whether the reproducer's part of `edited` is right on the engine, and computes what it did. */
OXR_RESULT oxr_try_on_reproducer(const oxr_fixer *self, oxr_arena *arena, const oxr_model *edited,
                                 const oxr_segment *part, bool *works);
/* Compares two models on the evaluator, as sbs does. `arena` owns the report. */
OXR_RESULT oxr_compare_exactly(const oxr_fixer *self, oxr_arena *arena, const oxr_model *before,
                               const oxr_model *after, const oxr_tensor_set *inputs, bool probes,
                               const oxr_report **report);

/* overflow.c */

/* Chooses the edit's anchors, which stay empty if that does not help. */
OXR_RESULT oxr_plan_float32(oxr_fixer *self, const oxr_round *round, const oxr_feeds *feeds,
                            oxr_kept_edit *kept);

/* outcome.c */

/* Says why nothing is written. `last` is the report of the check or the comparison that failed. */
OXR_RESULT oxr_report_no_cure(oxr_fixer *self, const oxr_report *last);
/* Says so for a model in which frozen sizes may be left. The report has the notes on those. */
OXR_RESULT oxr_report_leftovers(oxr_fixer *self, size_t count);
/* Times the edits, and says what was proved. `comparison` may be NULL. */
OXR_RESULT oxr_report_cure(oxr_fixer *self, const oxr_round *last, const oxr_report *comparison,
                           const char *path);
