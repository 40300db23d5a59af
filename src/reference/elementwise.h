/* Applying a formula to one operand, or to two that broadcast. */
#pragma once

#include "reference/layout.h"

/* Defines an oxr_real_formula from an expression in x, y, alpha and beta. */
#define OXR_FORMULA(name, expression)                                                              \
  void name(int64_t count, double *results, const double *left, const double *right,               \
            const double *parameters) {                                                            \
    double alpha = parameters[0], beta = parameters[1];                                            \
    OXR_FOR (i, count) {                                                                           \
      double x = left[i], y = right[i];                                                            \
      (void)y, (void)alpha, (void)beta;                                                            \
      results[i] = (expression);                                                                   \
    }                                                                                              \
  }

/* Defines an oxr_integer_formula from an expression in x, y and dtype. */
#define OXR_INTEGER_FORMULA(name, expression)                                                      \
  int64_t name(int64_t x, int64_t y, oxr_dtype dtype) {                                            \
    (void)y, (void)dtype;                                                                          \
    return (int64_t)(expression);                                                                  \
  }

typedef struct oxr_mapping {
  oxr_real_formula *real;
  double parameters[OXR_MOST_PARAMETERS];
  oxr_integer_formula *integer; /* if set, it is used where no operand is a float */
  oxr_dtype dtype;              /* of the result; the left operand's by default */
  bool is_final;                /* the result is an output; otherwise it is wide */
} oxr_mapping;

/* Applies a formula to each element. `right` may be NULL. */
oxr_array *oxr_mapped(oxr_call *call, oxr_mapping mapping, const oxr_array *left,
                      const oxr_array *right);

/* arithmetic.c */

/* Returns the row of a standard operator of arithmetic, comparison or logic; NULL for any other. */
const oxr_operator *oxr_arithmetic_operator(const char *op_type);
/* Applies such an operator, with a wide result. Gives `left` itself if `right` is NULL. */
const oxr_array *oxr_combined(oxr_call *call, const char *op_type, const oxr_array *left,
                              const oxr_array *right);

/* activations.c */

/* Returns the formula and default parameters of a standard activation, named in any letter case. */
oxr_mapping oxr_activation(oxr_call *call, const char *name);
/* Returns gelu's approximation by tanh. */
oxr_mapping oxr_fast_gelu(void);

/* Both propagate a NaN. */
static inline double oxr_larger(double x, double y) { return x > y || isnan(x) ? x : y; }
static inline double oxr_smaller(double x, double y) { return x < y || isnan(x) ? x : y; }
static inline double oxr_sigmoid(double x) {
  return x >= 0 ? 1 / (1 + exp(-x)) : exp(x) / (1 + exp(x));
}
static inline bool oxr_is_below(int64_t x, int64_t y, oxr_dtype dtype) {
  return dtype == OXR_UINT64 ? (uint64_t)x < (uint64_t)y : x < y;
}
