/* Runs a program so that every value is seen, those inside its bodies on each turn. */
#pragma once

#include "engine/execution.h"
#include "graph/nest.h"

typedef enum oxr_reach {
  OXR_NOT_REACHED,
  OXR_REACHED,
  OXR_NOT_FOLLOWED /* it runs, but on some turn it could not be run apart from its holder */
} oxr_reach;

typedef struct oxr_observer {
  const oxr_job_context *job;
  const oxr_nest *nest;
  /* Sees a value of the nest's whole. `tensor` is NULL if its step could not run. */
  oxr_status (*observe)(void *context, int value, const oxr_tensor *tensor);
  void *context;
  /* Each run adds to these: */
  oxr_reach *reach;  /* for each graph */
  size_t most_turns; /* that any Loop or Scan has taken */
} oxr_observer;

/* Runs the main graph within the memory budget. The execution then holds the outputs. */
OXR_RESULT oxr_run_observed(oxr_observer *observer, oxr_arena *arena, const oxr_feeds *feeds,
                            oxr_execution **run);
