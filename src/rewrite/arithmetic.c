/* Other forms of the same arithmetic, which an engine's patterns may not match. */
#include "rewrite/forms.h"

/* No constant grows beyond so many elements, unless it is folded. */
enum { LARGEST_BROADCAST = 1 << 16, EXPONENT_BITS = 6 };

const char *oxr_swap_operands(oxr_rewriter *self) {
  const char *y = oxr_set_input(self, oxr_emit_again(self), 0, oxr_input_at(self, 1));
  return oxr_set_input(self, y, 1, oxr_input_at(self, 0));
}

/* Returns the position of a float constant that may stand second, or -1. */
static int constant_side(const oxr_rewriter *self) {
  for (int side = 1; side >= (oxr_node_is(self->node, "Add Mul") ? 0 : 1); side--) {
    const oxr_tensor *constant = oxr_input_fact(self, (size_t)side).value;
    if (constant && oxr_is_float(constant->dtype)) return side;
  }
  return -1;
}

const char *oxr_invert_constant(oxr_rewriter *self) {
  static const char *const INVERSES[][2] = {
      {"Add", "Sub"}, {"Sub", "Add"}, {"Mul", "Div"}, {"Div", "Mul"}};
  int side = constant_side(self);
  size_t row = 0;
  while (!oxr_node_is(self->node, INVERSES[row][0])) row++;
  const oxr_tensor *constant = side < 0 ? NULL : oxr_input_fact(self, (size_t)side).value;
  double *numbers = constant ? oxr_rewriter_room(self, constant->count, sizeof *numbers) : NULL;
  bool is_sum = row < 2;
  if (!numbers || (!is_sum && oxr_dtype_of(constant->dtype)->bits < 32)) return NULL;
  oxr_decode(constant->dtype, constant->data, 0, constant->count, numbers);
  for (size_t i = 0; i < constant->count; i++) {
    numbers[i] = is_sum ? -numbers[i] : 1 / numbers[i];
    if (!is_sum && !isnormal((float)numbers[i])) return NULL;
  }
  const oxr_tensor *inverse =
      oxr_tensor_from(self, constant->dtype, oxr_shape_of(constant), numbers);
  return OXR_EMIT(self, INVERSES[row][1], oxr_input_at(self, 1 - (size_t)side),
                  oxr_emit_tensor(self, inverse));
}

const char *oxr_broadcast_constant(oxr_rewriter *self) {
  int side = constant_side(self);
  const oxr_fact y = oxr_output_fact(self, 0);
  const oxr_tensor *small = side < 0 ? NULL : oxr_input_fact(self, (size_t)side).value;
  size_t count;
  if (!small || y.rank < (int)small->rank) return NULL;
  const oxr_shape shape = {small->rank, y.dims + ((size_t)y.rank - small->rank)};
  if (!oxr_shape_count(shape, &count) || count <= small->count || count > LARGEST_BROADCAST)
    return NULL;
  double *numbers = oxr_rewriter_room(self, count, sizeof *numbers);
  for (size_t i = 0; numbers && i < count; i++) {
    size_t source = 0;
    for (size_t axis = shape.rank, rest = i, stride = 1; axis-- > 0;) {
      source += rest % (size_t)shape.dims[axis] % (size_t)small->dims[axis] * stride;
      rest /= (size_t)shape.dims[axis];
      stride *= (size_t)small->dims[axis];
    }
    numbers[i] = oxr_tensor_at(small, source);
  }
  const char *large = oxr_emit_tensor(self, oxr_tensor_from(self, small->dtype, shape, numbers));
  return oxr_set_input(self, oxr_emit_again(self), (size_t)side, large);
}

const char *oxr_fold_constants(oxr_rewriter *self) {
  if (oxr_node_is(self->node, OXR_RANDOM_OPERATORS " Dropout")) return NULL;
  for (size_t i = 0; i < OXR_MIN(self->step->outputs.count, OXR_MOST_RESULTS); i++)
    self->results[i] = oxr_emit_tensor(self, oxr_output_fact(self, i).value);
  return *self->results;
}

/* Squares and multiplies. No higher power of an integer fits 64 bits, but for those of 0 and 1. */
static const char *raise_integers(oxr_rewriter *self, oxr_dtype dtype) {
  const char *square = oxr_input_at(self, 0), *one = oxr_emit_number(self, dtype, 1),
             *two = oxr_emit_number(self, dtype, 2), *y = one,
             *rest = oxr_emit_cast(self, oxr_input_at(self, 1), dtype);
  for (int bit = 0; bit < EXPONENT_BITS; bit++) {
    const char *is_odd = OXR_EMIT(self, "Equal", OXR_EMIT(self, "Mod", rest, two), one);
    y = OXR_EMIT(self, "Mul", y, OXR_EMIT(self, "Where", is_odd, square, one));
    rest = OXR_EMIT(self, "Div", rest, two);
    const char *factor = OXR_EMIT(self, "Where", OXR_EMIT(self, "Less", rest, one), one, square);
    square = OXR_EMIT(self, "Mul", factor, factor);
  }
  return y;
}

const char *oxr_multiply_out(oxr_rewriter *self) {
  const oxr_fact x = oxr_input_fact(self, 0), power = oxr_input_fact(self, 1);
  if (!power.value || power.value->count != 1 || power.rank > x.rank)
    return oxr_is_integer(x.dtype) && oxr_is_integer(power.dtype) ? raise_integers(self, x.dtype)
                                                                  : NULL;
  double exponent = oxr_tensor_at(power.value, 0);
  if (exponent < 2 || exponent >= 1 << EXPONENT_BITS || exponent != floor(exponent)) return NULL;
  const char *square = oxr_input_at(self, 0), *y = "";
  for (int rest = (int)exponent; rest && y; rest /= 2) {
    if (rest % 2) y = *y ? OXR_EMIT(self, "Mul", y, square) : square;
    if (rest > 1) square = OXR_EMIT(self, "Mul", square, square);
  }
  return y;
}

const char *oxr_add_barrier(oxr_rewriter *self) {
  const oxr_fact fact = oxr_output_fact(self, 0);
  const char *y = oxr_emit_again(self);
  switch (self->variant) {
  case OXR_BY_IDENTITY: return OXR_EMIT(self, "Identity", y);
  case OXR_BY_RESHAPE:
    return fact.rank < 1
               ? NULL
               : OXR_EMIT(self, "Reshape", y,
                          oxr_emit_integers(self, (size_t)fact.rank, (int64_t[OXR_MAX_RANK]){0}));
  case OXR_BY_MAX: return OXR_EMIT(self, "Max", y, y);
  default: return oxr_is_float(fact.dtype) ? OXR_EMIT(self, "Neg", OXR_EMIT(self, "Neg", y)) : NULL;
  }
}
