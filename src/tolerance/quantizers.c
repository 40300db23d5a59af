#include "tolerance/quantizers.h"

#include "tensor/describe.h"

#include <math.h>

static const char QUANTIZING_WORDS[] =
    "quantiz qlinear integer nbits bnb4 qgemm qattention qembed qordered qmoe";

/* These round nothing but their operands and their result. */
static const char KNOWN[] =
    "QuantizeLinear DequantizeLinear DynamicQuantizeLinear MatMulInteger ConvInteger "
    "MatMulIntegerToFloat DynamicQuantizeMatMul MatMulNBits GatherBlockQuantized QGemm QLinearConv "
    "QLinearMatMul QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearAveragePool "
    "QLinearGlobalAveragePool QLinearSoftmax QLinearConcat QLinearWhere";

static const char MOVERS[] =
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose MaxPool Slice Split Gather Resize";

/* Operators with a quantized result, and which input holds its scale. The zero point follows. */
static const struct {
  const char *op_types;
  size_t scale;
} RESULTS[] = {
    {"QuantizeLinear", 1},
    {"QLinearSigmoid QLinearLeakyRelu QLinearAveragePool QLinearGlobalAveragePool QLinearSoftmax",
     3},
    {"QLinearConv QLinearMatMul QLinearAdd QLinearMul", 6},
    {"QGemm QLinearWhere", 7},
    {"QLinearConcat", 0},
};

/* An integer product has no scale among its inputs. Some weights never have one for each channel.
 */
enum { ELSEWHERE = 99, ANY_AXIS = 0 };

/* Which inputs hold codes, their scales and their zero points, and the default axis of those. */
static const struct operand {
  const char *op_types;
  size_t codes, scale, zero;
  int64_t axis;
} OPERANDS[] = {
    {"DequantizeLinear", 0, 1, 2, 1},
    {"QLinearMatMul QGemm QLinearAdd QLinearMul QLinearConv", 0, 1, 2, ANY_AXIS},
    {"QLinearConv", 3, 4, 5, 0},
    {"QLinearMatMul QGemm QLinearAdd QLinearMul", 3, 4, 5, -1},
    {"QLinearWhere", 1, 2, 3, ANY_AXIS},
    {"QLinearWhere", 4, 5, 6, ANY_AXIS},
    {"MatMulInteger", 0, ELSEWHERE, 2, ANY_AXIS},
    {"MatMulInteger", 1, ELSEWHERE, 3, -1},
    {"ConvInteger", 1, ELSEWHERE, 3, 0},
    {"DynamicQuantizeMatMul MatMulNBits", 1, 2, 3, -1},
    {"MatMulIntegerToFloat", 1, 3, 5, -1},
    {"GatherBlockQuantized", 0, 2, 3, 1},
    {"QAttention", 1, 4, 7, -1},
    {"DynamicQuantizeLSTM", 1, 8, 9, -1},
    {"DynamicQuantizeLSTM", 2, 10, 11, -1},
};

bool oxr_is_quantized_node(const oxr_node *node) {
  return oxr_mentions(node->op_type, QUANTIZING_WORDS);
}

bool oxr_has_known_quantizers(const oxr_node *node) { return oxr_node_is(node, KNOWN); }

bool oxr_quantizes_inside(const oxr_node *node) {
  return oxr_node_is(node, "DynamicQuantizeMatMul") ||
         (oxr_node_is(node, "MatMulNBits") && oxr_int_attribute(node, "accuracy_level", 0) > 1);
}

static size_t position_of_result_scale(const oxr_step *step) {
  for (size_t i = 0; step && i < OXR_COUNT(RESULTS); i++)
    if (oxr_node_is(step->node, RESULTS[i].op_types)) return RESULTS[i].scale;
  return ELSEWHERE;
}

bool oxr_rounds_result(const oxr_step *step) {
  return oxr_operand(step, position_of_result_scale(step)) >= 0 ||
         oxr_node_is(step->node, "DynamicQuantizeLinear");
}

