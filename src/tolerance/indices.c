#include "tolerance/indices.h"

#include "base/text.h"

bool oxr_scatter_combines(const oxr_node *node) {
  const oxr_attribute *reduction = oxr_find_attribute(&node->attributes, "reduction");
  return reduction && reduction->s.size &&
         !oxr_bytes_contain(reduction->s.data, reduction->s.size, "none");
}

/* Returns an index along an axis of `size`, counted from the start and kept inside. */
static size_t index_at(const oxr_tensor *indices, size_t position, int64_t size) {
  double index = oxr_tensor_at(indices, position);
  if (index < 0) index += (double)size;
  return index >= 0 && index < (double)size ? (size_t)index : 0;
}

static size_t place_of_tuple(const oxr_tensor *data, const oxr_tensor *indices, size_t length,
                             size_t tuple) {
  size_t place = 0;
  for (size_t axis = 0; axis < length; axis++)
    place = place * (size_t)data->dims[axis] +
            index_at(indices, tuple * length + axis, data->dims[axis]);
  return place;
}

static size_t place_of_element(const oxr_tensor *data, const oxr_tensor *indices, size_t along,
                               size_t element) {
  size_t place = 0, stride = 1, rest = element;
  for (size_t axis = data->rank; axis-- > 0; stride *= (size_t)data->dims[axis]) {
    size_t own = rest % (size_t)indices->dims[axis];
    rest /= (size_t)indices->dims[axis];
    place += stride * (axis == along ? index_at(indices, element, data->dims[axis])
                                     : own % (size_t)data->dims[axis]);
  }
  return place;
}

oxr_status oxr_count_repeated_indices(oxr_arena *arena, const oxr_segment *segment,
                                      const oxr_step *step, size_t *repeats) {
  const oxr_tensor *data = oxr_segment_input(segment, oxr_operand(step, 0)),
                   *indices = oxr_segment_input(segment, oxr_operand(step, 1));
  *repeats = 0;
  if (!data || !indices || !data->count || !indices->count || !indices->rank ||
      !oxr_is_integer(indices->dtype))
    return OXR_OK;
  bool by_tuples = oxr_node_is(step->node, "ScatterND");
  size_t length = by_tuples ? (size_t)indices->dims[indices->rank - 1] : 1;
  if (by_tuples ? length > data->rank : indices->rank != data->rank) return OXR_OK;
  int64_t axis = oxr_int_attribute(step->node, "axis", 0);
  if (axis < 0) axis += (int64_t)data->rank;
  uint8_t *seen;
  OXR_NEW(arena, seen, data->count / 8 + 1);
  for (size_t i = 0; i < indices->count / length; i++) {
    size_t place = by_tuples ? place_of_tuple(data, indices, length, i)
                             : place_of_element(data, indices, (size_t)axis, i);
    *repeats += seen[place / 8] >> place % 8 & 1;
    seen[place / 8] |= (uint8_t)(1 << place % 8);
  }
  return OXR_OK;
}
