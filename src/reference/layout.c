#include "reference/layout.h"

void oxr_view_axis(oxr_view *view, int64_t size, int64_t stride) {
  int64_t last = view->rank - 1, reach, merged;
  /* Only a view that is empty, or too large to be read, can have more axes. */
  if (size == 1 || view->rank == OXR_MAX_RANK) return;
  if (last >= 0 && !__builtin_mul_overflow(size, stride, &reach) && reach == view->strides[last] &&
      !__builtin_mul_overflow(size, view->dims[last], &merged))
    size = merged;
  else
    last = view->rank++;
  view->dims[last] = size;
  view->strides[last] = stride;
}

static void copy_strided(uint8_t *target, const uint8_t *source, int64_t count, int64_t stride,
                         int64_t width) {
#define COPY(size)                                                                                 \
  OXR_FOR (i, count) memcpy(target + i * (size), source + i * stride * (size), size)
  if (stride == 1)
    memcpy(target, source, (size_t)(count * width));
  else if (width == 4)
    COPY(4);
  else if (width == 8)
    COPY(8);
  else
    COPY(width);
#undef COPY
}

void oxr_view_read(const oxr_view *view, int64_t first, int64_t count, void *elements) {
  int64_t width = view->array->width, last = view->rank - 1, offset = view->offset;
  int64_t position[OXR_MAX_RANK];
  uint8_t *target = elements;
  if (!count) return;
  if (last < 0) {
    memcpy(target, view->array->bytes + offset * width, (size_t)width);
    return;
  }
  for (int64_t axis = last; axis >= 0; first /= view->dims[axis--]) {
    position[axis] = first % view->dims[axis];
    offset += position[axis] * view->strides[axis];
  }
  while (count) {
    int64_t run = OXR_MIN(count, view->dims[last] - position[last]);
    copy_strided(target, view->array->bytes + offset * width, run, view->strides[last], width);
    target += run * width;
    count -= run;
    offset -= position[last] * view->strides[last];
    position[last] = 0;
    for (int64_t axis = last - 1; axis >= 0; position[axis--] = 0) {
      offset += view->strides[axis];
      if (++position[axis] < view->dims[axis]) break;
      offset -= view->dims[axis] * view->strides[axis];
    }
  }
}

typedef struct reading {
  const oxr_view *view;
  oxr_array *result;
} reading;

static void read_range(void *context, int64_t first, int64_t last) {
  const reading *self = context;
  oxr_view_read(self->view, first, last - first, self->result->bytes + first * self->result->width);
}

oxr_array *oxr_view_array(oxr_call *call, const oxr_view *view, int64_t rank, const int64_t *dims) {
  const oxr_array *array = view->array;
  if (view->rank == 1 && view->strides[0] == 1 && view->dims[0] == array->count && array->count)
    return oxr_reshaped(call, array, rank, dims);
  reading self = {view, oxr_blank_array(call, array->dtype, array->held, rank, dims)};
  oxr_share(call, self.result->count, 1, read_range, &self);
  return self.result;
}

void oxr_broadcast_with(oxr_call *call, oxr_dims *dims, int64_t rank, const int64_t *sizes) {
  int64_t more = rank - dims->rank;
  if (more > 0) {
    oxr_add_dims(call, dims, more, sizes);
    memmove(dims->at + more, dims->at, (size_t)(rank - more) * sizeof *sizes);
    OXR_FOR (i, more) dims->at[i] = 1;
  }
  OXR_FOR (i, rank) {
    int64_t *size = &dims->at[dims->rank - rank + i];
    OXR_REQUIRE(call, *size == sizes[i] || *size == 1 || sizes[i] == 1,
                "the sizes %" PRId64 " and %" PRId64 " at axis %" PRId64 " do not broadcast", *size,
                sizes[i], i - rank);
    if (*size == 1) *size = sizes[i];
  }
}

