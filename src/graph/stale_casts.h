/* Casts that give another type than the graph around them has, as when a converter to float16
 * changes the weights and the declarations but not a Cast's `to`. */
#pragma once

#include "base/text.h"
#include "graph/program.h"

typedef struct oxr_stale_cast {
  const oxr_node *node; /* of the flat model, perhaps in a subgraph */
  oxr_dtype given, wanted;
  const char *witness; /* a tensor of the wanted type, which its result must match */
} oxr_stale_cast;
typedef OXR_VECTOR(oxr_stale_cast) oxr_stale_casts;

/* Lists the Casts whose `to` contradicts the tensors that their result is combined with, or else
 * the declared type of that result. A model that loads has none. */
OXR_RESULT oxr_find_stale_casts(oxr_arena *arena, const oxr_program *program,
                                oxr_stale_casts *casts);

/* Writes what is wrong with the Cast, and on a second line how to cure it. */
void oxr_text_stale_cast(oxr_text *text, const oxr_stale_cast *cast);

/* Gives each Cast its wanted type, in the flat model. The file's own nodes are unchanged. */
OXR_RESULT oxr_retype_casts(oxr_arena *arena, const oxr_stale_casts *casts);
