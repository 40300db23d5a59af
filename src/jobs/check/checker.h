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
    OXR_NOT_DONE, /* it did not finish, so the verdict cannot be "ok" */
    OXR_DONE,
    OXR_NOTHING_TO_DO
  } progress;
  bool failed;
  const char *detail;
} oxr_stage_result;

/* A node's result in the survey. A later visit can only raise it. */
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

  oxr_execution *plain;    /* the run without optimizations, which holds the outputs */
  bool lean;               /* a second copy of the weights would exceed the budget */
  bool is_reproducer;      /* check only its behaviour, and skip the validity rules */
  bool is_invalid;         /* it breaks a rule of onnx.checker that counts as a fault */
  bool may_leave_a_domain; /* a node such as Log reads one of the raw values */
  oxr_map raw_values;      /* by name; see domains.c */

  /* From the survey: */
  size_t *sizes;             /* of each value */
  oxr_node_status *statuses; /* of each node of the flattened model */
  OXR_VECTOR(struct oxr_non_finite_origin) origins;
  double worst_kernel_error, roundoff; /* `roundoff` is that of the narrowest float computed */
  bool lost_overflow;                  /* an overflow came after the last origin that is tracked */
  bool races;                          /* threads race in a kernel, so no two runs need agree */
  bool quantizes;                      /* the model quantizes its activations */

  /* From the optimizers' stage: */
  oxr_names disabled;  /* the passes that are disabled to cure the faults found */
  double benign_error; /* the outputs' error with all faults cured */
  bool incurable;
  oxr_compiled *session; /* with all optimizations, if it is kept for later runs */
  bool makes_no_session; /* that is decided already */

  /* From the shapes' stage, which may put smaller inputs in the place of the first: */
  double first_output_bytes;

  /* A black-box engine, if that is what is checked. `job` then has the reference, whose own kernels
   * and optimizers are not judged. */
  oxr_job_context target;
} oxr_checker;

/* stages.c */

/* Adds a finding to a stage, taking its message out of `text`. `node` and `added` may be NULL.
 * `*added` is valid until the next call. */
OXR_RESULT oxr_add_to_stage(oxr_checker *checker, oxr_stage stage, bool is_fault, oxr_reason reason,
                            const oxr_node *node, oxr_text *text, oxr_draft_finding **added);
/* Attaches a copy of the reproducer and its tensors to the finding, if --repro was given. */
OXR_RESULT oxr_attach_reproducer(oxr_checker *checker, oxr_draft_finding *finding,
                                 oxr_reproducer reproducer);
/* Records how a stage ended. `detail` may come straight from oxr_format, and so be NULL. */
OXR_RESULT oxr_end_stage(oxr_checker *checker, oxr_stage stage, int progress, const char *detail);
/* Puts the findings and the stages into the report. */
OXR_RESULT oxr_conclude(oxr_checker *checker);

/* Runs the whole model on `feeds`, with the passes disabled that cure the faults found so far. */
OXR_RESULT oxr_run_whole(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                         oxr_engine_settings settings, oxr_segment *whole, oxr_compiled *compiled);

/* file.c */

OXR_RESULT oxr_check_file(oxr_checker *checker);
/* Blames the miswired node of a model that cannot be flattened, if there is exactly one. */
OXR_RESULT oxr_blame_miswired(oxr_checker *checker, const oxr_model *model,
                              oxr_draft_finding *finding);
/* Compares a tensor of the run on `feeds` with what the file declares about it. */
OXR_RESULT oxr_check_declaration(oxr_checker *checker, const oxr_program *program, int value,
                                 const oxr_tensor *tensor);
/* Whether it is a classical model's output that no node reads. Converters declare one label for any
 * number of rows, and ONNX Runtime, on which such models run, only warns. */
bool oxr_is_loosely_declared(const oxr_program *program, int value);
void oxr_text_misdeclared(oxr_text *text, const oxr_value *value, const oxr_tensor *tensor,
                          const char *where, bool is_fault);
/* Returns the size that `feeds` give a named dimension, or -1. */
int64_t oxr_size_of_symbol(const oxr_program *program, const oxr_feeds *feeds, const char *symbol);

/* refusals.c */

/* If Casts of the wrong type keep the file from loading, reports them, corrects them in the program
 * and loads that. */
OXR_RESULT oxr_cure_stale_casts(oxr_checker *checker, oxr_attempt *loading);
/* Writes lines on how to do without a node that the runtime refuses, if a way is known. */
void oxr_text_way_around(oxr_text *text, const oxr_node *refused);

/* domains.c */

