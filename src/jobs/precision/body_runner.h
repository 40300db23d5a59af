/* Runs the body of a Loop or a Scan turn after turn, without compiling it each time. */
#pragma once

#include "engine/execution.h"

/* Start one with its first three fields, and free its arena in the end. */
typedef struct oxr_body_runner {
  const oxr_job_context *job;
  const oxr_program *body;
  bool gives_all; /* every live value, and not only the outputs */
  oxr_arena arena;
  oxr_compiled *compiled;
  int *kinds; /* of the feeds that it was compiled for */
} oxr_body_runner;

/* Runs the body in one piece. `*values` gets an entry for each of its values, or NULL if it fails.
 * `arena` owns them. */
OXR_RESULT oxr_run_turn(oxr_body_runner *runner, oxr_arena *arena, const oxr_feeds *feeds,
                        oxr_tensor ***values);

/* Lists the tensors that a step reads, out of those of all values. */
OXR_RESULT oxr_list_operands(oxr_arena *arena, const oxr_step *step, oxr_tensor *const *values,
                             const oxr_tensor ***operands);
