/* Converts tensors between the reference's form and the candidate's, which may have another type,
 * another shape, or integers with a scale. */
#include "locate/scope.h"

/* Operators with a quantized result, and which input holds its scale. The zero point follows. */
static const struct {
  const char *op_types;
  size_t position;
} SCALES[] = {
    {"QuantizeLinear", 1},
    {"QLinearSigmoid QLinearLeakyRelu QLinearAveragePool QLinearGlobalAveragePool QLinearSoftmax",
     3},
    {"QLinearConv QLinearMatMul QLinearAdd QLinearMul", 6},
    {"QGemm QLinearWhere", 7},
    {"QLinearConcat", 0},
};

static const char SCALE_KEEPERS[] =
    "Identity Reshape Flatten Squeeze Unsqueeze Transpose MaxPool Slice Split Gather Resize";

static oxr_scale scale_of(const oxr_scope *scope, const oxr_step *step) {
  const oxr_program *program = scope->candidate.program;
  if (oxr_node_is(step->node, SCALE_KEEPERS) && oxr_operand(step, 0) >= 0)
    return scope->links[oxr_operand(step, 0)].scale;
  for (size_t i = 0; i < OXR_COUNT(SCALES); i++) {
    if (!oxr_node_is(step->node, SCALES[i].op_types)) continue;
    const oxr_tensor *scale = oxr_constant_operand(program, step, SCALES[i].position);
    const oxr_tensor *zero = oxr_constant_operand(program, step, SCALES[i].position + 1);
    bool usable_zero = zero ? zero->count == 1 && oxr_is_integer(zero->dtype)
                            : oxr_operand(step, SCALES[i].position + 1) < 0;
    if (scale && scale->count == 1 && oxr_is_float(scale->dtype) && usable_zero)
      return (oxr_scale){oxr_tensor_at(scale, 0), zero ? oxr_tensor_at(zero, 0) : 0};
  }
  return (oxr_scale){0};
}

void oxr_find_scales(oxr_scope *scope) {
  OXR_EACH (step, scope->candidate.program->steps)
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && oxr_is_integer(scope->links[*output].natural.dtype))
        scope->links[*output].scale = scale_of(scope, step);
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

oxr_tensor *oxr_dequantize(const oxr_tensor *tensor, oxr_scale scale) {
  return transform(tensor, OXR_FLOAT32, scale.zero, scale.scale, 0);
}

/* Returns the value's element type in the candidate. If a failure kept the value from being
 * computed, a float is assumed to be as wide as its inputs. */
static oxr_dtype dtype_in_candidate(const oxr_scope *scope, int value, oxr_dtype fallback) {
  const oxr_program *program = scope->candidate.program;
  for (int at = value; at >= 0;) {
    const oxr_link *link = &scope->links[at];
    const oxr_tensor_type *declared = oxr_declared_tensor(oxr_value_at(program, at)->declared);
    oxr_dtype dtype = link->repaired.known   ? link->repaired.dtype
                      : link->isolated.known ? link->isolated.dtype
                      : declared             ? (oxr_dtype)declared->dtype
                                             : OXR_UNDEFINED;
    const oxr_step *step = oxr_producer(program, at);
    if (!dtype && step && oxr_node_is(step->node, "Cast"))
      dtype = (oxr_dtype)oxr_int_attribute(step->node, "to", 0);
    if (dtype)
      return at == value || (oxr_is_float(dtype) && oxr_is_float(fallback)) ? dtype : fallback;
    at = step ? oxr_operand(step, oxr_node_is(step->node, "Where")) : -1;
  }
  return fallback;
}

oxr_tensor *oxr_as_candidate(const oxr_scope *scope, int value, const oxr_tensor *tensor) {
  const oxr_link *link = &scope->links[value];
  oxr_dtype dtype = dtype_in_candidate(scope, value, tensor->dtype);
  if (!oxr_is_real(tensor->dtype) || !oxr_is_real(dtype)) return oxr_tensor_retain(tensor);
  bool quantized = link->scale.scale != 0 && oxr_is_float(tensor->dtype);
  oxr_tensor *converted = quantized
                              ? transform(tensor, dtype, 0, 1 / link->scale.scale, link->scale.zero)
                              : oxr_tensor_convert(tensor, dtype);
  const oxr_sketch *own = link->repaired.known ? &link->repaired : &link->isolated;
  if (!converted || !link->reshaped || own->count != tensor->count) return converted;
  oxr_tensor *reshaped = oxr_tensor_reshape(converted, own->shape);
  oxr_tensor_release(converted);
  return reshaped;
}

oxr_status oxr_as_reference(const oxr_isolated_run *isolation, oxr_arena *arena,
                            const oxr_node_comparison *comparison, const oxr_tensor *got,
                            const oxr_tensor **result) {
  const oxr_tensor *expected = isolation->reference->values[comparison->partner];
  oxr_tensor *own = oxr_tensor_convert(got, expected->dtype);
  OXR_TRY(oxr_tensor_keep(arena, own));
  if (isolation->scope->links[comparison->value].reshaped && got->count == expected->count)
    OXR_TRY(oxr_tensor_keep(arena, own = oxr_tensor_reshape(own, oxr_shape_of(expected))));
  *result = own;
  return OXR_OK;
}
