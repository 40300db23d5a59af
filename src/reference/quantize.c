/* Quantizing, and the standard operators on quantized numbers. Products of codes are taken before
 * any scale is applied, so they are exact. */
#include "reference/families.h"
#include "reference/product.h"
#include "reference/quantization.h"
#include "reference/window.h"

const oxr_array *oxr_unblocked(oxr_call *call, const oxr_array *parameter, const oxr_array *x,
                               int64_t axis, int64_t block) {
  oxr_dims dims = oxr_dims_of(x);
  axis = oxr_axis(call, axis, x->rank);
  dims.at[axis] = oxr_ceil_divide(x->dims[axis], oxr_size(call, "block_size", block, 1));
  int64_t *blocks = OXR_ROOM(call, int64_t, x->dims[axis]);
  OXR_FOR (i, x->dims[axis]) blocks[i] = i / block;
  return oxr_picked(call, oxr_shaped(call, parameter, dims.rank, dims.at), axis, x->dims[axis],
                    blocks, NULL);
}

const oxr_array *oxr_parameter(oxr_call *call, int64_t input, const oxr_array *x, int64_t axis) {
  const oxr_array *given = oxr_optional(call, input);
  if (!given) return NULL;
  int64_t block = oxr_int(call, "block_size", 0);
  if (block && given->count != 1) return oxr_unblocked(call, given, x, axis, block);
  if (given->count == 1) return oxr_reshaped(call, given, 0, NULL);
  if (given->rank == 1) given = oxr_along(call, given, x->rank == 1 ? 0 : axis, x->rank);
  oxr_view fits;
  oxr_view_stretched(call, &fits, given, x->rank, x->dims);
  return given;
}

static OXR_FORMULA(difference, x - y);
static OXR_FORMULA(product, (x * y));
static OXR_FORMULA(quotient, x / y);

/* Rounds a number under 2^51 as rint does, but without a branch: the sum has no fraction. */
static double nearest_even(double x) {
  static const double WHOLE = 0x1.8p52;
  return (x + WHOLE) - WHOLE;
}

static double clamped(double x, double lowest, double largest) {
  x = x > lowest ? x : lowest;
  return x < largest ? x : largest;
}

static OXR_FORMULA(shifted_code, clamped(nearest_even(isnan(x) ? 0 : x) + y, alpha, beta));

const oxr_array *oxr_centred(oxr_call *call, const oxr_array *x, int64_t zero, int64_t axis) {
  const oxr_array *point = oxr_parameter(call, zero, x, axis);
  oxr_require_same_type(call, x, point);
  return point ? oxr_mapped(call, (oxr_mapping){difference, .dtype = OXR_FLOAT64}, x, point)
               : oxr_converted(call, x, OXR_FLOAT64, OXR_FLOAT64);
}

static const oxr_array *dequantized(oxr_call *call, const oxr_array *x, int64_t scale, int64_t zero,
                                    int64_t axis, oxr_dtype dtype) {
  oxr_require_floats(call, oxr_input(call, scale));
  OXR_REQUIRE(call, oxr_is_float(dtype), "it cannot give %s", oxr_dtype_name(dtype));
  return oxr_mapped(call, (oxr_mapping){product, .dtype = dtype}, oxr_centred(call, x, zero, axis),
                    oxr_parameter(call, scale, x, axis));
}

const oxr_array *oxr_real_valued(oxr_call *call, const oxr_array *x, int64_t scale, int64_t zero,
                                 int64_t axis) {
  return dequantized(call, x, scale, zero, axis, oxr_input(call, scale)->dtype);
}

/* Quantizes `x`, rounding the division to `precision`. `zero` may be NULL. */
static const oxr_array *quantized(oxr_call *call, const oxr_array *x, const oxr_array *scale,
                                  const oxr_array *zero, oxr_dtype precision, oxr_dtype dtype) {
  oxr_require_numbers(call, zero ? zero : scale);
  OXR_REQUIRE(call, oxr_is_real(dtype), "it cannot give %s", oxr_dtype_name(dtype));
  oxr_mapping divide = {quotient,
                        .dtype = oxr_can_stay_precise(precision) ? precision : OXR_FLOAT32,
                        .is_final = true};
  const oxr_array *steps = oxr_mapped(call, divide, x, scale);
  if (!oxr_is_float(dtype)) {
    oxr_mapping encode = {shifted_code, {oxr_lowest(dtype), oxr_largest(dtype)}, NULL, dtype, true};
    return oxr_mapped(call, encode, steps, zero ? zero : oxr_scalar(call, dtype, 0));
  }
  oxr_array *codes =
      oxr_converted(call, oxr_combined(call, "Add", steps, zero), dtype, OXR_FLOAT64);
  bool saturate = oxr_int(call, "saturate", 1);
  OXR_FOR (i, codes->count) codes->reals[i] = oxr_saturated(codes->reals[i], dtype, saturate);
  return codes;
}

const oxr_array *oxr_requantized(oxr_call *call, const oxr_array *x, int64_t scale,
                                 oxr_dtype usual) {
  const oxr_array *zero = oxr_optional(call, scale + 1);
  return quantized(call, x, oxr_reshaped(call, oxr_input(call, scale), 0, NULL),
                   zero ? oxr_reshaped(call, zero, 0, NULL) : NULL, OXR_FLOAT64,
                   zero ? zero->dtype : usual);
}

