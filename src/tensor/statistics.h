/* Exact statistics of a tensor, in a few passes and a few megabytes. */
#pragma once

#include "tensor/tensor.h"

enum { OXR_DECILES = 9, OXR_THRESHOLDS = 23 };

/* Rising magnitudes, those of onnx-diagnostic's columns. */
extern const double oxr_thresholds[OXR_THRESHOLDS];

/* Of the elements as doubles, or of the magnitudes of complex ones. */
typedef struct oxr_statistics {
  size_t finite, nans, infinities;
  size_t above[OXR_THRESHOLDS]; /* magnitudes, infinite ones too */
  /* Over the finite elements, and NaN if there are none. Deciles are interpolated linearly. */
  double mean, std, min, max, deciles[OXR_DECILES];
} oxr_statistics;

/* Measures `count` tensors on all cores. `read` gives a reference to each, and may be called on
 * any thread. Strings have no elements to measure. */
typedef oxr_status (*oxr_tensor_reader)(void *context, size_t position, oxr_tensor **tensor,
                                        oxr_error *error);
OXR_RESULT oxr_measure_tensors(size_t count, oxr_tensor_reader read, void *context,
                               oxr_statistics *results, oxr_error *error);

/* As oxr_tensor_identical, but what it has read of a file does not stay resident. */
bool oxr_same_weights(const oxr_tensor *a, const oxr_tensor *b);
