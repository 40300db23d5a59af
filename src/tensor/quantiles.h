/* The two methods of finding a tensor's statistics, and what they share. */
#pragma once

#include "tensor/statistics.h"

/* The minimum, the maximum, and the two neighbours of each decile. */
enum { OXR_RANKS = 2 + 2 * OXR_DECILES };

typedef struct oxr_moments {
  double count, mean, squares; /* of the deviations from the mean */
} oxr_moments;

void oxr_merge_moments(oxr_moments *total, oxr_moments part);

/* A method fills in the counts of `result`, and the rest of this. */
typedef struct oxr_quantiles {
  const oxr_tensor *tensor;
  size_t parts; /* to work on at once */
  oxr_statistics *result;
  oxr_moments moments;
  size_t ranks[OXR_RANKS];
  double ranked[OXR_RANKS]; /* the finite element at each rank */
} oxr_quantiles;

/* Sets `ranks`, once the moments have counted the finite elements. */
void oxr_choose_ranks(oxr_quantiles *quantiles);
/* Adds `count` elements of this magnitude to the count of each threshold below it. */
void oxr_count_magnitude(oxr_statistics *result, double magnitude, size_t count);

/* For types of 16 bits or fewer: counts each bit pattern. */
OXR_RESULT oxr_narrow_quantiles(oxr_arena *arena, oxr_quantiles *quantiles);
/* For any numbers: narrows the ranks down by their leading bits, 16 in each pass. */
OXR_RESULT oxr_wide_quantiles(oxr_arena *arena, oxr_quantiles *quantiles);
