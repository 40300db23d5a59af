/* Between quantized and real numbers. Scales and zero points are named by their inputs; each is one
 * number, one for each position of `axis`, or anything else that broadcasts. */
#pragma once

#include "reference/elementwise.h"

/* Brings a number into the range of a float of 8 bits or fewer, as Cast defines it. */
double oxr_saturated(double number, oxr_dtype dtype, bool saturate);

/* Returns a parameter with one number for each block of `axis`, repeated to the shape of `x`. */
const oxr_array *oxr_unblocked(oxr_call *call, const oxr_array *parameter, const oxr_array *x,
                               int64_t axis, int64_t block);
/* Returns a scale or zero point, shaped to broadcast with `x`; NULL if the input is left out. */
const oxr_array *oxr_parameter(oxr_call *call, int64_t input, const oxr_array *x, int64_t axis);
/* Subtracts the zero point from `x`, giving float64. */
const oxr_array *oxr_centred(oxr_call *call, const oxr_array *x, int64_t zero, int64_t axis);
/* Dequantizes `x`: the same, times its scale, with the scale's type. */
const oxr_array *oxr_real_valued(oxr_call *call, const oxr_array *x, int64_t scale, int64_t zero,
                                 int64_t axis);
/* Quantizes `x` with one scale, and the zero point at the next input. The result has the zero
 * point's type, or `usual` if there is none. */
const oxr_array *oxr_requantized(oxr_call *call, const oxr_array *x, int64_t scale,
                                 oxr_dtype usual);

/* Computes the matrix product of two inputs, each less its zero point, transposed as the node
 * says. */
const oxr_array *oxr_code_product(oxr_call *call, int64_t a, int64_t a_zero, int64_t b,
                                  int64_t b_zero);
const oxr_array *oxr_scaled_by(oxr_call *call, const oxr_array *x, int64_t scale, int64_t axis);

typedef struct oxr_dynamic_quantization {
  const oxr_array *codes, *scale, *zero;
} oxr_dynamic_quantization;
oxr_dynamic_quantization oxr_quantize_dynamically(oxr_call *call, const oxr_array *x);

/* Kernels that both domains have. */
void oxr_quantize_linear(oxr_call *call);
void oxr_dequantize_linear(oxr_call *call);
void oxr_qlinear_conv(oxr_call *call);

/* packing.c */

/* Returns the data of an array, which must be uint8. */
const uint8_t *oxr_bytes(oxr_call *call, const oxr_array *x);
void oxr_matmul_n_bits(oxr_call *call);
void oxr_gather_block_quantized(oxr_call *call);
