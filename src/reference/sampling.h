/* Reading an image between its pixels. */
#pragma once

#include "reference/layout.h"

/* The pixels of one axis that a position draws on. They may lie outside the image. */
typedef struct oxr_taps {
  int64_t count, at[4];
  double weights[4];
} oxr_taps;

oxr_taps oxr_linear_taps(double position);
/* Returns the cubic convolution kernel with the coefficient `a`. */
double oxr_cubic_weight(double distance, double a);
/* Returns the weighted sum over all the axes' taps; a pixel outside the image is 0. */
double oxr_sample(const double *image, int64_t rank, const int64_t *sizes, const oxr_taps *taps);
