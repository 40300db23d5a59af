/* What an If, a Loop or a Scan feeds its body on each turn. The caller runs the body. */
#pragma once

#include "graph/segment.h"

/* How the inputs and outputs of a body line up with those of its node. */
typedef struct oxr_body_form {
  size_t first_state;  /* the position of the first carried input, in the node and in the body */
  size_t first_result; /* the body's output that becomes the node's first */
  size_t states;       /* how many values are carried from turn to turn */
} oxr_body_form;

/* Reads the form of a flattened If, Loop or Scan. Returns false for any other node, for one whose
 * bodies do not suit it, and for the batched Scan of opset 8. */
bool oxr_read_body_form(const oxr_flat_model *flat, const oxr_node *node, oxr_body_form *form);

/* Returns the body that runs on these operands, as an index for oxr_subgraph. */
size_t oxr_chosen_body(const oxr_node *node, const oxr_tensor *const *operands);

/* Start one with its first four fields. The step must have a form. */
typedef struct oxr_turns {
  const oxr_program *outer;
  const oxr_step *step;
  const oxr_tensor *const *operands; /* one for each of the step's inputs, captures included */
  const oxr_program *body;
  size_t count; /* of the turns that have been fed */
} oxr_turns;

/* Whether another turn follows. `last` has the body's values after the latest turn, if any. */
bool oxr_has_turn(const oxr_turns *turns, oxr_tensor *const *last);
/* Makes the feeds of the next turn: the body's inputs in order, then its captures. `arena` owns
 * them. `*complete` is cleared if one has no tensor, or cannot be sliced from its operand. */
OXR_RESULT oxr_feed_turn(oxr_arena *arena, oxr_turns *turns, oxr_tensor *const *last,
                         oxr_feeds *feeds, bool *complete);
