/* The same operator on data in the layout that engines know best. */
#include "rewrite/forms.h"

enum { LENGTHS = 4, INITIAL_H, INITIAL_C };

const char *oxr_count_axis_from_front(oxr_rewriter *self) {
  int64_t given = oxr_int_attribute(self->node, "axis", 0),
          axis = oxr_from_front(given, oxr_input_fact(self, 0).rank);
  return given < 0 && axis >= 0 ? oxr_set_int(self, oxr_emit_again(self), "axis", axis) : NULL;
}

const char *oxr_work_on_last_axis(oxr_rewriter *self) {
  int rank = oxr_input_fact(self, 0).rank;
  bool flattens = self->opset < OXR_SOFTMAX_OF_ONE_AXIS;
  int64_t axis = oxr_from_front(oxr_int_attribute(self->node, "axis", flattens ? 1 : -1), rank);
  const char *x = oxr_input_at(self, 0);
  if (axis < 0 || axis == rank - 1) return NULL;
  const char *moved = flattens ? oxr_set_int(self, OXR_EMIT(self, "Flatten", x), "axis", axis)
                               : oxr_emit_swap(self, x, (size_t)rank, axis, rank - 1),
             *y = oxr_set_input(self, oxr_emit_again(self), 0, moved);
  y = oxr_set_int(self, y, "axis", flattens ? 1 : rank - 1);
  return flattens ? OXR_EMIT(self, "Reshape", y, OXR_EMIT(self, "Shape", x))
                  : oxr_emit_swap(self, y, (size_t)rank, axis, rank - 1);
}

/* Puts the scales or the sizes in another order. */
static const char *reorder(oxr_rewriter *self, size_t position, size_t rank, const int64_t *order) {
  const oxr_tensor *known = oxr_input_fact(self, position).value;
  double numbers[OXR_MAX_RANK];
  if (!known)
    return OXR_EMIT(self, "Gather", oxr_input_at(self, position),
                    oxr_emit_integers(self, rank, order));
  if (known->count != rank) return NULL;
  for (size_t i = 0; i < rank; i++) numbers[i] = oxr_tensor_at(known, (size_t)order[i]);
  return oxr_emit_tensor(self, oxr_tensor_from(self, known->dtype, oxr_shape_of(known), numbers));
}

const char *oxr_resize_last_axes(oxr_rewriter *self) {
  const oxr_fact x = oxr_input_fact(self, 0), y = oxr_output_fact(self, 0);
  int64_t order[OXR_MAX_RANK], back[OXR_MAX_RANK];
  size_t rank = 0, sizing = self->opset < OXR_RESIZE_WITH_ROI ? 1 : *oxr_input_at(self, 3) ? 3 : 2;
  if (!x.seen || !y.seen || x.rank != y.rank ||
      oxr_find_attribute(&self->node->attributes, "axes") ||
      oxr_attribute_is(self->node, "coordinate_transformation_mode", "tf_crop_and_resize"))
    return NULL;
  for (int is_resized = 0; is_resized < 2; is_resized++)
    for (int axis = 0; axis < x.rank; axis++)
      if ((x.seen[axis] != y.seen[axis]) == is_resized) {
        back[axis] = (int64_t)rank;
        order[rank++] = axis;
      }
  const char *moved = oxr_emit_transpose(self, oxr_input_at(self, 0), rank, order);
  if (moved == oxr_input_at(self, 0)) return NULL;
  const char *term = oxr_set_input(self, oxr_emit_again(self), 0, moved);
  term = oxr_set_input(self, term, sizing, reorder(self, sizing, rank, order));
  return oxr_emit_transpose(self, term, rank, back);
}

const char *oxr_put_time_first(oxr_rewriter *self) {
  static const size_t BATCH_FIRST[] = {0, INITIAL_H, INITIAL_C};
  if (!oxr_int_attribute(self->node, "layout", 0)) return NULL;
  const char *y = oxr_set_attribute(self, oxr_emit_again(self), (oxr_attribute){.name = "layout"});
  for (size_t i = 0; i < OXR_COUNT(BATCH_FIRST); i++) {
    const char *input = oxr_input_at(self, BATCH_FIRST[i]);
    if (*input) y = oxr_set_input(self, y, BATCH_FIRST[i], oxr_emit_swap(self, input, 3, 0, 1));
    if (i) self->results[i] = oxr_emit_swap(self, self->results[i], 3, 0, 1);
  }
  return oxr_emit_transpose(self, y, 4, (int64_t[]){2, 0, 1, 3});
}

const char *oxr_run_forward(oxr_rewriter *self) {
  if (!oxr_attribute_is(self->node, "direction", "reverse") || *oxr_input_at(self, LENGTHS))
    return NULL;
  int64_t time = oxr_int_attribute(self->node, "layout", 0);
  const char *x = oxr_emit_slice(self, oxr_input_at(self, 0), time, -1, -INT32_MAX, -1),
             *y = oxr_set_input(self, oxr_emit_again(self), 0, x);
  y = oxr_set_attribute(self, y, (oxr_attribute){.name = "direction"});
  return oxr_emit_slice(self, y, time, -1, -INT32_MAX, -1);
}
