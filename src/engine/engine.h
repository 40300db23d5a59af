/* The one interface to everything that computes a graph. An engine compiles a segment, runs it any
 * number of times, and releases it. To add one, fill in an oxr_engine and list it in registry.h. */
#pragma once

#include "base/options.h"
#include "engine/attempt.h"
#include "findings/remarks.h"
#include "graph/segment.h"

#include <onnxray_internal.h>

/* What an engine can do beyond compiling and running. Analyses ask for these, and never for its
 * name. */
typedef enum oxr_capability {
  OXR_CAN_OPTIMIZE = 1,        /* OXR_OPTIMIZED differs from OXR_UNOPTIMIZED; see `optimizer` */
  OXR_CAN_SAVE_GRAPH = 2,      /* `keep_graph` */
  OXR_CAN_DISABLE_PASSES = 4,  /* `list_passes` and `disabled_passes` */
  OXR_CAN_PROFILE = 8,         /* `keep_profile`, `warmup` and `repeat` */
  OXR_CAN_OMIT_OPTIONALS = 16, /* an optional input or result may have no content */
  /* Within a segment, it may pass a 16-bit result to the next node in float32. That node then reads
   * other values than those of the fetched tensor. */
  OXR_KEEPS_WIDE_RESULTS = 32,
  /* It always optimizes, so a tensor that is fetched from inside a model says little. Only
   * OXR_OPTIMIZED leaves it a default of lower precision. It runs the segments `beside` one too,
   * and their results follow that one's. */
  OXR_IS_BLACK_BOX = 64
} oxr_capability;

typedef enum oxr_mode {
  /* No optimizations, any sizes, and weights that are not copied. */
  OXR_FOR_ANALYSIS,
  /* These two only tell whether the engine accepts the model. The first has every type and shape
   * that the file declares. The second is the file itself, with its functions and its order. */
  OXR_AS_DECLARED,
  OXR_AS_WRITTEN,
  /* As users deploy it, with weights as constants, which may select other kernels. */
  OXR_UNOPTIMIZED,
  OXR_OPTIMIZED
} oxr_mode;

typedef enum oxr_reuse { OXR_ONE_RUN, OXR_NO_RUN, OXR_MANY_RUNS } oxr_reuse;

typedef struct oxr_engine_settings {
  oxr_mode mode;
  oxr_reuse reuse;
  size_t memory_limit; /* about so many bytes for a run, or 0 */
  const char *level;   /* one of the optimizer's; NULL for its default */
  oxr_names disabled_passes;
  bool lean; /* save memory: make no copies of the weights */
  /* With a `repeat`, each run is `warmup` runs and then so many timed ones, with the engine's own
   * defaults for threads and memory. */
  size_t warmup, repeat;
  bool list_passes, keep_log, keep_graph, keep_profile;
} oxr_engine_settings;

/* A segment that an engine has compiled. Freeing its arena releases it. */
typedef struct oxr_compiled {
  struct oxr_engine *engine;
  oxr_arena *arena;
  oxr_segment segment;
  oxr_engine_settings settings;
  void *state; /* the engine's own */

  oxr_attempt attempt; /* of compiling, and then of the latest run */
  double compile_seconds;
  OXR_VECTOR(double) seconds; /* of each timed run */
  /* What the settings asked for. After a failure each may be empty. */
  oxr_names applied_passes, offered_passes;
  const char *log; /* only to be shown to the user */
  oxr_model *graph;
  oxr_span profile; /* JSON, as docs/profile.md describes it */
} oxr_compiled;

/* An engine's graph optimizations. */
typedef struct oxr_optimizer {
  const char *const *levels; /* from the default down to none; ends with NULL */
  /* Lists the passes that could be behind a fault in `faulty`, the likeliest first. `offered` are
   * all that the engine has. */
  oxr_status (*rank_passes)(oxr_arena *arena, const oxr_compiled *faulty, const oxr_names *offered,
                            oxr_names *ranked);
  /* Both write lines of code for users to paste, each after a line break. */
  void (*text_disabling)(oxr_text *text, const oxr_names *passes);
  void (*text_level)(oxr_text *text, const char *level);
} oxr_optimizer;

/* Where a node's result comes from, which decides whether it is an independent second opinion. */
typedef enum oxr_trust {
  OXR_OWN_RESULT,
  OXR_DRAWN_ALIKE, /* the fallback engine's random numbers */
  OXR_BORROWED,    /* any other result of the fallback engine */
  OXR_ARBITRARY    /* random numbers that no other engine would draw */
} oxr_trust;

/* An operator that the caller computes. */
typedef struct oxr_definition {
  const char *domain, *op_type;
  oxr_kernel kernel;
  void *context;
} oxr_definition;

typedef struct oxr_engine {
  /* Both set `compiled->attempt`: a model that does not compile or run is an outcome, not an error.
   * For OXR_ONE_RUN, an engine may leave the compiling to that run. `compile` may be NULL, and
   * otherwise defers its release in `compiled->arena`. */
  oxr_status (*compile)(oxr_compiled *compiled, oxr_error *error);
  /* `feeds` are for the segment's fed values, in order. `arena` owns the results. */
  oxr_status (*run)(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                    oxr_error *error);
  const char *description; /* "ONNX Runtime 1.26.0, cpu" */
  unsigned capabilities;
  /* From so many updated values on, threads of its ScatterND race at a repeated index; or 0. */
  size_t racing_updates;

  /* Each of these three may be NULL. */
  const oxr_optimizer *optimizer;
  /* Adds or replaces an operator. */
  oxr_status (*define)(struct oxr_engine *self, oxr_definition definition);
  /* Writes the Python function `run(optimized)` of a reproducer. It runs model.onnx on inputs.npz,
   * both in the folder `here`, and needs only NumPy and the engine's own package. */
  void (*text_script)(const struct oxr_engine *self, oxr_text *text);

  /* The KEY=VALUE that ends its default of a lower precision; blank if it has none. */
  const char *exact_setting;

  size_t compiles;     /* so far, if it is a black box */
  oxr_remarks remarks; /* for the report */
  oxr_map trust;
} oxr_engine;

static inline bool oxr_engine_has(const oxr_engine *engine, oxr_capability capability) {
  return engine->capabilities & capability;
}

/* Records the trust of a node, and of the calls and control-flow nodes around it. `arena` is the
 * engine's. */
OXR_RESULT oxr_note_trust(oxr_arena *arena, oxr_engine *engine, const oxr_node *node,
                          oxr_trust trust);
oxr_trust oxr_trust_in(const oxr_engine *engine, const oxr_node *node);

/* What all runs of one job share. */
typedef struct oxr_job_context {
  oxr_engine *engine;
  const oxr_options *options;
  oxr_error *error;
  oxr_mode mode; /* of oxr_run_segment */
} oxr_job_context;

/* Compiles the segment on the job's engine, or on the framework that its model is attached to. The
 * segment's steps and wanted values must last as long as `compiled`; its feeds only give types. */
OXR_RESULT oxr_compile(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                       const oxr_engine_settings *settings, oxr_compiled *compiled);
OXR_RESULT oxr_run_compiled(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                            oxr_error *error);

/* Compiles the segment and, unless the settings say OXR_NO_RUN, runs it on its own feeds. */
OXR_RESULT oxr_compile_and_run(const oxr_job_context *job, oxr_arena *arena,
                               const oxr_segment *segment, const oxr_engine_settings *settings,
                               oxr_compiled *compiled);
/* The same in the job's mode, for the results alone. */
OXR_RESULT oxr_run_segment(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                           size_t memory_limit, oxr_attempt *attempt);
