/* QuantizeLinear and DequantizeLinear as plain arithmetic, which no engine fuses into integers. */
#include "rewrite/forms.h"

/* Gives the scale or the zero point in a shape that broadcasts over the data. */
static const char *spread(oxr_rewriter *self, const char *parameter) {
  const oxr_fact x = oxr_input_fact(self, 0), scale = oxr_input_fact(self, 1);
  int64_t axis = oxr_from_front(oxr_int_attribute(self->node, "axis", 1), x.rank),
          block = oxr_int_attribute(self->node, "block_size", 0);
  if (scale.rank < 0) return NULL;
  if (!scale.rank || (scale.rank == 1 && scale.dims[0] == 1 && !block)) return parameter;
  if (block <= 0) return oxr_emit_along(self, parameter, axis, (size_t)OXR_MAX(x.rank, 0));
  int64_t size = axis < 0 ? -1 : x.dims[axis],
          *blocks = size < 0 ? NULL : oxr_rewriter_room(self, (size_t)size, sizeof *blocks);
  if (!blocks) return NULL;
  for (int64_t i = 0; i < size; i++) blocks[i] = i / block;
  const char *indices = oxr_emit_integers(self, (size_t)size, blocks);
  return oxr_set_int(self, OXR_EMIT(self, "Gather", parameter, indices), "axis", axis);
}

/* Gives the zero point in the scale's type; "" if there is none. */
static const char *zero_point(oxr_rewriter *self, oxr_dtype dtype) {
  const oxr_tensor *known = oxr_input_fact(self, 2).value;
  if (!*oxr_input_at(self, 2)) return "";
  if (!known) return spread(self, oxr_emit_cast(self, oxr_input_at(self, 2), dtype));
  oxr_tensor *real = oxr_tensor_convert(known, dtype);
  return oxr_goes_on(self, oxr_tensor_keep(self->arena, real))
             ? spread(self, oxr_emit_tensor(self, real))
             : NULL;
}

const char *oxr_write_quantizer(oxr_rewriter *self) {
  bool quantizes = oxr_node_is(self->node, "QuantizeLinear");
  oxr_dtype real = oxr_input_fact(self, 1).dtype,
            whole = (quantizes ? oxr_output_fact : oxr_input_fact)(self, 0).dtype;
  if (!oxr_is_integer(whole) || !oxr_is_float(real)) return NULL;
  const char *scale = spread(self, oxr_input_at(self, 1)), *zero = zero_point(self, real),
             *y = oxr_input_at(self, 0);
  y = quantizes ? OXR_EMIT(self, "Round", OXR_EMIT(self, "Div", y, scale))
                : oxr_emit_cast(self, y, real);
  if (!zero || *zero) y = OXR_EMIT(self, quantizes ? "Add" : "Sub", y, zero);
  if (!quantizes) return OXR_EMIT(self, "Mul", y, scale);
  y = OXR_EMIT(self, "Max", y, oxr_emit_number(self, real, oxr_lowest(whole)));
  y = OXR_EMIT(self, "Min", y, oxr_emit_number(self, real, oxr_largest(whole)));
  return oxr_emit_cast(self, y, whole);
}
