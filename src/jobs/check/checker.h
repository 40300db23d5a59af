/* The state of one check, which its stages share. docs/check.md tells what each looks for. */
#pragma once

#include "data/inputs.h"
#include "engine/session.h"
#include "jobs/job.h"

#include <math.h>

typedef enum oxr_stage {
  OXR_FILE,
  OXR_OPTIMIZERS,
  OXR_KERNELS,
  OXR_NUMBERS,
  OXR_SHAPES,
  OXR_STAGES
} oxr_stage;

typedef struct oxr_stage_result {
  enum {
    OXR_NOT_DONE, /* wholly or in part; the verdict cannot be "ok" */
    OXR_DONE,
    OXR_NOTHING_TO_DO
  } progress;
  bool failed;
  const char *detail;
} oxr_stage_result;

/* What a reproducer's script shows. */
typedef enum oxr_symptom {
  OXR_WONT_RUN,
  OXR_OFF_EXPECTED,
  OXR_OFF_UNOPTIMIZED,
  OXR_NOT_FINITE
} oxr_symptom;

/* A few nodes with their inputs, until they are written as a reproducer. */
typedef struct oxr_exhibit {
  oxr_symptom symptom;
  oxr_segment segment;
  const oxr_tensor *const *expected; /* for each wanted value; NULL if there are none */
  double tolerance;
} oxr_exhibit;

/* A finding on its way to the report. */
typedef struct oxr_claim {
  oxr_finding finding;
  oxr_stage stage;
  oxr_node_list nodes;
  size_t order; /* in which it was made */
  const oxr_exhibit *exhibit;
} oxr_claim;

/* What became of a node in the survey. A later visit can only raise it. */
typedef enum oxr_standing {
  OXR_NOT_REACHED,
  OXR_NO_ANSWER, /* it draws random numbers, or its result is undefined */
  OXR_CLEARED,
  OXR_NO_OPINION,
  OXR_NOTED,
  OXR_CONVICTED
} oxr_standing;

typedef struct oxr_checker {
  oxr_arena *arena; /* of the whole check */
  const oxr_job_context *job;
  oxr_job_context evaluator;
  oxr_report *report;
  const oxr_program *program;
  oxr_input_search inputs;
  oxr_stage_result stages[OXR_STAGES];
  OXR_VECTOR(oxr_claim *) claims;

  const oxr_execution *plain; /* the run without optimizations, which holds the outputs */
  bool lean;                  /* a second copy of the weights would not fit the budget */
  bool is_reproducer;         /* only its behaviour counts, not whether it is valid */
  bool is_invalid;            /* by a rule of onnx.checker that is a fault */
  bool *is_raw;               /* each value that is a generated input, or nearly */

  /* From the survey: */
  size_t *sizes;           /* of each value */
  oxr_standing *standings; /* of each node of the flattened model */
  OXR_VECTOR(struct oxr_birth) births;
  bool lost_overflow;                  /* it came after all the births that can be followed */
  double worst_kernel_error, roundoff; /* the latter of the narrowest float that is computed */
  bool quantizes;                      /* its activations */

  /* From the optimizers' stage: */
  oxr_names disabled;  /* all that cure a fault */
  double benign_error; /* in the outputs, with all faults cured */
  bool incurable;
} oxr_checker;

/* claims.c */

/* Takes the message out of `text`. `node` may be NULL, and so may `claim`. */
OXR_RESULT oxr_claim_that(oxr_checker *checker, oxr_stage stage, bool is_fault, const char *kind,
                          const oxr_node *node, oxr_text *text, oxr_claim **claim);
OXR_RESULT oxr_blame_too(oxr_checker *checker, oxr_claim *claim, const oxr_node *node);
/* Keeps a copy of the exhibit and its tensors, if reproducers are wanted. */
OXR_RESULT oxr_attach_exhibit(oxr_checker *checker, oxr_claim *claim, oxr_exhibit exhibit);
/* `detail` may be the result of oxr_format, so also NULL. */
OXR_RESULT oxr_end_stage(oxr_checker *checker, oxr_stage stage, int progress, const char *detail);
/* Ranks the claims, and fills in the findings, the stages and the verdict. */
OXR_RESULT oxr_conclude(oxr_checker *checker);

/* "fails to run: CAUSE" */
void oxr_text_attempt(oxr_text *text, const oxr_attempt *attempt);
/* One step on the tensors in `values`. `*complete` is cleared if one is missing. */
OXR_RESULT oxr_step_segment(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                            oxr_tensor *const *values, oxr_segment *segment, bool *complete);

/* file.c */

OXR_RESULT oxr_check_file(oxr_checker *checker);
/* For a model that cannot be flattened: blames the node that is miswired, if just one is. */
OXR_RESULT oxr_blame_miswired(oxr_checker *checker, const oxr_model *model, oxr_claim *claim);
/* Compares a tensor of the run on `feeds` with what the file declares about it. */
OXR_RESULT oxr_check_declaration(oxr_checker *checker, const oxr_program *program, int value,
                                 const oxr_tensor *tensor);
void oxr_text_misdeclared(oxr_text *text, const oxr_value *value, const oxr_tensor *tensor,
                          const char *where, bool is_fault);
/* The size that `feeds` give a symbol, or -1. */
int64_t oxr_size_of_symbol(const oxr_program *program, const oxr_feeds *feeds, const char *symbol);

/* running.c */

/* Chooses the inputs, sets `plain`, and reports the nodes that do not run. */
OXR_RESULT oxr_get_running(oxr_checker *checker);

/* survey.c */

/* Visits every node with its inputs and results, for the kernels, the numbers and declarations. */
OXR_RESULT oxr_survey_model(oxr_checker *checker);

/* Visits them again in ordinary sessions, which prepack weights and so use other kernels. */
OXR_RESULT oxr_survey_prepacked(oxr_checker *checker);

/* optimizers.c */

/* The whole model on `feeds`, with the checker's `disabled`. */
OXR_RESULT oxr_run_whole(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                         oxr_session_settings settings, oxr_segment *whole, oxr_session *session);
OXR_RESULT oxr_check_optimizers(oxr_checker *checker);
/* Again, on other inputs. `expected` are the results without optimizations. */
OXR_RESULT oxr_recheck_optimizers(oxr_checker *checker, const oxr_feeds *feeds,
                                  oxr_tensor *const *expected, const char *where);

/* shapes.c */

OXR_RESULT oxr_check_shapes(oxr_checker *checker);

/* exhibits.c */

/* Writes a reproducer for each fault among the findings. */
OXR_RESULT oxr_write_exhibits(oxr_checker *checker);

/* inquiry.c */

/* Has the line of each cure disable the optimizers of all, since a session takes only one list. */
OXR_RESULT oxr_join_cures(oxr_checker *checker);

/* check.c */

/* The whole check, into a new report, which lives in `arena`. Its reproducers replace none of
 * `spared`. With NULL the model is itself a reproducer: the rules of onnx.checker are then left
 * out, so that a flaw which the nodes bring from their model does not pass for the fault. */
OXR_RESULT oxr_check_path(oxr_arena *arena, const oxr_job_context *job, const char *path,
                          const oxr_tensor_set *inputs, const oxr_sources *spared,
                          const oxr_report **report);
/* Fails on options that are not for a check. */
OXR_RESULT oxr_do_check(oxr_job_body body, const void *arguments, oxr_job_inputs inputs,
                        const oxr_options *options, oxr_report **report, oxr_error *error);
