/* The state of one check, which its stages share. docs/check.md tells what each looks for. */
#pragma once

#include "data/inputs.h"
#include "jobs/job.h"
#include "reduce/reproducer.h"
#include "tolerance/outputs.h"
#include "tolerance/segment.h"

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

/* What became of a node in the survey. A later visit can only raise it. */
typedef enum oxr_node_status {
  OXR_NODE_NOT_REACHED,
  OXR_NODE_UNDEFINED, /* it draws random numbers, or ONNX leaves its result open */
  OXR_NODE_RIGHT,
  OXR_NODE_UNCHECKED,
  OXR_NODE_NOTED,
  OXR_NODE_WRONG
} oxr_node_status;

typedef struct oxr_checker {
  oxr_arena *arena; /* of the whole check */
  const oxr_job_context *job;
  oxr_job_context evaluator;
  oxr_report *report;
  const oxr_program *program;
  oxr_input_search inputs;
  oxr_stage_result stages[OXR_STAGES];
  oxr_draft_findings findings;
  size_t reproducers; /* how many are kept */

  const oxr_execution *plain; /* the run without optimizations, which holds the outputs */
  bool lean;                  /* a second copy of the weights would not fit the budget */
  bool is_reproducer;         /* only its behaviour counts, not whether it is valid */
  bool is_invalid;            /* by a rule of onnx.checker that is a fault */
  bool *is_raw;               /* each value that is a generated input, or nearly */

  /* From the survey: */
  size_t *sizes;             /* of each value */
  oxr_node_status *statuses; /* of each node of the flattened model */
  OXR_VECTOR(struct oxr_non_finite_origin) origins;
  bool lost_overflow;                  /* it came after all the origins that can be followed */
  double worst_kernel_error, roundoff; /* the latter of the narrowest float that is computed */
  bool quantizes;                      /* its activations */

  /* From the optimizers' stage: */
  oxr_names disabled;  /* all that cure a fault */
  double benign_error; /* in the outputs, with all faults cured */
  bool incurable;
} oxr_checker;

/* stages.c */

/* Adds a draft, whose message it takes out of `text`. `node` may be NULL, and so may `added`, which
 * is valid until the next call. */
OXR_RESULT oxr_add_to_stage(oxr_checker *checker, oxr_stage stage, bool is_fault, oxr_reason reason,
                            const oxr_node *node, oxr_text *text, oxr_draft_finding **added);
/* Keeps a copy of the reproducer and its tensors, if any are wanted. */
OXR_RESULT oxr_attach_reproducer(oxr_checker *checker, oxr_draft_finding *finding,
                                 oxr_reproducer reproducer);
/* `detail` may be the result of oxr_format, so also NULL. */
OXR_RESULT oxr_end_stage(oxr_checker *checker, oxr_stage stage, int progress, const char *detail);
/* Puts the findings and the stages into the report. */
OXR_RESULT oxr_conclude(oxr_checker *checker);

/* The whole model on `feeds`, without the passes that cure the faults found so far. */
OXR_RESULT oxr_run_whole(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                         oxr_engine_settings settings, oxr_segment *whole, oxr_compiled *compiled);

/* file.c */

OXR_RESULT oxr_check_file(oxr_checker *checker);
/* For a model that cannot be flattened: blames the node that is miswired, if just one is. */
OXR_RESULT oxr_blame_miswired(oxr_checker *checker, const oxr_model *model,
                              oxr_draft_finding *finding);
/* Compares a tensor of the run on `feeds` with what the file declares about it. */
OXR_RESULT oxr_check_declaration(oxr_checker *checker, const oxr_program *program, int value,
                                 const oxr_tensor *tensor);
void oxr_text_misdeclared(oxr_text *text, const oxr_value *value, const oxr_tensor *tensor,
                          const char *where, bool is_fault);
/* The size that `feeds` give a symbol, or -1. */
int64_t oxr_size_of_symbol(const oxr_program *program, const oxr_feeds *feeds, const char *symbol);

/* running.c */

/* Chooses the inputs, sets `plain`, and reports the nodes that do not run. */
OXR_RESULT oxr_check_that_it_runs(oxr_checker *checker);

/* survey.c */

/* Visits every node with its inputs and results, for the kernels, the numbers and declarations. */
OXR_RESULT oxr_survey_model(oxr_checker *checker);

/* Visits them again in ordinary sessions, which prepack weights and so use other kernels. */
OXR_RESULT oxr_survey_prepacked(oxr_checker *checker);

/* optimizers.c */

OXR_RESULT oxr_check_optimizers(oxr_checker *checker);
/* Again, on other inputs. `expected` are the results without optimizations. */
OXR_RESULT oxr_recheck_optimizers(oxr_checker *checker, const oxr_feeds *feeds,
                                  oxr_tensor *const *expected, const char *where);

/* shapes.c */

OXR_RESULT oxr_check_shapes(oxr_checker *checker);

/* cure.c */

/* Writes each finding's advice. A session takes only one list of passes, so each line disables
 * those of all the findings. */
OXR_RESULT oxr_join_cures(oxr_checker *checker);

/* check.c */

/* The whole check of a file, into a new report, which lives in `arena`. Its reproducers replace
 * none of `spared`. */
OXR_RESULT oxr_check_path(oxr_arena *arena, const oxr_job_context *job, const char *path,
                          const oxr_tensor_set *inputs, const oxr_sources *spared,
                          const oxr_report **report);
/* Fails on options that are not for a check. */
OXR_RESULT oxr_do_check(oxr_job_body body, const void *arguments, oxr_job_inputs inputs,
                        const oxr_options *options, oxr_report **report, oxr_error *error);
