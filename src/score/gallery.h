/* What a report shows of its worst samples: both answers in words, and for the page in pictures.
 *
 * A picture is "WIDTH HEIGHT CHANNELS ", and then a letter for each channel of each pixel: '?' for
 * the darkest of 64 levels, up to '~'. With 0 channels it is a sound, and has the lowest and the
 * highest level of each column. Boxes are "LEFT TOP RIGHT BOTTOM LABEL SCORE;" each, with sides
 * from 0 to 1. */
#pragma once

#include "score/scoreboard.h"

/* Fills in the sample's view of the output at `position`. */
OXR_RESULT oxr_view_sample(const oxr_scoreboard *board, oxr_arena *scratch,
                           oxr_ranked_sample *ranked, size_t position,
                           const oxr_tensor *const *expected, const oxr_tensor *const *got);
