/* Cutting subgraphs out of a model, each with its true inputs, and shrinking them. */
#pragma once

#include "engine/execution.h"

/* Removes items from a list while `holds` stays true of the rest, trying long runs first and
 * starting at the end. It stops after some hundred trials, so the result may not be the
 * shortest. */
typedef oxr_status (*oxr_list_predicate)(void *context, oxr_arena *scratch, const oxr_ids *items,
                                         bool *holds);
OXR_RESULT oxr_shrink_list(oxr_ids *items, oxr_list_predicate holds, void *context);

typedef struct oxr_reducer {
  oxr_arena *arena;
  const oxr_job_context *job; /* whose engine computes the inputs of subgraphs */
  const oxr_program *program;
  const oxr_feeds *feeds; /* of the whole program */
  const size_t *sizes;    /* of each value, in bytes */
  oxr_tensor **known;     /* for each value; NULL unless it is cached */
} oxr_reducer;

/* Starts the reducer. Set its first five members before calling this. */
OXR_RESULT oxr_start_reducer(oxr_reducer *reducer);

/* Makes a segment of `steps`, which are in the program's order. `*complete` is cleared if an input
 * cannot be computed or nothing leaves the subgraph. */
OXR_RESULT oxr_cut_subgraph(oxr_reducer *reducer, oxr_arena *arena, const oxr_ids *steps,
                            oxr_segment *segment, bool *complete);

/* Shrinks the subgraph to the fewest steps of which `holds` is still true. */
typedef oxr_status (*oxr_subgraph_predicate)(void *context, oxr_arena *scratch,
                                             const oxr_segment *segment, bool *holds);
OXR_RESULT oxr_shrink_subgraph(oxr_reducer *reducer, oxr_ids *steps, oxr_subgraph_predicate holds,
                               void *context);

/* Adds the weight-only computations that the steps read, and with `neighbours` the adjacent
 * steps. */
OXR_RESULT oxr_grow_subgraph(const oxr_reducer *reducer, bool neighbours, oxr_ids *steps);
