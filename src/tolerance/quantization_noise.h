/* Measures what a region's own quantizers do to its result, by undoing or redoing their rounding.
 * This is for those that have no counterpart in the other model, and so cannot be put into it. */
#pragma once

#include "tolerance/node.h"

typedef enum oxr_noise_outcome {
  OXR_NOISE_MEASURED,
  OXR_NOISE_SATURATED, /* codes are at the end of their range, which hides what they stand for */
  OXR_NOISE_UNKNOWN    /* an operator is not known here, or the region does not run */
} oxr_noise_outcome;

typedef struct oxr_noise {
  oxr_noise_outcome outcome;
  bool has_quantizers; /* other than the exempt ones */
  double size;         /* the root of the sum of squares by which the result moved, in real units */
} oxr_noise;

/* Trials 0 and 1 move all codes in one direction, as rounding a constant does; others are random.
 */
enum { OXR_NOISE_TRIALS = 4 };

typedef struct oxr_noise_request {
  oxr_computation computation;
  const oxr_tensor *result; /* in real numbers */
  oxr_ids exempt;           /* codes whose rounding is accounted for already */
  bool may_clip_at_zero;    /* the other side has a Relu, for which a quantizer can stand */
  oxr_ids given_codes;      /* inputs whose rounding counts too */
} oxr_noise_request;

OXR_RESULT oxr_measure_noise(const oxr_noise_request *request, uint64_t trial, oxr_noise *noise);

/* Runs the steps that compute `value`, with `changes` in the place of those tensors. Leaves NULL if
 * they fail. */
OXR_RESULT oxr_compute_with(oxr_arena *arena, const oxr_computation *computation,
                            const oxr_feeds *changes, int value, const oxr_tensor **result);
