/* Measures how much rounding a node's inputs moves its result. A subtraction that cancels, or the
 * sine of a large angle, moves by far more than its type's precision. */
#pragma once

#include "tolerance/node.h"

/* Moves each element of a float tensor up or down by the share `size`. Others stay as they are. */
OXR_RESULT oxr_nudge(oxr_arena *arena, const oxr_tensor *tensor, double size, uint64_t stream,
                     const oxr_tensor **nudged);

/* Reruns the reference on nudged inputs, and sets `*explains` if that moves its result about as
 * much as the two sides differ. Raises the ruling's `good_error` to what was measured. */
OXR_RESULT oxr_test_sensitivity(const oxr_evidence *evidence, oxr_ruling *ruling, bool *explains);

/* A hidden error is a fault if it harms the outputs this many times as much as a control does: the
 * right tensor, nudged by so many roundoffs. */
#define OXR_CONTROL_MARGIN 4
#define OXR_CONTROL_ROUNDOFFS 8

/* Looks for elements that are off by more than rounding explains for each, as happens beside far
 * larger ones. If it sets `*found`, the ruling's `at` is the worst. */
OXR_RESULT oxr_find_hidden_errors(const oxr_evidence *evidence, oxr_arena *arena,
                                  oxr_ruling *ruling, bool *found);