int oxr_origin_of_codes(const oxr_program *program, int value) {
  const oxr_step *step;
  while ((step = oxr_producer(program, value)) && oxr_node_is(step->node, MOVERS) &&
         oxr_operand(step, 0) >= 0)
    value = oxr_operand(step, 0);
  return value;
}

oxr_scale oxr_scale_of(const oxr_program *program, int value) {
  const oxr_step *step = oxr_producer(program, oxr_origin_of_codes(program, value));
  if (!step) return (oxr_scale){0};
  size_t position = position_of_result_scale(step);
  const oxr_tensor *scale = oxr_constant_operand(program, step, position),
                   *zero = oxr_constant_operand(program, step, position + 1);
  bool usable_zero =
      zero ? zero->count == 1 && oxr_is_integer(zero->dtype) : oxr_operand(step, position + 1) < 0;
  if (!scale || scale->count != 1 || !oxr_is_float(scale->dtype) || !usable_zero)
    return (oxr_scale){0};
  return (oxr_scale){oxr_tensor_at(scale, 0), zero ? oxr_tensor_at(zero, 0) : 0};
}

oxr_dtype oxr_type_of_codes(const oxr_program *program, const oxr_step *step) {
  const oxr_tensor *zero = oxr_constant_operand(program, step, position_of_result_scale(step) + 1);
  oxr_dtype named = (oxr_dtype)oxr_int_attribute(step->node, "output_dtype", 0);
  return zero ? zero->dtype : oxr_is_real(named) ? named : OXR_UINT8;
}

int oxr_codes_behind(const oxr_program *program, int value) {
  const oxr_step *step = oxr_producer(program, oxr_origin_of_codes(program, value));
  return step && oxr_node_is(step->node, "DequantizeLinear") && oxr_operand(step, 0) >= 0
             ? oxr_operand(step, 0)
             : value;
}

/* Computes (element - before) * factor + after for each element, in `dtype`. */
static oxr_tensor *transform(const oxr_tensor *tensor, oxr_dtype dtype, double before,
                             double factor, double after) {
  oxr_tensor *result = oxr_tensor_new(dtype, oxr_shape_of(tensor));
  for (size_t first = 0; result && first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) numbers[i] = (numbers[i] - before) * factor + after;
    oxr_encode(dtype, result->data, first, count, numbers);
  }
  return result;
}

oxr_tensor *oxr_dequantize(const oxr_tensor *codes, oxr_scale scale) {
  return transform(codes, OXR_FLOAT32, scale.zero, scale.scale, 0);
}

oxr_tensor *oxr_quantize(const oxr_tensor *real, oxr_dtype dtype, oxr_scale scale) {
  return transform(real, dtype, 0, 1 / scale.scale, scale.zero);
}

/* Returns the step that reads the step's result, if it is the only one and has that operator. */
static const oxr_step *only_reader(const oxr_program *program, const oxr_step *step,
                                   const char *op_type) {
  if (!step || !step->outputs.count || step->outputs.items[0] < 0) return NULL;
  const oxr_ids *readers = &oxr_value_at(program, step->outputs.items[0])->consumers;
  const oxr_step *reader = readers->count == 1 ? &program->steps.items[readers->items[0]] : NULL;
  return reader && oxr_node_is(reader->node, op_type) ? reader : NULL;
}

/* An integer product is cast, then multiplied by the product of two scales. Returns that of the
 * weight at `position`. If both are constant, they come in the order of the operands. */
static int scale_after(const oxr_program *program, const oxr_step *product, size_t position) {
  const oxr_step *scaling = only_reader(program, only_reader(program, product, "Cast"), "Mul");
  for (size_t i = 0; scaling && i < 2; i++) {
    const oxr_step *both = oxr_producer(program, oxr_operand(scaling, i));
    for (size_t k = 0; both && oxr_node_is(both->node, "Mul") && k < 2; k++)
      if (oxr_constant_operand(program, both, position ^ k)) return oxr_operand(both, position ^ k);
  }
  return -1;
}