void oxr_view_stretched(oxr_call *call, oxr_view *view, const oxr_array *array, int64_t rank,
                        const int64_t *dims) {
  view->array = array;
  view->offset = view->rank = 0;
  OXR_REQUIRE(call, array->rank <= rank, "%s does not broadcast to rank %" PRId64,
              oxr_spelled(call, array), rank);
  OXR_FOR (i, rank) {
    int64_t axis = i - (rank - array->rank), size = axis < 0 ? 1 : array->dims[axis];
    OXR_REQUIRE(call, size == 1 || size == dims[i],
                "axis %" PRId64 " of %s does not broadcast to %" PRId64, axis,
                oxr_spelled(call, array), dims[i]);
    oxr_view_axis(view, dims[i], size == 1 ? 0 : oxr_stride(array, axis));
  }
}

oxr_array *oxr_stretched(oxr_call *call, const oxr_array *array, int64_t rank,
                         const int64_t *dims) {
  oxr_view view;
  oxr_view_stretched(call, &view, array, rank, dims);
  return oxr_view_array(call, &view, rank, dims);
}

oxr_array *oxr_permuted(oxr_call *call, const oxr_array *array, const int64_t *order) {
  oxr_view view = {array};
  int64_t dims[OXR_MAX_RANK];
  OXR_FOR (i, array->rank)
    oxr_view_axis(&view, dims[i] = array->dims[order[i]], oxr_stride(array, order[i]));
  return oxr_view_array(call, &view, array->rank, dims);
}

oxr_array *oxr_moved_axis(oxr_call *call, const oxr_array *array, int64_t from, int64_t to) {
  int64_t order[OXR_MAX_RANK] = {0}, next = 0;
  from = oxr_axis(call, from, array->rank);
  to = oxr_axis(call, to, array->rank);
  OXR_FOR (i, array->rank) {
    next += next == from;
    order[i] = i == to ? from : next++;
  }
  return oxr_permuted(call, array, order);
}

oxr_array *oxr_narrowed(oxr_call *call, const oxr_array *array, int64_t axis, int64_t first,
                        int64_t count) {
  axis = oxr_axis(call, axis, array->rank);
  OXR_REQUIRE(call, first >= 0 && count >= 0 && count <= array->dims[axis] - first,
              "axis %" PRId64 " of %s has no %" PRId64 " element%s from %" PRId64 " on", axis,
              oxr_spelled(call, array), count, oxr_plural((size_t)count), first);
  oxr_dims dims = oxr_dims_of(array);
  oxr_view view = {array, first * oxr_stride(array, axis)};
  dims.at[axis] = count;
  OXR_FOR (i, dims.rank) oxr_view_axis(&view, dims.at[i], oxr_stride(array, i));
  return oxr_view_array(call, &view, dims.rank, dims.at);
}

oxr_array *oxr_selected(oxr_call *call, const oxr_array *array, int64_t axis, int64_t index) {
  oxr_dims dims = {0};
  axis = oxr_axis(call, axis, array->rank);
  OXR_FOR (i, array->rank)
    if (i != axis) dims.at[dims.rank++] = array->dims[i];
  return oxr_reshaped(call, oxr_narrowed(call, array, axis, index, 1), dims.rank, dims.at);
}

oxr_array *oxr_unsqueezed(oxr_call *call, const oxr_array *array, int64_t axis) {
  oxr_dims dims = {0};
  axis = oxr_axis(call, axis, array->rank + 1);
  oxr_add_dims(call, &dims, axis, array->dims);
  oxr_add_dims(call, &dims, OXR_DIMS(1));
  oxr_add_dims(call, &dims, array->rank - axis, array->dims + axis);
  return oxr_reshaped(call, array, dims.rank, dims.at);
}

oxr_array *oxr_along(oxr_call *call, const oxr_array *vector, int64_t axis, int64_t rank) {
  int64_t dims[OXR_MAX_RANK];
  axis = oxr_axis(call, axis, rank);
  OXR_FOR (i, rank) dims[i] = i == axis ? vector->count : 1;
  return oxr_reshaped(call, vector, rank, dims);
}

