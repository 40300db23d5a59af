#include "graph/shape_rules.h"

const oxr_knowledge *oxr_known_input(const oxr_operation *operation, size_t position) {
  static const oxr_knowledge NOTHING = {0};
  return oxr_has_input(operation, position) ? &operation->known[operation->inputs[position]]
                                            : &NOTHING;
}

oxr_lengths oxr_list_argument(const oxr_operation *operation, const char *attribute,
                              size_t position) {
  const oxr_attribute *given = oxr_find_attribute(&operation->node->attributes, attribute);
  if (!given && oxr_has_input(operation, position))
    return oxr_known_input(operation, position)->values;
  oxr_lengths list = oxr_open_lengths(0);
  for (size_t i = 0; given && i < given->ints.count; i++)
    oxr_push_length(&list, oxr_number(OXR_MAX(given->ints.items[i], OXR_OPEN + 1)));
  return list;
}

bool oxr_same_length(oxr_length a, oxr_length b) {
  return oxr_is_number(a) ? a.size == b.size : a.symbol && oxr_equal(a.symbol, b.symbol);
}

oxr_length oxr_add_lengths(oxr_length a, oxr_length b) {
  int64_t sum;
  if (!a.size || !b.size) return a.size ? a : b;
  bool fits = oxr_is_number(a) && oxr_is_number(b) && !__builtin_add_overflow(a.size, b.size, &sum);
  return oxr_number(fits ? sum : OXR_OPEN);
}

oxr_length oxr_multiply_lengths(oxr_length a, oxr_length b) {
  int64_t product;
  if (a.size == 1 || b.size == 1) return a.size == 1 ? b : a;
  bool fits =
      oxr_is_number(a) && oxr_is_number(b) && !__builtin_mul_overflow(a.size, b.size, &product);
  return oxr_number(fits ? product : OXR_OPEN);
}

oxr_lengths oxr_open_lengths(int64_t count) {
  oxr_lengths lengths = {.known = count >= 0 && count <= OXR_MOST_LENGTHS};
  while (lengths.known && lengths.count < count) lengths.at[lengths.count++].size = OXR_OPEN;
  return lengths;
}

void oxr_push_length(oxr_lengths *lengths, oxr_length length) {
  if (lengths->known && lengths->count < OXR_MOST_LENGTHS)
    lengths->at[lengths->count++] = length;
  else
    *lengths = (oxr_lengths){0};
}

void oxr_push_lengths(oxr_lengths *lengths, const oxr_lengths *source, int first, int end) {
  if (!source->known) *lengths = (oxr_lengths){0};
  for (int i = first; i < end && i < source->count; i++) oxr_push_length(lengths, source->at[i]);
}

int oxr_axis_of(const oxr_lengths *shape, int64_t axis) {
  if (axis < -shape->count || axis >= shape->count) return -1;
  return (int)(axis < 0 ? axis + shape->count : axis);
}

bool oxr_mark_axes(const oxr_lengths *axes, int rank, bool marked[OXR_MOST_LENGTHS]) {
  oxr_lengths shape = oxr_open_lengths(rank);
  for (int i = 0; i < axes->count; i++) {
    int axis = oxr_axis_of(&shape, axes->at[i].size);
    if (axis < 0) return false;
    marked[axis] = true;
  }
  return axes->known && shape.known;
}
