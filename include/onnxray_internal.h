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
 * and not copied. `for_bug_report` leaves out metadata and doc strings. */
OXR_CHECKED oxr_status oxr_model_move(const oxr_model *model, const char *path, bool for_bug_report,
                                      oxr_error *error);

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

/* They last until the next call on the evaluator. */
typedef struct oxr_evaluator_records {
  const double *seconds; /* of each timed run */
  size_t count;
  const char *log;  /* of compiling; NULL unless it was to be kept */
  bool unsupported; /* it failed because the runtime lacks an operator, a kernel or a version */
} oxr_evaluator_records;
oxr_evaluator_records oxr_evaluator_last_run(const oxr_evaluator *evaluator);

/* Writes the page that oxr_report_save writes for ".html". `json`, unless NULL, is an object of the
 * form that --json prints; the page then shows that, and takes only its drawings from `report`. One
 * of the two may be NULL. */
OXR_CHECKED oxr_status oxr_report_page(const oxr_report *report, const char *json, oxr_writer write,
                                       void *context, oxr_error *error);

/* Adds a fault of the whole model to a report of oxr_sbs, and sets its verdict and summary. The
 * strings are copied. */
OXR_CHECKED oxr_status oxr_report_add_fault(oxr_report *report, const char *reason,
                                            const char *message, oxr_error *error);
