/* The state of converting a float32 model to a 16-bit type. docs/precision.md tells how the parts
 * work together. */
#pragma once

#include "jobs/precision/baseline.h"
#include "jobs/precision/search.h"

typedef enum oxr_fit { OXR_FITS, OXR_NEARLY_OVERFLOWS, OXR_UNDERFLOWS, OXR_OVERFLOWS } oxr_fit;

/* The range of one value over all input sets and turns. Elements that mask attention are left out.
 */
typedef struct oxr_range {
  oxr_dtype dtype; /* OXR_UNDEFINED for a sequence, and for what no output needs */
  double peak;     /* the largest finite magnitude */
  double flushed;  /* the relative error of rounding the elements below the type's normal range */
  bool has_masks;
  /* For each fit, how many tensors had been seen when this value first had it or a worse one. */
  size_t since[OXR_OVERFLOWS + 1];
} oxr_range;

typedef enum oxr_node_role {
  OXR_NO_FLOATS,  /* it has no floats, no output needs it, or it only holds open bodies */
  OXR_STAYS_WIDE, /* its operator does not take the type, or it has closed subgraphs */
  OXR_MAY_NARROW,
  OXR_FOLLOWS,  /* it reads only a shape, so either type will do */
  OXR_RELAYS,   /* it only makes a body's output, and has that output's type */
  OXR_NEVER_RUN /* no input set runs it, so it stays as it is */
} oxr_node_role;

typedef struct oxr_narrowing {
  oxr_baseline *baseline;
  const oxr_program *program; /* the whole of the baseline's nest */
  oxr_dtype to;
  size_t tensors_seen;
  /* For each value: */
  oxr_range *ranges;
  double *local, *accumulated; /* its error with its node narrow, and with all narrow */
  /* For each step: */
  oxr_node_role *roles;
  bool *kept;               /* it is kept in float32 */
  int *parts;               /* its part in the search, or -1 */
  bool narrow_kept_weights; /* store the large weights of kept nodes narrow anyway */
  oxr_search search;
  double plain_error, error; /* with no node kept, and with `kept` */
} oxr_narrowing;

/* ranges.c */

/* Callbacks for the baseline. The first records a value's range, and the second resets all ranges
 * to those of the constants. */
OXR_RESULT oxr_note_range(void *narrowing, int value, const oxr_tensor *tensor);
void oxr_reset_ranges(void *narrowing);

/* Tells how a value's range fits the narrow type. `value` may be -1. */
oxr_fit oxr_fit_of(const oxr_narrowing *narrowing, int value);
/* Whether the value is an epsilon that loses digits, but is still above zero as the step adds it.
 */
bool oxr_is_usable_epsilon(const oxr_narrowing *narrowing, const oxr_step *step, int value);
/* Returns the magnitude below which the type loses digits. */
double oxr_smallest_normal(oxr_dtype dtype);
/* Returns the largest of `errors` over the step's outputs; NaN if there is none. */
double oxr_step_error(const oxr_step *step, const double *errors);

/* roles.c */

/* Sets `roles`. Fails if the runtime optimizes away the casts that emulate rounding. */
OXR_RESULT oxr_assign_roles(oxr_narrowing *narrowing);

/* mixing.c */

typedef enum oxr_mixture {
  OXR_REAL,     /* the nodes that are not kept have the narrow type */
  OXR_EMULATED, /* they compute in float32, between casts that round */
  OXR_ISOLATED  /* the same, and they round their inputs even if another has done so */
} oxr_mixture;

/* Builds the model with all but the `kept` steps narrow. `arena` owns it. */
OXR_RESULT oxr_build_mixed_model(const oxr_narrowing *narrowing, oxr_mixture mixture,
                                 oxr_arena *arena, oxr_model **model);
/* Opens a builder and fills it with that model, for a trial that reuses the rounded weights. */
OXR_RESULT oxr_mix_model(const oxr_narrowing *narrowing, oxr_mixture mixture, oxr_arena *arena,
                         oxr_model_builder *builder);
/* Whether the node's results are elements of its inputs, which need no second rounding. */
bool oxr_only_moves_elements(const oxr_node *node);
/* Narrows the attributes that set a result's type, in a copy of a step: `to`, `dtype` and
 * tensors. */
OXR_RESULT oxr_narrow_attributes(const oxr_narrowing *narrowing, oxr_mixture mixture,
                                 oxr_arena *arena, oxr_node *copy);

/* typing.c */

/* Whether the step reads this input in the narrow type when the step itself is narrow. */
bool oxr_narrows_operand(const oxr_narrowing *narrowing, const oxr_step *step, size_t position);
/* Computes the share of the float32 weights that the real mixture stores only in the narrow
 * type. */
OXR_RESULT oxr_narrow_weight_share(const oxr_narrowing *narrowing, double *share);

/* suspects.c */

/* Sets `parts`, and the search's count, first guess and order by depth. */
OXR_RESULT oxr_rank_parts(oxr_narrowing *narrowing);

/* causes.c */

/* Adds a fault for each cause among the kept nodes, then notes on the other nodes. */
OXR_RESULT oxr_add_causes(const oxr_narrowing *narrowing);

/* block_list.c */

/* Finds the converter's node_block_list, measures it and adds the script that uses it. If no list
 * meets the bound, `list` stays empty, `error` is NaN and a remark says why. */
OXR_RESULT oxr_advise_converter(const oxr_narrowing *narrowing, oxr_names *list, double *error);

/* outcome.c */

/* Writes the coverage, the rows, the findings, the verdict and the summary. */
OXR_RESULT oxr_tell_outcome(const oxr_narrowing *narrowing);
/* Does that for a model in which no node may be narrow. */
OXR_RESULT oxr_tell_nothing_examined(const oxr_narrowing *narrowing);

/* narrowing.c */

OXR_RESULT oxr_analyze_narrowing(oxr_baseline *baseline, oxr_dtype to);

/* Sets of steps that can be joined: `parents` starts as each step's own number. */
static inline int oxr_root_of(int *parents, int step) {
  while (parents[step] != step) step = parents[step] = parents[parents[step]];
  return step;
}
