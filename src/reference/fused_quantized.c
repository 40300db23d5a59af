/* ONNX Runtime's quantized operators: each is the real operation between its scales. */
#include "reference/families.h"
#include "reference/product.h"
#include "reference/quantization.h"
#include "reference/statistics.h"
#include "reference/window.h"

/* Dequantizes the operand at `input`, whose scale and zero point are the next two inputs. */
static const oxr_array *operand(oxr_call *call, int64_t input) {
  return oxr_real_valued(call, oxr_input(call, input), input + 1, input + 2, 0);
}

static void give_quantized(oxr_call *call, const oxr_array *y, int64_t scale) {
  oxr_give(call, 0, oxr_requantized(call, y, scale, call->inputs[0]->dtype));
}

static const char *real_operator(const oxr_call *call) {
  return call->op->name + strlen("QLinear");
}

static void binary(oxr_call *call) {
  give_quantized(call, oxr_combined(call, real_operator(call), operand(call, 0), operand(call, 3)),
                 6);
}

static void unary(oxr_call *call) {
  oxr_mapping activation = oxr_activation(call, real_operator(call));
  activation.parameters[0] = oxr_float(call, "alpha", activation.parameters[0]);
  give_quantized(call, oxr_mapped(call, activation, operand(call, 0), NULL), 3);
}

static void softmax(oxr_call *call) {
  const oxr_array *x = operand(call, 0);
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", -1), x->rank),
          end = oxr_int(call, "opset", 13) < 13 ? x->rank : axis + 1;
  give_quantized(call, oxr_softmax(call, x, oxr_axes_from(axis, end)), 3);
}

enum { WINDOWED, GLOBAL };

static void average_pool(oxr_call *call) {
  int64_t channels = oxr_int(call, "channels_last", 0) ? -1 : 1;
  const oxr_array *x = oxr_moved_axis(call, operand(call, 0), channels, 1);
  x = call->op->variant == GLOBAL ? oxr_mean(call, x, oxr_axes_from(2, x->rank), true)
                                  : oxr_pooled(call, x, OXR_POOL_AVERAGE);
  give_quantized(call, oxr_moved_axis(call, x, 1, channels), 3);
}

static void channels_last_max_pool(oxr_call *call) {
  const oxr_array *x = oxr_moved_axis(call, call->inputs[0], -1, 1);
  oxr_give(call, 0, oxr_moved_axis(call, oxr_pooled(call, x, OXR_POOL_MAX), 1, -1));
}

static void concat(oxr_call *call) {
  int64_t count = oxr_divided(call, call->input_count - 2, 3);
  const oxr_array **parts = OXR_ROOM(call, const oxr_array *, count);
  OXR_FOR (i, count) parts[i] = operand(call, 2 + 3 * i);
  give_quantized(call, oxr_joined(call, count, parts, oxr_int(call, "axis", 0), false), 0);
}

static OXR_FORMULA(if_true, y != 0 ? x : 0);
static OXR_FORMULA(if_false, y != 0 ? 0 : x);

static void where(oxr_call *call) {
  const oxr_array *condition = call->inputs[0];
  give_quantized(
      call,
      oxr_combined(call, "Add",
                   oxr_mapped(call, (oxr_mapping){if_true}, operand(call, 1), condition),
                   oxr_mapped(call, (oxr_mapping){if_false}, operand(call, 4), condition)),
      7);
}

static void gemm(oxr_call *call) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE };
  const oxr_array *y = oxr_code_product(call, A, A_ZERO, B, B_ZERO);
  y = oxr_combined(call, "Add", y, oxr_optional(call, C));
  y = oxr_scaled_by(call, oxr_scaled_by(call, y, A_SCALE, -2), B_SCALE, -1);
  y = oxr_combined(call, "Mul", y, oxr_scalar(call, OXR_FLOAT64, oxr_float(call, "alpha", 1)));
  if (oxr_optional(call, Y_SCALE))
    give_quantized(call, y, Y_SCALE);
  else
    oxr_give(call, 0, oxr_converted(call, y, OXR_FLOAT32, OXR_FLOAT64));
}

static void give_real(oxr_call *call, const oxr_array *y, int64_t scale, int64_t bias) {
  y = oxr_combined(call, "Add", oxr_scaled_by(call, y, scale, -1), oxr_optional(call, bias));
  oxr_give(call, 0, oxr_converted(call, y, call->inputs[scale]->dtype, OXR_FLOAT64));
}

static void matmul_integer_to_float(oxr_call *call) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  const oxr_array *y = oxr_code_product(call, A, A_ZERO, B, B_ZERO);
  give_real(call, oxr_scaled_by(call, y, A_SCALE, -2), B_SCALE, BIAS);
}

static void dynamic_quantize_matmul(oxr_call *call) {
  enum { A, B, B_SCALE, B_ZERO, BIAS };
  oxr_dynamic_quantization a = oxr_quantize_dynamically(call, call->inputs[A]);
  const oxr_array *y = oxr_matmul(call, oxr_combined(call, "Sub", a.codes, a.zero),
                                  oxr_centred(call, call->inputs[B], B_ZERO, -1),
                                  (oxr_matmul_form){.alpha = a.scale->reals});
  give_real(call, oxr_converted(call, y, OXR_FLOAT64, OXR_FLOAT64), B_SCALE, BIAS);
}

const oxr_operator oxr_fused_quantized_rows[] = {
    {"DequantizeLinear", oxr_dequantize_linear, 2, .most = 3, "axis"},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul, 3, .most = 5, ""},
    {"GatherBlockQuantized", oxr_gather_block_quantized, 3, .most = 4,
     "bits block_size gather_axis quantize_axis"},
    {"MatMulIntegerToFloat", matmul_integer_to_float, 4, .most = 7, ""},
    {"MatMulNBits", oxr_matmul_n_bits, 3, .most = 6,
     "K N accuracy_level bits block_size weight_prepacked"},
    {"NhwcMaxPool", channels_last_max_pool, 1, .most = 1, OXR_WINDOW_ATTRIBUTES " ceil_mode"},
    {"QGemm", gemm, 6, .most = 9, "alpha transA transB"},
    {"QLinearAdd", binary, 2, .most = 8, ""},
    {"QLinearAveragePool", average_pool, 2, WINDOWED, .most = 5,
     OXR_WINDOW_ATTRIBUTES " ceil_mode channels_last count_include_pad"},
    {"QLinearConcat", concat, 5, .attributes = "axis"},
    {"QLinearConv", oxr_qlinear_conv, 8, .most = 9, OXR_WINDOW_ATTRIBUTES " channels_last group"},
    {"QLinearGlobalAveragePool", average_pool, 2, GLOBAL, .most = 5, "channels_last"},
    {"QLinearLeakyRelu", unary, 2, .most = 5, "alpha"},
    {"QLinearMul", binary, 2, .most = 8, ""},
    {"QLinearSigmoid", unary, 2, .most = 5, ""},
    {"QLinearSoftmax", softmax, 2, .most = 5, "axis opset"},
    {"QLinearWhere", where, 9, .most = 9, ""},
    {"QuantizeLinear", oxr_quantize_linear, 2, .most = 3, "axis"},
    {0}};
