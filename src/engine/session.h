/* A model in a session of ONNX Runtime as its users make one: with graph optimizations, weights as
 * initializers that are prepacked, memory patterns, the arena, and threads of its own. */
#pragma once

#include "engine/engine.h"

/* The runtime's own numbers. */
typedef enum oxr_level {
  OXR_LEVEL_NONE = 0,
  OXR_LEVEL_BASIC = 1,
  OXR_LEVEL_EXTENDED = 2,
  OXR_LEVEL_ALL = 99
} oxr_level;

typedef struct oxr_session_settings {
  oxr_level level;
  oxr_names disabled; /* optimizers */
  bool lean;          /* without prepacking, so that weights are not copied */
  /* With a `repeat`, the model runs `warmup` times and then is timed so often. Otherwise it runs
   * once, for its values: idle threads sleep, memory comes from the pool, and a GPU does not use
   * TF32. */
  size_t warmup, repeat;
  bool load_only;
  bool keep_graph, keep_log, keep_profile;
} oxr_session_settings;

typedef struct oxr_session {
  oxr_attempt attempt; /* with the results of the last run */
  double load_seconds;
  OXR_VECTOR(double) seconds; /* the wall time of each timed run */
  /* What was to be kept. After a failure each may be empty. */
  oxr_model *graph; /* as optimized */
  const char *log;  /* of loading, a message on each line */
  oxr_span profile; /* the runtime's JSON, of loading and all runs */
} oxr_session;

/* All of the program's steps and outputs. An output that is listed twice is wanted once. */
OXR_RESULT oxr_whole_segment(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                             oxr_segment *segment);

/* The job's engine is one from oxr_open_ort. A model that does not load or run is an outcome,
 * not an error. `arena` owns what comes back, and the temporary files behind it. */
OXR_RESULT oxr_run_session(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                           const oxr_session_settings *settings, oxr_session *session);

/* Whether the runtime loads the program's file, without optimizations. Its functions, names and
 * order are left as they are written; only large weights become inputs. */
OXR_RESULT oxr_load_as_written(const oxr_job_context *job, oxr_arena *arena,
                               const oxr_program *program, oxr_attempt *attempt);

/* Only loads the model, with its inputs as declared, for `session->graph`. That is NULL if the
 * model does not load; a graph that cannot be saved is an error. */
OXR_RESULT oxr_optimize_model(const oxr_job_context *job, oxr_arena *arena, const oxr_model *model,
                              oxr_level level, oxr_session *session);
