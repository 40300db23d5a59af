/* Sizes that an export froze: freeing them, and finding those that are left. */
#pragma once

#include "jobs/fix/fixer.h"

/* A dimension of the inputs that is to become free. */
typedef struct oxr_frozen_dim {
  const char *name, *input;
  int64_t axis, size;
  const oxr_tensor_set *other; /* inputs in which it alone has another size */
} oxr_frozen_dim;

typedef struct oxr_frozen_sizes {
  const oxr_tensor_set *old; /* inputs of the sizes that work */
  OXR_VECTOR(oxr_frozen_dim) dims;
} oxr_frozen_sizes;

/* The shape of each tensor at the old sizes, and with each dimension changed. */
typedef struct oxr_size_views {
  const oxr_frozen_sizes *sizes;
  const oxr_program *program;
  oxr_sightings old, *others;
} oxr_size_views;

/* size_views.c */

/* Lists the dimensions that the fault is about, and any others at which the model fails. */
OXR_RESULT oxr_find_frozen_sizes(oxr_fixer *fixer, const oxr_round *round,
                                 const oxr_draft_finding *fault, oxr_frozen_sizes *sizes);
OXR_RESULT oxr_view_sizes(oxr_arena *arena, const oxr_round *round, const oxr_model *model,
                          const oxr_frozen_sizes *sizes, oxr_size_views *views);
/* Returns what was seen of a value with that dimension changed, or for -1 at the old sizes. It is
 * NULL if the value was not reached. */
const oxr_sighting *oxr_view_of(const oxr_size_views *views, int dim, int value);
/* Whether that axis of the value changes with the dimension, or for -1 with any. */
bool oxr_axis_moves(const oxr_size_views *views, int dim, int value, size_t axis);

/* thawing.c */

/* Fills in the rules for a Reshape or an Expand. There are none if it needs no change, or if
 * `*is_ambiguous` is set. */
OXR_RESULT oxr_plan_thaw(oxr_arena *arena, const oxr_size_views *views, const oxr_step *step,
                         oxr_edit *edit, bool *is_ambiguous);

/* leftovers.c */

/* Adds a note for each node that may still hold an old size, and counts them. */
OXR_RESULT oxr_note_leftovers(const oxr_size_views *views, oxr_arena *arena, oxr_report *report,
                              size_t *count);

/* frozen.c */

/* Adds the edits that free the fault's sizes, if the old sizes then give the old results. */
OXR_RESULT oxr_free_sizes(oxr_fixer *fixer, oxr_round *round, const oxr_draft_finding *fault,
                          const oxr_rewrite *rewrite, bool *is_found);
