/* Running a program segment by segment within a memory budget. A tensor is freed after its last
 * use, and a segment that fails is halved until one node is left to blame.
 *
 * Make one, say what is given, cut, held and watched, start it, then finish it or reach values. */
#pragma once

#include "engine/engine.h"

typedef struct oxr_failure {
  int step;
  oxr_outcome outcome;
  oxr_lack lack;
  const char *cause;
  const char *inputs; /* one line on each of the step's inputs */
} oxr_failure;

typedef struct oxr_execution {
  oxr_arena *arena;
  const oxr_job_context *job;
  const oxr_program *program;

  /* Optional, set before the start. */
  const char *stage;    /* for the progress callback */
  const size_t *sizes;  /* of each value in an earlier run, 0 where unknown */
  const oxr_ids *order; /* of all the steps, instead of the program's */
  bool in_one_piece;    /* leave memory to the runtime, as a plain run does */
  void *context;
  /* Supplies the tensor that the consumers of a cut value read, as a new reference. With NULL,
   * those consumers are skipped. */
  oxr_status (*supply)(void *context, int value, oxr_tensor **tensor);
  /* Receives what the producer of a watched value computed, or NULL if it could not run. The
   * producer's inputs are still in `values`. */
  oxr_status (*observe)(void *context, int value, const oxr_tensor *tensor);
  bool *cut, *watched; /* for each value */

  oxr_tensor **values; /* the tensors that are alive now, constants included */
  OXR_VECTOR(oxr_failure) failures;

  struct oxr_value_state *states;
  oxr_ids plan;
  size_t next, window, typical_size, segments;
} oxr_execution;

/* Makes an execution. `arena` owns it and its tensors. */
OXR_RESULT oxr_execution_new(oxr_arena *arena, const oxr_job_context *job,
                             const oxr_program *program, oxr_execution **execution);

/* Sets an input, or any value that then need not be computed. */
void oxr_execution_give(oxr_execution *execution, int value, const oxr_tensor *tensor);
/* Requests a value, and keeps it until each hold has been matched by a drop. */
void oxr_execution_hold(oxr_execution *execution, int value);
void oxr_execution_drop(oxr_execution *execution, int value);

OXR_RESULT oxr_execution_start(oxr_execution *execution);
/* Runs just far enough for a held value. It is then in `values`, unless a step failed. */
OXR_RESULT oxr_execution_reach(oxr_execution *execution, int value);
OXR_RESULT oxr_execution_finish(oxr_execution *execution);

/* Writes a line on each of the step's inputs. */
void oxr_text_operands(oxr_text *text, const oxr_program *program, const oxr_step *step,
                       oxr_tensor *const *values);

/* Returns the failure of `step`, or NULL. */
const oxr_failure *oxr_execution_failure(const oxr_execution *execution, int step);

/* Runs a whole program in one piece. The execution then holds the outputs. */
OXR_RESULT oxr_execute(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                       const oxr_feeds *feeds, oxr_execution **execution);

/* Runs a program just far enough for `values`, among which -1 is skipped. */
OXR_RESULT oxr_fetch(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                     const oxr_feeds *feeds, const oxr_ids *values, oxr_execution **execution);

/* Writes "fails to run: CAUSE", then a line for each input. */
void oxr_text_failure(oxr_text *text, const oxr_failure *failure);
/* The same for an attempt. */
void oxr_text_attempt(oxr_text *text, const oxr_attempt *attempt);
oxr_reason oxr_failure_reason(oxr_outcome outcome);
