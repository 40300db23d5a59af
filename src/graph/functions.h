/* Finding the local function that a node calls. */
#pragma once

#include "model/model.h"

/* Real models nest a few levels and have up to a million nodes. A few functions that each call the
 * next twice would otherwise inline to billions. */
enum { OXR_DEEPEST_NESTING = 128, OXR_MOST_NODES = 10000000 };

OXR_RESULT oxr_check_inlining(size_t nodes, size_t depth, oxr_error *error);

typedef struct oxr_function_index {
  const oxr_model_proto *proto;
  oxr_map last_named; /* by name */
  int *previous;      /* the function of the same name before each, or -1 */
} oxr_function_index;

/* Indexes the functions without checking them. */
OXR_RESULT oxr_list_functions(oxr_arena *arena, const oxr_model_proto *proto,
                              oxr_function_index *index);
/* Indexes the functions. Fails if one calls itself, or if inlining would pass the limits on depth
 * and size. */
OXR_RESULT oxr_index_functions(oxr_arena *arena, const oxr_model_proto *proto,
                               oxr_function_index *index, oxr_error *error);
/* Returns the function that the node calls; NULL for an ordinary operator. */
const oxr_function *oxr_called_function(const oxr_function_index *index, const oxr_node *node);
