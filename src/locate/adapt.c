/* Converts tensors between the reference's form and the candidate's, which may have another type,
 * another shape, or integers with a scale. */
#include "locate/scope.h"

void oxr_find_scales(oxr_scope *scope) {
  OXR_EACH (step, scope->candidate.program->steps)
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && oxr_is_integer(scope->links[*output].natural.dtype))
        scope->links[*output].scale = oxr_scale_of(scope->candidate.program, *output);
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
  oxr_tensor *converted =
      quantized ? oxr_quantize(tensor, dtype, link->scale) : oxr_tensor_convert(tensor, dtype);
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
