/* Pairs each value of the candidate with the value of the reference that it corresponds to. */
#pragma once

#include "locate/scope.h"

/* Lookup tables for pairing, built once for each scope. */
typedef struct oxr_partner_index {
  oxr_scope *scope;
  oxr_ids by_size;       /* the reference's distinctive values, by element count, then position */
  oxr_ids by_hash;       /* its distinctive constants */
  int *next_in_class;    /* the reference's next value with the same content, or -1 */
  uint64_t *contexts[2]; /* for each step of each side, OXR_CONTEXT_DEPTH hashes of what follows */
  bool names_help;       /* equal names mostly mean equal tensors */
} oxr_partner_index;

enum { OXR_CONTEXT_DEPTH = 4 };

/* index.c */

OXR_RESULT oxr_build_index(oxr_scope *scope, oxr_partner_index *index);
/* Recomputes each link's `nearest` and `reconverges` from its sketches. */
void oxr_find_nearest(const oxr_partner_index *index);
/* Returns the reference's constant whose content matches the sketch, or -1. */
int oxr_find_constant(const oxr_partner_index *index, const oxr_sketch *sketch);

/* affinity.c */

/* Compares a candidate's operand with a reference's. Returns 1 if they correspond, -1 if the
 * operand corresponds to another value or differs, and 0 if that is not known. Either may be -1,
 * for an omitted input. */
int oxr_operands_agree(const oxr_scope *scope, int value, int partner);
/* Returns the reference's operand that corresponds to the candidate's at `position`; operands of a
 * commutative operator may have changed places. */
int oxr_counterpart_operand(const oxr_scope *scope, const oxr_step *own, const oxr_step *other,
                            size_t position);
/* Returns the reference's step that is paired with the candidate's through an output, or NULL. */
const oxr_step *oxr_counterpart_step(const oxr_scope *scope, const oxr_step *own);
bool oxr_same_operator(const oxr_node *a, const oxr_node *b);
/* Hashes a node's attributes. Small values are covered exactly; tensors and graphs are not
 * covered. */
uint64_t oxr_hash_attributes(const oxr_node *node);
static inline bool oxr_hash_covers(const oxr_attribute *attribute) {
  return attribute->type <= OXR_ATTRIBUTE_STRING || attribute->type == OXR_ATTRIBUTE_FLOATS ||
         attribute->type == OXR_ATTRIBUTE_INTS;
}
/* Whether a consumer of `value` is paired with a consumer of `partner` that reads it in that place.
 */
bool oxr_consumers_agree(const oxr_scope *scope, int value, int partner);
/* Returns the distance from `partner` to the best of `value`'s sketches. */
double oxr_best_distance(const oxr_scope *scope, int value, int partner);

typedef struct oxr_affinity {
  double score;
  bool same_value;
  bool in_place;     /* the two nodes read the same activations */
  bool exact;        /* and are the same in every other way */
  bool taken;        /* another value of the candidate has this partner */
  bool other_inputs; /* the same operator, on activations that are known to differ */
} oxr_affinity;

oxr_affinity oxr_affinity_of(const oxr_partner_index *index, int value, int partner);

/* pairing.c */

/* Whether `partner` is the result of an activation that follows the reference's counterpart of
 * `value`. Such a pair is wrong: a normalization can be folded into a node's weights, but an
 * activation cannot. */
bool oxr_skips_activation(const oxr_scope *scope, int value, int partner);

/* Pairs every value that is not pinned, discarding its earlier partner. */
void oxr_pair(const oxr_partner_index *index);