oxr_array *oxr_picked(oxr_call *call, const oxr_array *array, int64_t axis, int64_t count,
                      const int64_t *positions, const oxr_array *filler) {
  const oxr_array *both[] = {array, filler};
  if (filler) oxr_hold_alike(call, 2, both);
  array = both[0];
  oxr_dims dims = oxr_dims_of(array);
  dims.at[axis] = count;
  oxr_array *result = oxr_blank_array(call, array->dtype, array->held, dims.rank, dims.at);
  int64_t run = oxr_stride(array, axis), width = array->width;
  OXR_FOR (outer, result->count ? oxr_span_of(dims.at, 0, axis) : 0)
    OXR_FOR (i, count) {
      int64_t to = (outer * count + i) * run;
      if (positions[i] >= 0)
        oxr_move(result, to, array, (outer * array->dims[axis] + positions[i]) * run, run);
      else if (filler)
        copy_strided(result->bytes + to * width, both[1]->bytes, run, 0, width);
      else
        memset(result->bytes + to * width, 0, (size_t)(run * width));
    }
  return result;
}

void oxr_hold_alike(oxr_call *call, int64_t count, const oxr_array **arrays) {
  bool alike = true;
  OXR_FOR (i, count) {
    OXR_REQUIRE(call, arrays[i] && arrays[i]->dtype, "operand %" PRId64 " is not a tensor", i);
    oxr_require_same_type(call, arrays[0], arrays[i]);
    alike &= arrays[i]->held == arrays[0]->held;
  }
  OXR_FOR (i, alike ? 0 : count)
    if (arrays[i]->held != oxr_wide(arrays[i]->dtype))
      arrays[i] = oxr_converted(call, arrays[i], arrays[i]->dtype, oxr_wide(arrays[i]->dtype));
}

oxr_array *oxr_joined(oxr_call *call, int64_t count, const oxr_array *const *arrays, int64_t axis,
                      bool stack) {
  OXR_REQUIRE(call, count > 0, "there is nothing to join");
  const oxr_array **parts = OXR_ROOM(call, const oxr_array *, count);
  OXR_FOR (i, count) parts[i] = arrays[i];
  oxr_hold_alike(call, count, parts);
  OXR_FOR (i, stack ? count : 0) parts[i] = oxr_unsqueezed(call, parts[i], axis);
  oxr_dims dims = oxr_dims_of(parts[0]);
  int64_t total = 0, to = 0;
  axis = oxr_axis(call, axis, dims.rank);
  dims.at[axis] = -1;
  OXR_FOR (i, count) total += oxr_shaped(call, parts[i], dims.rank, dims.at)->dims[axis];
  dims.at[axis] = total;
  oxr_array *result = oxr_blank_array(call, parts[0]->dtype, parts[0]->held, dims.rank, dims.at);
  int64_t inner = oxr_stride(result, axis);
  OXR_FOR (outer, result->count ? oxr_span_of(dims.at, 0, axis) : 0)
    OXR_FOR (i, count) {
      int64_t run = parts[i]->dims[axis] * inner;
      oxr_move(result, to, parts[i], outer * run, run);
      to += run;
    }
  return result;
}

oxr_rows oxr_rows_of(oxr_call *call, const oxr_array *array, uint64_t axes, oxr_dtype held) {
  oxr_rows rows = {.count = 1, .length = 1};
  int64_t order[OXR_MAX_RANK] = {0}, next = 0;
  OXR_FOR (chosen, 2)
    OXR_FOR (axis, array->rank) {
      if ((int64_t)(axes >> axis & 1) != chosen) continue;
      *(chosen ? &rows.length : &rows.count) *= array->dims[axis];
      rows.order[axis] = next;
      order[next++] = axis;
    }
  rows.array = oxr_converted(call, oxr_permuted(call, array, order), array->dtype, held);
  return rows;
}

oxr_array *oxr_rows_restored(oxr_call *call, const oxr_rows *rows, const oxr_array *array) {
  return oxr_permuted(call, array, rows->order);
}

typedef struct row_work {
  const oxr_rows *rows;
  void (*work)(void *, int64_t, double *, int64_t);
  void *context;
} row_work;

static void work_on_rows(void *context, int64_t first, int64_t last) {
  const row_work *self = context;
  int64_t length = self->rows->length;
  for (int64_t i = first; i < last; i++)
    self->work(self->context, i, self->rows->array->reals + i * length, length);
}

void oxr_each_row(oxr_call *call, const oxr_rows *rows, int64_t cost,
                  void (*work)(void *, int64_t, double *, int64_t), void *context) {
  oxr_share(call, rows->count, cost * rows->length, work_on_rows, &(row_work){rows, work, context});
}
