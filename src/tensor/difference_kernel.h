/* The vectorized inner loop of a comparison, in one variant for each instruction set. */
#pragma once

#include "base/error.h"

/* The single-precision sums of one block, with r the reference's element and d the other's minus r.
 * A NaN or an infinity anywhere makes one of the sums non-finite. */
typedef struct oxr_block_sums {
  float largest_difference;
  /* OXR_FOR_MAX_DIFF. On entry, the largest relative difference so far. */
  float absolute_sum, largest_relative;
  /* OXR_FOR_JUDGEMENT: the sums of d*d and r*r, and the largest |r| */
  float difference_squares, reference_squares, largest_reference;
} oxr_block_sums;

typedef enum { OXR_LANES_FLOAT32, OXR_LANES_FLOAT16, OXR_LANES_BFLOAT16, OXR_LANE_TYPES } oxr_lanes;
typedef enum { OXR_FOR_MAX_DIFF, OXR_FOR_JUDGEMENT, OXR_PURPOSES } oxr_purpose;

/* Kernels take a multiple of this many elements. */
enum { OXR_KERNEL_STEP = 32 };

/* Added to |r| under a relative difference, as onnx-diagnostic's max_diff does. */
#define OXR_RELATIVE_FLOOR 1e-3

typedef struct oxr_kernels {
  const char *name;
  void (*compare[OXR_PURPOSES][OXR_LANE_TYPES])(const void *reference, const void *other,
                                                size_t count, oxr_block_sums *sums);
  void (*widen[OXR_LANE_TYPES])(const void *data, size_t count, float *wide);
} oxr_kernels;

/* Returns the variants that this processor can run, fastest first; NULL past the portable one. */
const oxr_kernels *oxr_kernels_available(size_t index);

extern const oxr_kernels oxr_kernels_portable, oxr_kernels_avx2, oxr_kernels_avx512,
    oxr_kernels_neon;
