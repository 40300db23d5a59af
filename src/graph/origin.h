/* Where a node of a flat graph comes from in the user's file. */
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

/* Returns the node's name in the user's file, or its first output if it has none. */
const char *oxr_node_label(const oxr_node *node);
/* Whether a flattened node comes from a function, directly or in a subgraph there. */
bool oxr_is_in_function(const oxr_node *node);
