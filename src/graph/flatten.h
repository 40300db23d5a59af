/* A model's graph in the form that every analysis wants: local functions inlined, each name defined
 * once across all scopes, nodes sorted, and the weights of subgraphs moved to the top. Names in the
 * main graph stay; a tensor inside a function is called CALL/NAME. */
#pragma once

#include "graph/origin.h"

typedef struct oxr_flat_model {
  const oxr_model *model;
  oxr_graph *graph;
  oxr_opsets opsets;
  int node_count;
} oxr_flat_model;

/* Flattens the model, without reading weights. Fails on a cycle, a name that is undefined or
 * defined twice, and a recursive function. */
OXR_RESULT oxr_flatten(oxr_arena *arena, const oxr_model *model, oxr_flat_model *flat,
                       oxr_error *error);
