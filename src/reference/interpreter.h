/* Running the steps of a segment, one kernel after another. */
#pragma once

#include "engine/engine.h"
#include "reference/array.h"

typedef struct oxr_interpreter {
  const oxr_options *options;
  bool precise;
  void *context;
  /* Whether the node goes to `substitute` even if there is a kernel for it. May be NULL. */
  bool (*is_replaced)(void *context, const oxr_node *node);
  /* Computes a one-step segment in another way. `lack` says what the evaluator lacks. It is NULL
   * for a node that is replaced, and "" for one whose random numbers are to be drawn again. */
  oxr_status (*substitute)(void *context, oxr_arena *arena, const oxr_segment *segment,
                           const char *lack, oxr_attempt *attempt, oxr_error *error);
  /* Called after a node has drawn random numbers. Setting `again` sends it to `substitute`. */
  oxr_status (*drew)(void *context, const oxr_node *node, bool *again);
  int tilt; /* see oxr_reference_settings */
  /* Empty slots that a run has left for the next, so that one of a single node need not clear a
   * slot for every value of the program. */
  struct oxr_slot *spare_slots;
  size_t spare_count;
} oxr_interpreter;

/* Frees what runs have left in an interpreter. It has the signature that oxr_defer needs. */
void oxr_close_interpreter(void *interpreter);

/* Runs a segment, as oxr_engine's `run` does. */
OXR_RESULT oxr_interpret(oxr_interpreter *interpreter, oxr_arena *arena, const oxr_segment *segment,
                         size_t memory_limit, oxr_attempt *attempt, oxr_error *error);
