/* A float model with its input sets and outputs, against which variants of it are measured. */
#pragma once

#include "data/inputs.h"
#include "graph/model_builder.h"
#include "jobs/job.h"
#include "jobs/precision/observing.h"

typedef struct oxr_sample {
  oxr_feeds feeds;
  const oxr_execution *run; /* which holds the outputs */
} oxr_sample;

typedef struct oxr_baseline {
  oxr_arena *arena;
  const oxr_job_context *job;
  oxr_report *report;
  const oxr_program *program; /* of the main graph */
  const oxr_nest *nest;       /* the same with its bodies */
  double bound;               /* on the relative error of any output */
  double notable;             /* a node that adds a larger error gets a map of it */
  const char *path;           /* of the model to write, or NULL */

  /* Optional: sees each value of the nest's whole, on every input set that is tried. `restart`
   * comes first if generated inputs replace earlier ones. */
  oxr_status (*observe)(void *context, int value, const oxr_tensor *tensor);
  void (*restart)(void *context);
  void *context;

  struct oxr_confirmation *data; /* the user's: see confirming.h */
  double *scales; /* for each output of few elements, its size over all of that data; otherwise 0 */

  OXR_VECTOR(oxr_sample) samples;
  oxr_observer observer;     /* has what the samples reach */
  oxr_input_search first;    /* of the first sample, from which probes start */
  size_t *sizes;             /* of each value on that sample */
  const oxr_tensor **reused; /* for each value, the cached tensor of an oxr_reusable */
  size_t reused_bytes, trials;
  oxr_error cause;   /* why the last variant did not run */
  bool was_refused;  /* it did not even load */
  bool flow_changes; /* a remark tells of an If or a Loop that goes another way */
} oxr_baseline;

/* Runs the float model on the first of the user's samples, or on generated inputs. If that fails or
 * gives no number, `samples` stays empty and the report says why. */
OXR_RESULT oxr_run_baseline(oxr_baseline *baseline);

/* Runs the float model on one more input set, and adds it to the samples if it gives numbers.
 * `account` tells how it differs from the first, or is NULL for the user's own. */
OXR_RESULT oxr_add_sample(oxr_baseline *baseline, const oxr_feeds *feeds, const char *account,
                          bool *added);
/* Measures a program from oxr_program_of_variant on inputs that are no sample. The error is NaN if
 * the float model fails. */
OXR_RESULT oxr_measure_on(const oxr_baseline *baseline, const oxr_program *variant,
                          const oxr_feeds *feeds, double *error);

/* Whether some sample runs this graph of the nest, and all its turns were observed. */
bool oxr_is_entered(const oxr_baseline *baseline, int graph);
/* Returns the model's input that is the condition of this graph's If, or -1. */
int oxr_flag_of_branch(const oxr_baseline *baseline, int graph);

/* Returns the number of turns at which a variant's Loop counts as endless. */
size_t oxr_turn_limit(const oxr_baseline *baseline);
/* Builds the program that runs a variant. It fails where a Loop comes to that limit. */
OXR_RESULT oxr_program_of_variant(const oxr_baseline *baseline, oxr_arena *arena,
                                  const oxr_model *model, oxr_program **variant);
/* Turns feeds of the float model into feeds of a variant. */
OXR_RESULT oxr_feed_variant(const oxr_baseline *baseline, oxr_arena *arena,
                            const oxr_program *variant, const oxr_feeds *feeds, oxr_feeds *own);

/* Runs the builder's model, and measures the largest error of any output on any input set. That is
 * the relative error for floats, and otherwise the share of elements that differ. It is infinite if
 * the variant does not run. */
OXR_RESULT oxr_measure_built(oxr_baseline *baseline, const oxr_model_builder *builder,
                             double *error);
OXR_RESULT oxr_measure_model(oxr_baseline *baseline, const oxr_job_context *job,
                             const oxr_model *model, double *error);

/* Adds a fault of the whole model for a loss beyond the bound, unless a node has one. */
OXR_RESULT oxr_report_excess_loss(const oxr_baseline *baseline, oxr_reason reason, double error);

/* Saves the model at the baseline's path. */
OXR_RESULT oxr_write_variant(const oxr_baseline *baseline, const oxr_model *model);
/* Has the runtime load a model as a whole, with all that it declares. */
OXR_RESULT oxr_load_variant(const oxr_baseline *baseline, oxr_arena *arena, const oxr_model *model,
                            oxr_attempt *attempt);

/* probing.c */

/* Adds a sample for each branch that none takes, if its condition is an input that can be flipped.
 */
OXR_RESULT oxr_take_other_branches(oxr_baseline *baseline);
/* Searches for inputs on which the variant's loss passes the bound, and adds them as a sample.
 * Positions are tried past `exact_length`, unless that is 0. */
OXR_RESULT oxr_probe_variant(oxr_baseline *baseline, const oxr_model *variant, int64_t exact_length,
                             bool *added);
