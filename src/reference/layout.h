/* Moving elements of any type: strided views, broadcasting, picking, joining, and rows. */
#pragma once

#include "reference/call.h"

/* An array's elements in another order. Start one as `{array, offset}`, and add its axes. */
typedef struct oxr_view {
  const oxr_array *array;
  int64_t offset, rank, dims[OXR_MAX_RANK], strides[OXR_MAX_RANK];
} oxr_view;

void oxr_view_axis(oxr_view *view, int64_t size, int64_t stride);
/* Copies a range of the view's elements, as they are held. */
void oxr_view_read(const oxr_view *view, int64_t first, int64_t count, void *elements);
/* Makes an array of this shape from the view, which has as many elements. */
oxr_array *oxr_view_array(oxr_call *call, const oxr_view *view, int64_t rank, const int64_t *dims);

static inline int64_t oxr_stride(const oxr_array *array, int64_t axis) {
  return oxr_span_of(array->dims, axis + 1, array->rank);
}

/* Widens `dims` to what it and the other shape broadcast to. */
void oxr_broadcast_with(oxr_call *call, oxr_dims *dims, int64_t rank, const int64_t *sizes);
/* Both require that the array broadcasts to that shape. */
void oxr_view_stretched(oxr_call *call, oxr_view *view, const oxr_array *array, int64_t rank,
                        const int64_t *dims);
oxr_array *oxr_stretched(oxr_call *call, const oxr_array *array, int64_t rank, const int64_t *dims);

/* Transposes an array. `order` has each axis once. */
oxr_array *oxr_permuted(oxr_call *call, const oxr_array *array, const int64_t *order);
#define OXR_ORDER(...) ((const int64_t[OXR_MAX_RANK]){__VA_ARGS__})
oxr_array *oxr_moved_axis(oxr_call *call, const oxr_array *array, int64_t from, int64_t to);
/* Returns a range of one axis, which must lie inside it. */
oxr_array *oxr_narrowed(oxr_call *call, const oxr_array *array, int64_t axis, int64_t first,
                        int64_t count);
/* Returns the slice at `index`, without that axis. */
oxr_array *oxr_selected(oxr_call *call, const oxr_array *array, int64_t axis, int64_t index);
/* Inserts an axis of size 1. */
oxr_array *oxr_unsqueezed(oxr_call *call, const oxr_array *array, int64_t axis);
/* Returns a vector shaped to broadcast along `axis` of an array of that rank. */
oxr_array *oxr_along(oxr_call *call, const oxr_array *vector, int64_t axis, int64_t rank);

/* Returns the slices of `axis` at `count` valid positions. -1 stands for `filler`, or zero if that
 * is NULL. */
oxr_array *oxr_picked(oxr_call *call, const oxr_array *array, int64_t axis, int64_t count,
                      const int64_t *positions, const oxr_array *filler);
/* Concatenates arrays, checking their types and shapes. With `stack`, it joins them along a new
 * axis. */
oxr_array *oxr_joined(oxr_call *call, int64_t count, const oxr_array *const *arrays, int64_t axis,
                      bool stack);
/* Requires one type, and replaces arrays so that all are held alike. */
void oxr_hold_alike(oxr_call *call, int64_t count, const oxr_array **arrays);

static inline void oxr_move(oxr_array *target, int64_t to, const oxr_array *source, int64_t from,
                            int64_t count) {
  memcpy(target->bytes + to * source->width, source->bytes + from * source->width,
         (size_t)(count * source->width));
}

/* A wide copy of an array with some axes moved last and merged: what every reduction, scan and
 * normalization works on. */
typedef struct oxr_rows {
  oxr_array *array;
  int64_t count, length;
  int64_t order[OXR_MAX_RANK]; /* where each of the original axes is now */
} oxr_rows;

oxr_rows oxr_rows_of(oxr_call *call, const oxr_array *array, uint64_t axes, oxr_dtype held);
/* Moves the axes of `array`, which has the rank of the rows' own array, back to their places. */
oxr_array *oxr_rows_restored(oxr_call *call, const oxr_rows *rows, const oxr_array *array);
/* Calls `work` on each row of float64, on several threads if it pays. */
void oxr_each_row(oxr_call *call, const oxr_rows *rows, int64_t cost,
                  void (*work)(void *context, int64_t index, double *row, int64_t length),
                  void *context);
