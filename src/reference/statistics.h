/* The reductions and normalizations that other operators are built from. */
#pragma once

#include "reference/elementwise.h"

/* reduce.c */

/* Sums pairwise, so that the error grows with the logarithm of the count. */
double oxr_sum(const double *numbers, int64_t count);
/* Returns the maximum; -inf for no numbers. */
double oxr_greatest(const double *numbers, int64_t count);
double oxr_log_sum_exp(const double *numbers, int64_t count);
/* Returns the norm of that power, and overwrites the numbers. */
double oxr_norm(double *numbers, int64_t count, double power);
/* Returns the shape without those axes, or with `keep`, with 1 in their places. */
oxr_dims oxr_reduced_dims(const oxr_array *array, uint64_t axes, bool keep);
oxr_array *oxr_mean(oxr_call *call, const oxr_array *array, uint64_t axes, bool keep);

/* softmax.c */

/* Computes softmax in place. `sink` is one more logit, which takes its share and is dropped; -inf
 * for none. */
void oxr_softmax_row(double *row, int64_t length, double sink);
oxr_array *oxr_softmax(oxr_call *call, const oxr_array *array, uint64_t axes);

/* normalization.c */

/* Takes out the mean over `axes` if `centred`, then divides by the root of the mean square plus
 * `epsilon`, unless that is NaN. */
typedef struct oxr_standardized {
  const oxr_array *result, *mean, *inverse_deviation, *variance;
} oxr_standardized;
oxr_standardized oxr_standardize(oxr_call *call, const oxr_array *array, uint64_t axes,
                                 bool centred, double epsilon);
