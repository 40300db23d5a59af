/* The one interface through which anything that computes a graph is used. */
#pragma once

#include "base/options.h"
#include "graph/segment.h"

typedef enum oxr_outcome {
  OXR_RAN,
  OXR_REFUSED,     /* the runtime would not load the segment */
  OXR_FAILED,      /* it reported an error while running */
  OXR_CRASHED,     /* its process died */
  OXR_OVER_BUDGET, /* it was stopped for needing more than the memory limit */
  /* Memory, threads or disk were refused. This says nothing about the model, so the attempt also
   * fails with OXR_NO_RESOURCES. A smaller segment may fit. */
  OXR_SHORT_OF_RESOURCES
} oxr_outcome;

typedef struct oxr_attempt {
  oxr_outcome outcome;
  oxr_error cause;      /* unless it ran */
  oxr_tensor **results; /* one for each wanted value */
  const oxr_node *node; /* that failed, perhaps in a subgraph; NULL if the engine cannot tell */
} oxr_attempt;

/* What a node's result is worth as a second opinion. */
typedef enum oxr_trust {
  OXR_OWN_RESULT,
  OXR_DRAWN_ALIKE, /* ONNX Runtime's random numbers, on which there can be no opinion */
  OXR_BORROWED,    /* any other result of ONNX Runtime */
  OXR_ARBITRARY    /* random numbers, which no other engine would draw */
} oxr_trust;

typedef struct oxr_engine {
  /* Runs with graph optimizations off, in about `memory_limit` bytes unless that is 0. A model that
   * does not run is an outcome, not an error. `arena` owns the results. */
  oxr_status (*run)(struct oxr_engine *self, oxr_arena *arena, const oxr_segment *segment,
                    oxr_segment_use use, size_t memory_limit, oxr_attempt *attempt,
                    oxr_error *error);
  const char *description; /* "ONNX Runtime 1.26.0, cpu" */
  long release;            /* of ONNX Runtime: 1026 for 1.26; 0 for other engines */
  bool widened;            /* it has had to compute bfloat16 in float32 */
  oxr_names remarks;       /* for the report */
  oxr_map trust;
} oxr_engine;

/* Also for the calls and control-flow nodes around it. `arena` is the engine's. */
OXR_RESULT oxr_note_trust(oxr_arena *arena, oxr_engine *engine, const oxr_node *node,
                          oxr_trust trust);
oxr_trust oxr_trust_in(const oxr_engine *engine, const oxr_node *node);

/* What every execution of one job shares. */
typedef struct oxr_job_context {
  oxr_engine *engine;
  const oxr_options *options;
  oxr_error *error;
} oxr_job_context;

/* Has the job's engine run the segment, or the model's own if it has one. */
OXR_RESULT oxr_run_segment(const oxr_job_context *job, oxr_arena *arena, const oxr_segment *segment,
                           oxr_segment_use use, size_t memory_limit, oxr_attempt *attempt);

/* ONNX Runtime, in a child process that ends when `arena` is freed. */
OXR_RESULT oxr_open_ort(oxr_arena *arena, const oxr_options *options, oxr_engine **engine,
                        oxr_error *error);
