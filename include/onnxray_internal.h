/* What only the Python binding needs of the library. This header is not installed, the shared
 * library does not export its functions, and they may change in any release. */
#pragma once

#include <onnxray/onnxray.h>

/* Runs the named nodes, in order, and adds one tensor to `results` for each name in `outputs`. Both
 * lists end with NULL. `inputs` has what the nodes read, other than unchanged weights. A failure is
 * taken as the nodes' own, unless it is OXR_CANCELLED or OXR_NO_MEMORY. */
typedef oxr_status (*oxr_compute)(void *context, const char *const *nodes,
                                  const oxr_tensor_set *inputs, const char *const *outputs,
                                  oxr_tensor_set *results, oxr_error *error);

/* Makes `model` the outline of a program that another framework computes, to serve as the reference
 * of oxr_sbs. Its nodes need unique names. Those in ONNX's own domain must mean what ONNX says; for
 * the others, the operator is a hint at what it becomes. `weights` become its initializers, and
 * `label` its name in messages. Call this once, before any other use of the model. */
OXR_CHECKED oxr_status oxr_model_attach(oxr_model *model, const char *label,
                                        const oxr_tensor_set *weights, oxr_compute compute,
                                        void *context, oxr_error *error);

/* Gives a model from memory the bytes that every location of external data then stands for, and its
 * name in messages. `release(context)` is called as for oxr_model_parse. Call this once, before any
 * other use of the model. */
OXR_CHECKED oxr_status oxr_model_supply_data(oxr_model *model, const char *label, const void *data,
                                             size_t size, void (*release)(void *context),
                                             void *context, oxr_error *error);

/* oxr_model_save for a model in a scratch folder on the disk of `path`, whose file of data is moved
 * and not copied. `for_bug_report` leaves out metadata and doc strings. `as_one_file` takes the
 * data into the model's file, if it fits. */
OXR_CHECKED oxr_status oxr_model_move(const oxr_model *model, const char *path, bool for_bug_report,
                                      bool as_one_file, oxr_error *error);

/* A temporary folder in `parent`, or for NULL in TMPDIR. It is removed when it is freed, or when
 * the process dies. `*path` is absolute, and lives as long. */
typedef struct oxr_scratch oxr_scratch;
OXR_CHECKED oxr_status oxr_scratch_new(const char *parent, oxr_scratch **scratch, const char **path,
                                       oxr_error *error);
void oxr_scratch_free(oxr_scratch *scratch);

/* The bytes of memory and the cores that this process may use. */
void oxr_machine_limits(double *bytes, size_t *cores);
/* The limits that this process is under: "ulimit -v allows 200.0 MB, ulimit -u 3 threads". */
typedef struct oxr_limit_words {
  char text[200];
} oxr_limit_words;
oxr_limit_words oxr_describe_limits(void);
/* Whether `ulimit -v` or `ulimit -d` is set. */
bool oxr_address_space_is_limited(void);
/* Whether another library's message says that memory, disk or threads have run out. */
bool oxr_tells_of_shortage(const char *message);
/* While enabled, a call of exit() ends the process with a message and status 2. OpenBLAS and OpenMP
 * call exit(1) when they get no memory or threads, and status 1 would mean a faulty model. Gives
 * false when out of memory. */
bool oxr_catch_exit(bool enabled);

/* Computes one node. `node` is a serialized ModelProto that has the opsets and that node alone.
 * `inputs` has NULL for those that are left out. Each of `outputs` that the node names must be set
 * to a new reference; those that are set are released, also after a failure. */
typedef oxr_status (*oxr_kernel)(void *context, const void *node, size_t node_size,
                                 const oxr_tensor *const *inputs, size_t input_count,
                                 oxr_tensor **outputs, size_t output_count, oxr_error *error);

/* Adds an operator to "ref", or replaces one of its own. The strings are copied. */
OXR_CHECKED oxr_status oxr_evaluator_define(oxr_evaluator *evaluator, const char *domain,
                                            const char *op_type, oxr_kernel kernel, void *context,
                                            oxr_error *error);

/* Has later runs use the model as users deploy it, with every optimization. With a `repeat`, each
 * call of oxr_evaluator_run is `warmup` runs and then so many timed ones. */
void oxr_evaluator_deploy(oxr_evaluator *evaluator, size_t warmup, size_t repeat, bool keep_log);

/* What the latest call of oxr_evaluator_run recorded. It lasts until the next call on the
 * evaluator. */
typedef struct oxr_evaluator_records {
  const double *seconds; /* of each timed run */
  size_t count;
  const char *log;  /* of compiling; NULL unless it was to be kept and this run compiled */
  bool unsupported; /* it failed because the runtime lacks an operator, a kernel or a version */
} oxr_evaluator_records;
oxr_evaluator_records oxr_evaluator_last_run(const oxr_evaluator *evaluator);
/* Its engine, as "ONNX Runtime 1.26.0, cpu". */
const char *oxr_evaluator_engine(const oxr_evaluator *evaluator);
/* Returns that engine's remark with this reason code, or NULL. It lasts until the next run. */
const char *oxr_evaluator_remark(const oxr_evaluator *evaluator, const char *code);

/* The measurements of `optimize auto`. */

/* Gets the complete inputs of one sample, and its number in the data set, from 1. */
typedef oxr_status (*oxr_sample_taker)(void *context, size_t number, const oxr_tensor_set *sample);
/* Gives `take` each sample of `inputs` and the options, or one generated sample if there are none.
 * Fails at the first that cannot be read, or that the model fails on. */
