/* Tells a recording that is only in another order from one that differs. */
#pragma once

#include "score/scoreboard.h"

/* One sample's float outputs, reduced to a number on each side. `size` is their norm. */
typedef struct oxr_fingerprints {
  double expected, got, size;
} oxr_fingerprints;

oxr_fingerprints oxr_take_fingerprints(const oxr_scoreboard *board,
                                       const oxr_tensor *const *expected,
                                       const oxr_tensor *const *got);

/* Whether the samples that differ have each other's results, within a relative `limit`. */
OXR_RESULT oxr_are_shuffled(oxr_arena *arena, const oxr_fingerprints *prints, size_t count,
                            double limit, bool *shuffled);