static size_t blocks_in(const oxr_quantized_weight *self) {
  return self->block ? (self->length + self->block - 1) / self->block : 1;
}

/* Both set the layout, and return false if the tensors' sizes do not fit it. */

static bool lay_out_packed(const oxr_step *step, oxr_quantized_weight *self) {
  int64_t length = oxr_int_attribute(step->node, "K", 0),
          rows = oxr_int_attribute(step->node, "N", 0),
          block = oxr_int_attribute(step->node, "block_size", 0),
          bits = oxr_int_attribute(step->node, "bits", 4);
  if (length <= 0 || rows <= 0 || block <= 0 || OXR_MAX(length, OXR_MAX(rows, block)) > 1 << 24 ||
      (bits != 2 && bits != 4 && bits != 8) || oxr_operand(step, 4) >= 0 ||
      self->codes->dtype != OXR_UINT8)
    return false;
  self->length = (size_t)length;
  self->block = (size_t)block;
  self->packed_bits = (int)bits;
  self->count = (size_t)rows * self->length;
  size_t groups = (size_t)rows * blocks_in(self),
         zero_bytes = (size_t)rows * ((blocks_in(self) * (size_t)bits + 7) / 8);
  return self->scales->count == groups &&
         8 * self->codes->count == groups * self->block * (size_t)bits &&
         (!self->zeros ||
          self->zeros->count == (oxr_is_float(self->zeros->dtype) ? groups : zero_bytes));
}

static bool lay_out(const oxr_step *step, int64_t axis, oxr_quantized_weight *self) {
  const oxr_node *node = step->node;
  const oxr_tensor *codes = self->codes;
  if (oxr_node_is(node, "MatMulNBits")) return lay_out_packed(step, self);
  bool gathers = oxr_node_is(node, "GatherBlockQuantized");
  /* There, bytes may hold several codes, and have another default zero point. */
  if (gathers && codes->dtype == OXR_UINT8) return false;
  if (self->zeros && self->zeros->count != self->scales->count) return false;
  if (self->scales->count == 1) return true;
  if (oxr_int_attribute(node, "transB", 0)) axis = 0;
  axis = oxr_int_attribute(node, gathers ? "quantize_axis" : "axis", axis);
  if (axis < 0) axis += (int64_t)codes->rank;
  int64_t block = oxr_int_attribute(node, "block_size", gathers ? 128 : 0);
  if (axis < 0 || axis >= (int64_t)codes->rank || block < 0 || !codes->count) return false;
  self->length = (size_t)codes->dims[axis];
  self->block = (size_t)block;
  for (size_t i = (size_t)axis + 1; i < codes->rank; i++) self->inner *= (size_t)codes->dims[i];
  return self->scales->count ==
         (block ? codes->count / self->length * blocks_in(self) : self->length);
}

static oxr_quantized_weight read_weight(const oxr_program *program, const oxr_step *step,
                                        const struct operand *operand, oxr_quantized_weight self) {
  int scale = operand->scale == ELSEWHERE ? scale_after(program, step, operand->codes)
                                          : oxr_operand(step, operand->scale);
  self.scales = scale < 0 ? NULL : oxr_value_at(program, scale)->constant;
  self.zeros = oxr_constant_operand(program, step, operand->zero);
  bool moved = self.value != oxr_operand(step, operand->codes);
  if (!self.scales || !oxr_is_float(self.scales->dtype) || (moved && self.scales->count != 1) ||
      (self.zeros ? !oxr_is_real(self.zeros->dtype) : oxr_operand(step, operand->zero) >= 0) ||
      !lay_out(step, operand->axis, &self)) {
    self.scales = NULL;
    return self;
  }
  OXR_EACH (reader, oxr_value_at(program, scale)->consumers) {
    const oxr_step *other = &program->steps.items[*reader];
    self.shares_scale |= oxr_operand(other, position_of_result_scale(other)) == scale;
  }
  return self;
}

