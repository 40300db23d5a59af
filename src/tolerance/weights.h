/* Whether two weights differ by more than folding, rounding or quantization explains. */
#pragma once

#include "base/text.h"
#include "tensor/difference.h"

typedef struct oxr_constant_difference {
  bool differs; /* beyond rounding to the narrower type */
  bool sparse;  /* in a few elements of many */
  bool rounded; /* only by rounding to float16 or bfloat16 */
  size_t count, worst;
} oxr_constant_difference;

oxr_constant_difference oxr_compare_constants(const oxr_tensor *expected, const oxr_tensor *got);

typedef struct oxr_clamping {
  oxr_excess elements; /* `worst` changed by the largest factor */
  bool is_slight;      /* only a few tiny elements changed */
} oxr_clamping;

/* Finds the elements that a converter to float16 clamped, masks aside. There are none unless `got`
 * is `expected`, converted. */
oxr_clamping oxr_find_clamping(const oxr_tensor *expected, const oxr_tensor *got);

/* Writes " is 0.01, the reference has 1e-06", or " differs in 1 of 96 elements: ...". */
void oxr_describe_constant(oxr_text *text, const oxr_tensor *expected, const oxr_tensor *got,
                           oxr_constant_difference difference);

/* Finds elements of an integer weight that do not match the float weight under any scale. If one
 * scale fits all elements, `*zero` is the zero point that they were quantized with; otherwise it is
 * NaN. */
OXR_RESULT oxr_find_misquantized(oxr_arena *arena, const oxr_tensor *real, const oxr_tensor *whole,
                                 oxr_excess *excess, double *zero);

/* Whether codes rise and fall with as many floats, in a sample of the elements. */
bool oxr_are_correlated(const oxr_tensor *floats, const oxr_tensor *codes);