OXR_RESULT oxr_mark_raw_values(oxr_checker *checker);
/* Whether the step has no finite result for some numbers, and reads inputs that we made. */
bool oxr_reads_raw_value(const oxr_checker *checker, const oxr_program *program,
                         const oxr_step *step);
/* If generated inputs give NaN or infinity at such a step, looks for ordered ones that do not, and
 * makes them the checker's. */
OXR_RESULT oxr_enter_domains(oxr_checker *checker);
/* Whether the tensor holds floats of more than two values, and so is no mask and no setting. */
bool oxr_holds_measurements(const oxr_tensor *tensor);

/* running.c */

/* Chooses the inputs, sets `plain`, and reports the nodes that do not run. */
OXR_RESULT oxr_check_that_it_runs(oxr_checker *checker);

/* survey.c */

/* Visits every node with its inputs and results, and checks its kernel, its NaNs and infinities,
 * and its declared types. */
OXR_RESULT oxr_survey_model(oxr_checker *checker);

/* Visits them again in ordinary sessions, which prepack weights and so use other kernels. */
OXR_RESULT oxr_survey_prepacked(oxr_checker *checker);

/* optimizers.c */

OXR_RESULT oxr_check_optimizers(oxr_checker *checker);
/* Checks the optimizers again on other inputs. `expected` are the results without optimizations. */
OXR_RESULT oxr_recheck_optimizers(oxr_checker *checker, const oxr_feeds *feeds,
                                  oxr_tensor *const *expected, const char *where);

/* black_box.c */

/* Does the kernels' and the optimizers' stages on the target. On the first inputs, it also tries
 * the engine's default precision. */
OXR_RESULT oxr_check_black_box(oxr_checker *checker, bool is_first);

/* shapes.c */

OXR_RESULT oxr_check_shapes(oxr_checker *checker);

/* probing.c */

/* Searches for other inputs on which a stage fails, unless one has failed already. */
OXR_RESULT oxr_probe_model(oxr_checker *checker);

/* cure.c */

/* Writes each finding's advice. A session takes only one list of passes, so each line disables
 * those of all the findings. */
OXR_RESULT oxr_join_cures(oxr_checker *checker);

/* samples.c */

/* Checks the model on the job's data and `inputs`, or on the worst few samples of a data set. */
OXR_RESULT oxr_check_data(oxr_arena *arena, const oxr_job_context *job, const oxr_model *model,
                          const oxr_tensor_set *inputs, oxr_report *report);

/* Adds the tensors of the user's only sample to `worst`. Of a data set, it adds those of the one on
 * which oxr_check_data runs the stages, and fills the report as that does. */
OXR_RESULT oxr_find_worst_sample(oxr_arena *arena, const oxr_job_context *job,
                                 const oxr_model *model, const oxr_tensor_set *inputs,
                                 oxr_report *report, oxr_tensor_set *worst, bool *has_many);

/* one_input.c */

/* Runs all stages on one input, into an empty report. A reproducer skips the rules of onnx.checker,
 * so that a flaw inherited from its model is not mistaken for the fault. */
OXR_RESULT oxr_check_into(oxr_arena *arena, const oxr_job_context *job, const oxr_model *model,
                          const oxr_tensor_set *inputs, bool is_reproducer, oxr_report *report);
/* The same, but it writes no reproducers, and leaves the findings' drafts in `checker`. */
OXR_RESULT oxr_run_stages(oxr_arena *arena, const oxr_job_context *job, const oxr_model *model,
                          const oxr_tensor_set *inputs, bool is_reproducer, oxr_report *report,
                          oxr_checker *checker);

/* Checks a reproducer as a user would. It is an oxr_verifier, whose context is the job. */
OXR_RESULT oxr_check_reproducer(const void *context, oxr_arena *arena, const oxr_model *reference,
                                const oxr_model *model, const oxr_tensor_set *inputs, bool *shows);

/* runtimes.c */

/* Checks the model on each runtime of a list with commas, and makes one table. */
OXR_RESULT oxr_check_on_runtimes(const oxr_model *model, const oxr_tensor_set *inputs,
                                 const oxr_options *options, oxr_report **report, oxr_error *error);

/* job.c */

bool oxr_lists_runtimes(const oxr_options *options);
/* Checks one file, and makes a new report in `arena`. Its reproducers never overwrite a file of
 * `spared`. */
OXR_RESULT oxr_check_path(oxr_arena *arena, const oxr_job_context *job, const char *path,
                          const oxr_tensor_set *inputs, const oxr_sources *spared,
                          const oxr_report **report);
/* Runs `body` as a job, after refusing options that check does not accept. */
OXR_RESULT oxr_do_check(oxr_job_body body, const void *arguments, oxr_job_inputs inputs,
                        const oxr_options *options, oxr_report **report, oxr_error *error);
