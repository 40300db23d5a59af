/* Comparing two tensors element by element, in flat order. */
#pragma once

#include "tensor/difference_kernel.h"
#include "tensor/tensor.h"

/* The sums of a comparison. Below, r is the reference's element and d is the other's minus r. */
typedef struct oxr_comparison {
  size_t count;
  size_t both_nan;
  size_t nan_mismatches;      /* NaN on one side only */
  size_t infinity_mismatches; /* an infinity against anything but itself or NaN */
  size_t first_mismatch;      /* of either kind */
  /* Over the elements that are finite on both sides: */
  double largest_difference;
  size_t worst;                                                    /* where it is */
  double absolute_sum, largest_relative;                           /* OXR_FOR_MAX_DIFF */
  double difference_squares, reference_squares, largest_reference; /* OXR_FOR_JUDGEMENT */
} oxr_comparison;

/* Whether oxr_compare accepts the two: as many elements, and numbers or strings on both sides. */
bool oxr_comparable(const oxr_tensor *reference, const oxr_tensor *other);

/* Compares two tensors. Strings differ by 1 or 0, and sequences are compared item by item.
 * OXR_FOR_JUDGEMENT leaves out the elements that both sides mask. */
oxr_comparison oxr_compare(const oxr_tensor *reference, const oxr_tensor *other,
                           oxr_purpose purpose);

/* Whether `reference` is an attention mask's "minus infinity" and `other` does the same job.
 * Exporters and converters write it as -inf, the lowest float, -1e9 or -1e4. */
static inline bool oxr_both_masked(double reference, double other) {
  bool mask = reference <= -1e30 || (reference >= -1.001e9 && reference <= -0.999e9) ||
              (reference >= -65504 && reference <= -65472);
  return mask && other <= -9000;
}

/* Returns the root-mean-square difference over the reference's root mean square; infinite after a
 * mismatch of NaNs or infinities. */
double oxr_relative_error(const oxr_comparison *comparison);
/* Returns the largest difference over the reference's largest magnitude. */
double oxr_peak_error(const oxr_comparison *comparison);

/* Returns the g for which (1 + g) * r comes closest to the other tensor. Both are real and
 * finite. */
double oxr_gain(const oxr_tensor *reference, const oxr_tensor *other);

typedef struct oxr_excess {
  size_t count, worst;
} oxr_excess;

/* Counts the elements of two real tensors with |d| > absolute + relative * |r|, masks aside. */
oxr_excess oxr_count_beyond(const oxr_tensor *reference, const oxr_tensor *other, double absolute,
                            double relative);
