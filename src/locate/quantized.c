/* Recognizes quantization in a region. */
#include "locate/explain.h"
#include "tensor/describe.h"

int oxr_quantization_bits(const oxr_program *program, const oxr_region *region) {
  int bits = 0;
  OXR_EACH (index, region->steps) {
    const oxr_step *step = &program->steps.items[*index];
    const oxr_node *node = step->node;
    bool cast = oxr_node_is(node, "Cast");
    int own = !oxr_is_quantized_node(node) ? 0
              : oxr_mentions(node->op_type, "nbits bnb4 blockquantized qmoe")
                  ? (int)oxr_int_attribute(node, "bits", 4)
                  : 8;
    for (size_t i = 0; (own || cast) && i < node->inputs.count; i++) {
      const oxr_tensor *weight = oxr_constant_operand(program, step, i);
      int width = weight && weight->dtype != OXR_BOOL && (own || weight->count > OXR_TINY_TENSOR)
                      ? oxr_dtype_of(weight->dtype)->bits
                      : 0;
      if (width && width <= 8 && (!own || width < own)) own = width;
    }
    if (own > 0 && (!bits || own < bits)) bits = own;
  }
  return bits;
}

/* Which inputs hold an operator's weight and its zero point. */
static const struct {
  const char *op_types;
  size_t weight, zero;
} ZERO_POINTS[] = {
    {"DequantizeLinear", 0, 2},
    {"MatMulInteger ConvInteger DynamicQuantizeMatMul", 1, 3},
    {"MatMulIntegerToFloat", 1, 5},
    {"QLinearConv QLinearMatMul QGemm", 3, 5},
};

double oxr_declared_zero_point(const oxr_program *program, const oxr_region *region, int weight) {
  OXR_EACH (index, region->steps) {
    const oxr_step *step = &program->steps.items[*index];
    for (size_t i = 0; i < OXR_COUNT(ZERO_POINTS); i++) {
      if (!oxr_node_is(step->node, ZERO_POINTS[i].op_types) ||
          oxr_operand(step, ZERO_POINTS[i].weight) != weight)
        continue;
      const oxr_tensor *zero = oxr_constant_operand(program, step, ZERO_POINTS[i].zero);
      if (zero && zero->count == 1 && oxr_is_integer(zero->dtype)) return oxr_tensor_at(zero, 0);
    }
  }
  return NAN;
}