OXR_CHECKED oxr_status oxr_list_samples(const oxr_model *model, const oxr_tensor_set *inputs,
                                        const oxr_options *options, oxr_sample_taker take,
                                        void *context, oxr_report **report, oxr_error *error);
/* Runs both models as they are deployed, on all samples but those numbered in `skipped`. The
 * verdict is ok if the variant's outputs keep within the options' bounds. No node is compared. */
OXR_CHECKED oxr_status oxr_score_variant(const oxr_model *model, const oxr_model *variant,
                                         const oxr_tensor_set *inputs, const size_t *skipped,
                                         size_t skipped_count, const oxr_options *options,
                                         oxr_report **report, oxr_error *error);

/* The rule for a model's output, which src/tolerance/outputs.h explains. */

typedef struct oxr_output_evidence {
  const oxr_tensor *expected, *got;
  double roundoff;    /* of the narrowest float in either model, or 0 */
  double noise;       /* the oxr_output_distance that the reference loses to rounding, or 0 */
  bool nodes_agree;   /* each node before the output has been judged right */
  bool has_tolerance; /* the user gave atol or rtol, which replace the rule */
  double atol, rtol;
  bool reads_no_floats; /* no input or weight is a float, so no rounding moves an integer */
} oxr_output_evidence;

typedef enum oxr_output_grade {
  OXR_OUTPUT_AGREES,
  OXR_OUTPUT_AMPLIFIED, /* right, but the model amplifies its nodes' rounding */
  OXR_OUTPUT_UNCHECKED, /* rounding or NaN hides whether it is right */
  OXR_OUTPUT_SUSPECT,   /* off by more than one node's rounding: judge the nodes */
  OXR_OUTPUT_WRONG      /* wrong, even if every node agrees */
} oxr_output_grade;

/* oxr_judge_output, with the reason as its code. That is "" for an output that agrees. */
oxr_output_grade oxr_grade_output(const oxr_output_evidence *evidence, const char **reason);
/* The relative error of an output, or more if one element is far off for its own size. It is
 * infinite for another shape. */
double oxr_output_distance(const oxr_tensor *expected, const oxr_tensor *got);

/* Building a report. A reason is a code of src/findings/reason_table.h. Everything is copied. */

/* Makes an empty report, whose verdict is ok. `type` is a name in src/report/styles.c. */
OXR_CHECKED oxr_status oxr_report_new(const char *type, oxr_report **report, oxr_error *error);
/* A fault sets the verdict. The finding's `reason` decides its `kind`. */
OXR_CHECKED oxr_status oxr_report_add_finding(oxr_report *report, const oxr_finding *finding,
                                              oxr_error *error);
/* Makes the verdict unchecked, unless there is a fault. */
OXR_CHECKED oxr_status oxr_report_leave_unchecked(oxr_report *report, const char *code,
                                                  oxr_error *error);
OXR_CHECKED oxr_status oxr_report_add_remark(oxr_report *report, const char *code,
                                             const char *remark, oxr_error *error);
/* For NULL, the summary counts the faults, or stays as it is if there are none. */
OXR_CHECKED oxr_status oxr_report_set_summary(oxr_report *report, const char *summary,
                                              oxr_error *error);
/* Adds to the models that the report is about. */
OXR_CHECKED oxr_status oxr_report_add_model(oxr_report *report, const char *name, oxr_error *error);
void oxr_report_set_coverage(oxr_report *report, size_t compared, size_t total);

typedef struct oxr_column {
  const char *name;
  bool is_number, is_list;
  bool is_boolean;   /* a number that JSON gives as true or false */
  bool is_unprinted; /* text has it in words elsewhere */
} oxr_column;

/* NULL and NaN are empty cells. */
typedef union oxr_cell {
  const char *text;
  double number;
  const struct oxr_names *names; /* of a list */
} oxr_cell;

/* The first four are as in oxr_section. The key "rows" makes it the report's main table. */
typedef struct oxr_new_table {
  const char *key, *title;
  size_t shown;
  bool is_record;
  oxr_column *columns;
  oxr_cell *cells; /* row after row */
  size_t width, cell_count;
} oxr_new_table;
OXR_CHECKED oxr_status oxr_report_add_table(oxr_report *report, const oxr_new_table *table,
                                            oxr_error *error);

/* Gives the page of `report` the drawings of a report of oxr_sbs: the errors along the model, and
 * the graph around each finding that blames the same nodes. Add the findings first. */
OXR_CHECKED oxr_status oxr_report_take_drawings(oxr_report *report, const oxr_report *located,
                                                oxr_error *error);

/* Writes the page that oxr_report_save writes for ".html". */
OXR_CHECKED oxr_status oxr_report_page(const oxr_report *report, oxr_writer write, void *context,
                                       oxr_error *error);

/* The nodes that compute one tensor from `inputs`, which may name any tensors of the model. */
typedef struct oxr_replay {
  const char *tensor;
  const oxr_tensor_set *inputs; /* those that no node reads are left out */
  const oxr_tensor *result;     /* the model's own, for its type */
  const oxr_tensor *expected;
  const char *description; /* the content of replay.json */
  const char *folder;
} oxr_replay;
OXR_CHECKED oxr_status oxr_write_replay(const oxr_model *model, const oxr_replay *replay,
                                        oxr_error *error);
