/* Putting nodes in an order in which they can run. */
#pragma once

#include "graph/origin.h"

/* Sorts a flattened graph and its subgraphs, records each node's captures, and adds what the graph
 * itself reads from outside to `captures`. The file's order is kept where it is valid. */
OXR_RESULT oxr_sort_graph(oxr_arena *arena, oxr_graph *graph, oxr_names *captures,
                          oxr_error *error);

/* Vertices 0 to count - 1, each with the vertices that must come before it. */
typedef struct oxr_sorter {
  const oxr_ids *dependencies;
  oxr_ids order;
  int on_cycle; /* -1, or a vertex that depends on itself */
  uint8_t *state;
  size_t *next;
  int *stack;
} oxr_sorter;

OXR_RESULT oxr_sorter_start(oxr_arena *arena, size_t count, const oxr_ids *dependencies,
                            oxr_sorter *sorter);
/* Appends `vertex` to the order, after those of its dependencies that are not there yet. */
void oxr_sorter_visit(oxr_sorter *sorter, int vertex);
