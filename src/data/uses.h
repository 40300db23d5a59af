/* What the nodes that read an input tell about it. */
#pragma once

#include "graph/program.h"

/* Returns the size that a weight forces on one axis, or 0. */
int64_t oxr_size_from_weights(const oxr_program *program, int value, size_t axis, size_t rank);

typedef struct oxr_index_use {
  bool is_index;
  int64_t rows; /* of the smallest table that it indexes, or 0 */
} oxr_index_use;
OXR_RESULT oxr_find_index_use(oxr_arena *arena, const oxr_program *program, int value,
                              oxr_index_use *use, oxr_error *error);

/* Tells whether the elements of these values, and not only their shapes, can set the size of a
 * tensor or the turns of a loop. */
OXR_RESULT oxr_values_set_sizes(oxr_arena *arena, const oxr_program *program, const oxr_ids *values,
                                bool *set_sizes);

/* Returns the value whose elements reach `value` unchanged, through nodes that only move or convert
 * them. That may be `value` itself. */
int oxr_source_of(const oxr_program *program, int value);

typedef struct oxr_interval {
  double low, high;
} oxr_interval;

/* Returns the range of a static quantizer that the input's elements reach unchanged; or 0 to 0. */
oxr_interval oxr_calibrated_range(const oxr_program *program, int input);

/* Whether the node is a Loop, or has one in a body. */
bool oxr_has_loop(const oxr_node *node);
