/* Operators that take or make indices. */
#include "rewrite/forms.h"

enum { NEGATIVE_HOT_INDICES = 11, DEEPEST_ONE_HOT = 1 << 20 };

/* Adds `sizes` to the indices that are negative. */
static const char *wrap(oxr_rewriter *self, const char *indices, oxr_dtype dtype,
                        const char *sizes) {
  const char *is_negative = OXR_EMIT(self, "Less", indices, oxr_emit_number(self, dtype, 0)),
             *turns = oxr_emit_cast(self, is_negative, dtype);
  if (dtype != OXR_INT64) sizes = oxr_emit_cast(self, sizes, dtype);
  return OXR_EMIT(self, "Add", indices, OXR_EMIT(self, "Mul", turns, sizes));
}

const char *oxr_make_indices_positive(oxr_rewriter *self) {
  const oxr_fact data = oxr_input_fact(self, 0), indices = oxr_input_fact(self, 1);
  bool has_tuples = oxr_node_is(self->node, "GatherND ScatterND");
  int64_t first = has_tuples ? oxr_int_attribute(self->node, "batch_dims", 0)
                             : oxr_from_front(oxr_int_attribute(self->node, "axis", 0), data.rank),
          count = !has_tuples        ? 1
                  : indices.rank > 0 ? indices.dims[indices.rank - 1]
                                     : -1;
  if (first < 0 || count < 1 || first + count > data.rank) return NULL;
  bool is_fixed = true;
  for (int64_t i = 0; i < count; i++) is_fixed &= data.dims[first + i] >= 0;
  const char *sizes = is_fixed ? oxr_emit_integers(self, (size_t)count, data.dims + first)
                               : oxr_emit_sizes(self, oxr_input_at(self, 0), first, first + count);
  if (!indices.rank)
    sizes = oxr_set_axes(self, OXR_EMIT(self, "Squeeze", sizes), 1, (int64_t[]){0});
  const char *positive = wrap(self, oxr_input_at(self, 1), indices.dtype, sizes);
  return oxr_set_input(self, oxr_emit_again(self), 1, positive);
}

const char *oxr_one_hot_by_comparing(oxr_rewriter *self) {
  const oxr_fact indices = oxr_input_fact(self, 0), depth = oxr_input_fact(self, 1);
  int64_t axis = oxr_from_front(oxr_int_attribute(self->node, "axis", -1), indices.rank + 1);
  double size = depth.value && depth.value->count == 1 ? trunc(oxr_tensor_at(depth.value, 0)) : 0;
  if (axis < 0 || !(size >= 1 && size <= DEEPEST_ONE_HOT)) return NULL;
  int64_t *places = oxr_rewriter_room(self, (size_t)size, sizeof *places);
  if (!places) return NULL;
  for (int64_t i = 0; i < (int64_t)size; i++) places[i] = i;
  const char *x = oxr_input_at(self, 0), *values = oxr_input_at(self, 2);
  if (indices.dtype != OXR_INT64) x = oxr_emit_cast(self, x, OXR_INT64);
  if (self->opset >= NEGATIVE_HOT_INDICES)
    x = wrap(self, x, OXR_INT64, oxr_emit_number(self, OXR_INT64, size));
  x = oxr_set_axes(self, OXR_EMIT(self, "Unsqueeze", x), 1, &axis);
  const char *row = oxr_emit_along(self, oxr_emit_integers(self, (size_t)size, places), axis,
                                   (size_t)indices.rank + 1);
  return OXR_EMIT(self, "Gather", values,
                  oxr_emit_cast(self, OXR_EMIT(self, "Equal", x, row), OXR_INT64));
}

const char *oxr_compress_by_gathering(oxr_rewriter *self) {
  const char *flat = OXR_INTEGERS(self, -1), *x = oxr_input_at(self, 0),
             *places =
                 OXR_EMIT(self, "Reshape", OXR_EMIT(self, "NonZero", oxr_input_at(self, 1)), flat);
  if (!oxr_find_attribute(&self->node->attributes, "axis")) x = OXR_EMIT(self, "Reshape", x, flat);
  return oxr_set_int(self, OXR_EMIT(self, "Gather", x, places), "axis",
                     oxr_int_attribute(self->node, "axis", 0));
}
