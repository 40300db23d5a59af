/* Handles an If whose condition is a model input, as "merged" decoders have around all their nodes.
 * Its branches are lifted into the main graph to be analyzed, and the If only picks among their
 * results. An input set runs only the branches that it takes. */
#pragma once

#include "engine/engine.h"
#include "jobs/precision/model_builder.h"

typedef struct oxr_branch {
  const oxr_node *if_node; /* the If that holds the branch */
  bool when;               /* the condition that takes it */
  const oxr_graph *body;
} oxr_branch;
typedef OXR_VECTOR(oxr_branch) oxr_branches;

/* Replaces the program by one with the branches lifted, if it has such an If. */
OXR_RESULT oxr_lift_branches(oxr_arena *arena, const oxr_program **program, oxr_branches *branches,
                             oxr_error *error);
/* Whether a node of the lifted program is one of those Ifs. */
bool oxr_is_lifted_if(const oxr_branches *branches, const oxr_node *node);

bool oxr_is_taken(const oxr_program *lifted, const oxr_branch *branch, const oxr_feeds *feeds);
/* Marks each value of the branches that `feeds` do not take, and adds stand-ins for their results.
 */
OXR_RESULT oxr_skip_branches(oxr_arena *arena, const oxr_program *lifted,
                             const oxr_branches *branches, oxr_feeds *feeds, bool *skipped);

/* Rebuilds the lifted program with each branch back in its If, holding the nodes that only it
 * needs. */
OXR_RESULT oxr_restore_branches(const oxr_model_builder *builder, const oxr_branches *branches,
                                oxr_model **model, oxr_error *error);