/* Adds the step's input if it is a constant that holds codes, or is taken from one. */
static oxr_status list_weight(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                              size_t position, oxr_quantized_weights *weights) {
  int value = oxr_origin_of_codes(program, oxr_operand(step, position));
  const oxr_tensor *codes = value < 0 ? NULL : oxr_value_at(program, value)->constant;
  if (!codes || !codes->count || !oxr_is_real(codes->dtype) || codes->dtype == OXR_BOOL)
    return OXR_OK;
  oxr_quantized_weight weight = {value, codes, .count = codes->count, .inner = 1, .length = 1};
  bool holds_codes = oxr_dtype_of(codes->dtype)->bits <= 8 &&
                     (oxr_node_is(step->node, "QLinearConcat")
                          ? position % 3 == 2
                          : oxr_node_is(step->node, "Cast") && codes->count > OXR_TINY_TENSOR);
  for (size_t i = 0; i < OXR_COUNT(OPERANDS); i++) {
    if (OPERANDS[i].codes != position || !oxr_node_is(step->node, OPERANDS[i].op_types)) continue;
    weight = read_weight(program, step, &OPERANDS[i], weight);
    holds_codes = true;
  }
  OXR_EACH (known, *weights) holds_codes &= known->value != value;
  if (holds_codes) OXR_PUSH(arena, *weights, weight);
  return OXR_OK;
}

oxr_status oxr_list_quantized_weights(oxr_arena *arena, const oxr_segment *segment,
                                      oxr_quantized_weights *weights) {
  *weights = (oxr_quantized_weights){0};
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &segment->program->steps.items[*index];
    for (size_t i = 0; i < step->node->inputs.count; i++)
      OXR_TRY(list_weight(arena, segment->program, step, i, weights));
  }
  return OXR_OK;
}

oxr_weight_element oxr_weight_at(const oxr_quantized_weight *self, size_t index) {
  size_t group = 0, row = 0, position = 0;
  if (self->length > 1 || self->block) {
    row = index / self->inner / self->length;
    group = position = index / self->inner % self->length;
  }
  if (self->block)
    group = (row * blocks_in(self) + position / self->block) * self->inner + index % self->inner;
  int bits = self->packed_bits;
  double scale = oxr_tensor_at(self->scales, group), step = fabs(scale), code, zero;
  if (bits) {
    size_t per_byte = 8 / (size_t)bits,
           padded = (blocks_in(self) + per_byte - 1) / per_byte * per_byte;
    code = (double)oxr_load_bits(self->codes->data, bits,
                                 row * blocks_in(self) * self->block + position);
    zero = !self->zeros ? 1 << (bits - 1)
           : oxr_is_float(self->zeros->dtype)
               ? oxr_tensor_at(self->zeros, group)
               : (double)oxr_load_bits(self->zeros->data, bits,
                                       row * padded + group % blocks_in(self));
  } else {
    code = oxr_tensor_at(self->codes, index);
    zero = self->zeros ? oxr_tensor_at(self->zeros, group) : 0;
    const oxr_dtype_facts *type = oxr_dtype_of(self->codes->dtype);
    if (type->family == OXR_FAMILY_FLOAT)
      step *= ldexp(1, OXR_MAX(isnormal(code) ? ilogb(code) : -type->bias, 1 - type->bias) -
                           type->mantissa);
  }
  return (oxr_weight_element){code, (code - zero) * scale, step, group};
}

double oxr_bias_step(const oxr_program *program, const oxr_step *step) {
  if (!oxr_node_is(step->node, "QLinearConv QGemm") ||
      oxr_operand(step, oxr_node_is(step->node, "QGemm") ? 6 : 8) < 0)
    return 0;
  double product = 1;
  for (size_t position = 1; position <= 4; position += 3) {
    const oxr_tensor *scales = oxr_constant_operand(program, step, position);
    product *= scales && oxr_is_float(scales->dtype) ? fabs(oxr_summarize(scales).max) : 0;
  }
  return product;
}