void oxr_quantize_linear(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  int64_t axis = oxr_int(call, "axis", 1);
  const oxr_array *scale = oxr_parameter(call, 1, x, axis), *zero = oxr_parameter(call, 2, x, axis);
  oxr_give(call, 0,
           quantized(call, x, scale, zero, oxr_type_attribute(call, "precision", scale->dtype),
                     oxr_type_attribute(call, "output_dtype", zero ? zero->dtype : OXR_UINT8)));
}

void oxr_dequantize_linear(oxr_call *call) {
  oxr_give(call, 0,
           dequantized(call, call->inputs[0], 1, 2, oxr_int(call, "axis", 1),
                       oxr_type_attribute(call, "output_dtype", call->inputs[1]->dtype)));
}

oxr_dynamic_quantization oxr_quantize_dynamically(oxr_call *call, const oxr_array *x) {
  oxr_require_floats(call, x);
  const double *numbers = oxr_reals(call, x);
  double lowest = 0, largest = 0;
  OXR_FOR (i, x->count) {
    lowest = numbers[i] < lowest ? numbers[i] : lowest;
    largest = numbers[i] > largest ? numbers[i] : largest;
  }
  double range = oxr_rounded(call, x->dtype, largest - lowest),
         step = range > 0 ? oxr_rounded(call, x->dtype, range / UINT8_MAX) : 1,
         zero = rint(fmin(oxr_rounded(call, x->dtype, -lowest / step), UINT8_MAX));
  oxr_dynamic_quantization result = {NULL, oxr_scalar(call, x->dtype, step),
                                     oxr_scalar(call, OXR_UINT8, zero)};
  result.codes = quantized(call, x, result.scale, result.zero, x->dtype, OXR_UINT8);
  return result;
}

static void dynamic_quantize_linear(oxr_call *call) {
  oxr_dynamic_quantization result = oxr_quantize_dynamically(call, call->inputs[0]);
  oxr_give(call, 0, result.codes);
  oxr_give(call, 1, result.scale);
  oxr_give(call, 2, result.zero);
}

const oxr_array *oxr_code_product(oxr_call *call, int64_t a, int64_t a_zero, int64_t b,
                                  int64_t b_zero) {
  oxr_matmul_form form = {oxr_int(call, "transA", 0), oxr_int(call, "transB", 0)};
  return oxr_matmul(call, oxr_centred(call, oxr_input(call, a), a_zero, form.transpose_a - 2),
                    oxr_centred(call, oxr_input(call, b), b_zero, -1 - form.transpose_b), form);
}

const oxr_array *oxr_scaled_by(oxr_call *call, const oxr_array *x, int64_t scale, int64_t axis) {
  return oxr_combined(call, "Mul", x, oxr_parameter(call, scale, x, axis));
}

static void matmul_integer(oxr_call *call) {
  oxr_give(call, 0, oxr_converted(call, oxr_code_product(call, 0, 2, 1, 3), OXR_INT32, OXR_INT32));
}

enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

static void qlinear_matmul(oxr_call *call) {
  const oxr_array *y = oxr_code_product(call, X, X_ZERO, W, W_ZERO);
  y = oxr_scaled_by(call, oxr_scaled_by(call, y, X_SCALE, -2), W_SCALE, -1);
  oxr_give(call, 0, oxr_requantized(call, y, Y_SCALE, call->inputs[X]->dtype));
}

static void conv_integer(oxr_call *call) {
  const oxr_array *y = oxr_convolved(call, oxr_centred(call, call->inputs[0], 2, 1),
                                     oxr_centred(call, call->inputs[1], 3, 0), NULL, false);
  oxr_give(call, 0, oxr_converted(call, y, OXR_INT32, OXR_INT32));
}

void oxr_qlinear_conv(oxr_call *call) {
  int64_t channels = oxr_int(call, "channels_last", 0) ? -1 : 1;
  const oxr_array *y = oxr_convolved(
      call, oxr_centred(call, oxr_moved_axis(call, call->inputs[X], channels, 1), X_ZERO, 1),
      oxr_centred(call, call->inputs[W], W_ZERO, 0), oxr_optional(call, BIAS), false);
  y = oxr_scaled_by(call, oxr_scaled_by(call, y, X_SCALE, 1), W_SCALE, 1);
  y = oxr_requantized(call, y, Y_SCALE, call->inputs[X]->dtype);
  oxr_give(call, 0, oxr_moved_axis(call, y, 1, channels));
}

const oxr_operator oxr_quantize_rows[] = {{"ConvInteger", conv_integer, 2},
                                          {"DequantizeLinear", oxr_dequantize_linear, 2},
                                          {"DynamicQuantizeLinear", dynamic_quantize_linear, 1},
                                          {"MatMulInteger", matmul_integer, 2},
                                          {"QLinearConv", oxr_qlinear_conv, 8},
                                          {"QLinearMatMul", qlinear_matmul, 8},
                                          {"QuantizeLinear", oxr_quantize_linear, 2},
                                          {0}};
