/* A model's graph in the form that every analysis wants: local functions inlined, each name defined
 * once across all scopes, nodes sorted, and the weights of subgraphs moved to the top. Names in the
 * main graph stay; a tensor inside a function is called CALL/NAME. */
#pragma once

#include "model/model.h"

typedef struct oxr_origin {
  const oxr_node *written;         /* the node in the user's file */
  const struct oxr_origin *inside; /* the function call or the control-flow node around it */
  const char *subgraph;            /* the attribute that holds it; NULL in a function */
  const oxr_node *call; /* of a function call itself: the call in flat names; otherwise NULL */
  oxr_names captures;   /* what its subgraphs read from outside */
  int index;            /* below the flat model's node_count */
} oxr_origin;

typedef struct oxr_flat_model {
  const oxr_model *model;
  oxr_graph *graph;
  oxr_opsets opsets;
  int node_count;
} oxr_flat_model;

/* Fails on a cycle, a name that is undefined or defined twice, and a recursive function. It reads
 * no weights. */
OXR_RESULT oxr_flatten(oxr_arena *arena, const oxr_model *model, oxr_flat_model *flat,
                       oxr_error *error);

/* The node's name in the user's file, or its first output if it has none. */
const char *oxr_node_label(const oxr_node *node);
