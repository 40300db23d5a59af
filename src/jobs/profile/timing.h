/* The kernels that ONNX Runtime ran, on their way from its profile to a report. docs/profile.md
 * tells what each figure means. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

typedef struct oxr_operand_size {
  oxr_shape shape;
  double count, bytes;
} oxr_operand_size;
typedef OXR_VECTOR(oxr_operand_size) oxr_operand_sizes;

/* One node of the graph that the runtime ran. Figures are for one run; NaN where unknown. */
typedef struct oxr_kernel_time {
  const char *name, *op_type, *provider;
  int64_t index;                     /* the runtime's own; -1 if it does not say */
  oxr_operand_sizes inputs, outputs; /* of its first call; prepacked weights are missing */
  double seconds, calls;             /* without the kernels of its subgraphs */
  double flops, bytes;
  int site;      /* in the optimized graph, or -1 */
  oxr_ids nodes; /* the user's sites that it computes, the main one first */
  bool inserted; /* the runtime added it, to convert or move a tensor */
  int near;      /* for an inserted kernel, the user's site that it serves, or -1 */
  int part_of;   /* the kernel under which it is reported, or -1 */
} oxr_kernel_time;

/* One call of a kernel, in the runtime's microseconds. */
typedef struct oxr_event {
  int kernel;
  int64_t thread;
  double start, duration, own;
} oxr_event;

typedef struct oxr_recorded_run {
  size_t first, end;              /* its events */
  double seconds, kernel_seconds; /* the first is NaN if the profile does not tell */
} oxr_recorded_run;

typedef OXR_VECTOR(double) oxr_numbers;

typedef struct oxr_timing {
  oxr_arena *arena;
  oxr_report *report;
  const oxr_options *options;
  OXR_VECTOR(oxr_kernel_time) kernels; /* in the order in which they first ended */
  OXR_VECTOR(oxr_event) events;
  OXR_VECTOR(oxr_recorded_run) runs; /* without the warm-up */
  size_t typical_run;                /* the run whose kernel time is the median */
  size_t warmup;
  oxr_numbers latencies; /* sorted */
  double load_seconds;
  bool accelerated; /* a provider other than the CPU's was to run the model */

  const oxr_index *user, *optimized; /* either may be NULL */
  int *kernel_at;                    /* for each site of the optimized graph, a kernel or -1 */

  double peak_flops, peak_bandwidth; /* in a second, on this machine */
  double peak_activations;           /* bytes */
} oxr_timing;

/* A node without a name is given to the runtime as its first output's name plus this suffix. */
#define OXR_UNNAMED "#unnamed"

/* recording.c */

/* Fills the kernels, events and runs. A `warmup` of -1 drops the first run if there are several.
 * The message does not name the file. */
OXR_RESULT oxr_read_recording(oxr_timing *timing, oxr_span json, int64_t warmup, oxr_error *error);
void oxr_sort_numbers(oxr_numbers *numbers);
/* Returns an interpolated quantile of sorted numbers; NaN if there are none. */
double oxr_quantile(const oxr_numbers *sorted, double share);

/* attribution.c */

/* Sets `kernel_at`, and each kernel's site, nodes and what follows them. */
OXR_RESULT oxr_attribute_kernels(oxr_timing *timing);
/* Returns the kernel that computes an input of another, or -1. */
int oxr_kernel_before(const oxr_timing *timing, int kernel, size_t position);
/* Appends the kernels that read its results. */
OXR_RESULT oxr_kernels_after(const oxr_timing *timing, int kernel, oxr_ids *kernels);
/* Marks each symbol that depends on weights alone. */
OXR_RESULT oxr_find_fixed(oxr_arena *arena, const oxr_index *index, bool **fixed);

/* cost.c */

/* Sets each kernel's flops and bytes, and `peak_activations`. */
OXR_RESULT oxr_count_costs(oxr_timing *timing);

/* machine.c */

OXR_RESULT oxr_measure_machine(oxr_timing *timing, const oxr_job_context *job);

/* integers.c */

/* Whether it is a matrix product, a convolution, attention or a recurrent layer. */
bool oxr_is_product(const oxr_kernel_time *kernel);
/* Tells why a product with quantized weights ran in float, and appends the kernels that convert for
 * it. The reason is OXR_NO_REASON for any other kernel. */
OXR_RESULT oxr_explain_float_product(const oxr_timing *timing, int kernel, oxr_reason *reason,
                                     oxr_ids *quantizers);
/* For a quantized model, adds how much of it runs in integers to the summary and the JSON. */
OXR_RESULT oxr_add_integer_share(const oxr_timing *timing);

/* advice.c */

OXR_RESULT oxr_add_advice(const oxr_timing *timing);

/* tables.c */

/* Adds the summary and the figures of whole runs, where no kernel is known. */
OXR_RESULT oxr_add_latency(const oxr_timing *timing);
/* Adds the summary, the rows and the sections. */
OXR_RESULT oxr_add_time_tables(const oxr_timing *timing);
/* Names the user's nodes behind these kernels, as a finding does. */
OXR_RESULT oxr_blame_kernels(const oxr_timing *timing, const oxr_ids *kernels,
                             oxr_finding *finding);

/* trace.c */

/* Writes the typical run in the Trace Event Format, under the user's names. */
OXR_RESULT oxr_write_trace(const oxr_timing *timing, const char *path, oxr_error *error);

static inline const oxr_node *oxr_kernel_node(const oxr_timing *timing,
                                              const oxr_kernel_time *kernel) {
  return kernel->site < 0 ? NULL : timing->optimized->sites.items[kernel->site].node;
}

static inline bool oxr_ran_on_cpu(const oxr_kernel_time *kernel) {
  return oxr_equal(kernel->provider, "CPUExecutionProvider") || !*kernel->provider;
}

static inline bool oxr_fell_back(const oxr_timing *timing, const oxr_kernel_time *kernel) {
  return timing->accelerated && oxr_ran_on_cpu(kernel);
}
