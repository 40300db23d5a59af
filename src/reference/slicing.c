/* Cutting, joining and padding along axes. */
#include "reference/families.h"
#include "reference/layout.h"

#include <stdlib.h>

static void concat(oxr_call *call) {
  OXR_REQUIRE(call, call->opset < 4 || oxr_attribute_of(call, "axis"), "its axis is missing");
  oxr_give(call, 0,
           oxr_joined(call, call->input_count, call->inputs, oxr_int(call, "axis", 1), false));
}

static void split(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", 0), x->rank), size = x->dims[axis],
          parts = call->output_count, first = 0;
  oxr_list sizes = oxr_list_of(call, 1, "split");
  int64_t asked = sizes.count ? sizes.count : oxr_int(call, "num_outputs", parts);
  OXR_REQUIRE(call, asked == parts && parts, "it has %" PRId64 " outputs for %" PRId64 " parts",
              parts, asked);
  int64_t even = sizes.count || call->opset >= 18 ? oxr_ceil_divide(size, parts)
                                                  : oxr_divided(call, size, parts);
  OXR_FOR (i, parts) {
    int64_t count = sizes.count ? sizes.at[i] : OXR_MIN(even, size - first);
    oxr_give(call, i, oxr_narrowed(call, x, axis, first, count));
    first += count;
  }
  OXR_REQUIRE(call, first == size, "its parts add up to %" PRId64 ", not %" PRId64, first, size);
}

/* Returns the axes that `count` entries of another list stand for; the first ones by default. */
static const int64_t *listed_axes(oxr_call *call, oxr_list axes, int64_t count, int64_t rank) {
  OXR_REQUIRE(call, !axes.at || axes.count == count,
              "it has %" PRId64 " axes for %" PRId64 " entries", axes.count, count);
  int64_t *result = OXR_ROOM(call, int64_t, count);
  OXR_FOR (i, count) result[i] = oxr_axis(call, axes.at ? axes.at[i] : i, rank);
  OXR_REQUIRE(call, __builtin_popcountll(oxr_axes(call, (oxr_list){count, result}, rank)) == count,
              "an axis is repeated");
  return result;
}

static void slice(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list starts = oxr_list_of(call, 1, "starts"), ends = oxr_list_of(call, 2, "ends");
  OXR_REQUIRE(call, starts.at && ends.at && starts.count == ends.count,
              "its starts and ends must be given, and as many of each");
  const int64_t *axes = listed_axes(call, oxr_list_of(call, 3, "axes"), starts.count, x->rank),
                *steps = oxr_index_vector(call, 4, starts.count);
  oxr_dims dims = oxr_dims_of(x);
  oxr_view view = {x};
  int64_t strides[OXR_MAX_RANK];
  OXR_FOR (i, x->rank) strides[i] = oxr_stride(x, i);
  OXR_FOR (i, starts.count) {
    int64_t axis = axes[i], size = x->dims[axis], start = starts.at[i], end = ends.at[i],
            step = oxr_clamp(steps ? steps[i] : 1, -size - 1, size + 1), back = step < 0;
    OXR_REQUIRE(call, step, "a step is 0");
    start = oxr_clamp(start < 0 ? start + size : start, 0, size - back);
    end = oxr_clamp(end < 0 ? end + size : end, -back, size - back);
    dims.at[axis] = OXR_MAX(oxr_ceil_divide(back ? start - end : end - start, llabs(step)), 0);
    view.offset += start * strides[axis];
    strides[axis] *= step;
  }
  OXR_FOR (i, x->rank) oxr_view_axis(&view, dims.at[i], strides[i]);
  oxr_give(call, 0, oxr_view_array(call, &view, dims.rank, dims.at));
}

enum { CONSTANT, REFLECT, EDGE, WRAP };

static int64_t padded_source(int64_t position, int64_t size, int mode) {
  if (position >= 0 && position < size) return position;
  if (mode == CONSTANT) return -1;
  if (mode == EDGE || size == 1) return oxr_clamp(position, 0, size - 1);
  int64_t period = mode == WRAP ? size : 2 * (size - 1);
  position = (position % period + period) % period;
  return position < size ? position : period - position;
}

/* Pads one axis. A negative amount crops, and what is left is then padded. */
static const oxr_array *pad_axis(oxr_call *call, const oxr_array *x, int64_t axis, int64_t before,
                                 int64_t after, int mode, const oxr_array *filler) {
  if (!before && !after) return x;
  int64_t count = x->dims[axis] + oxr_size(call, "a pad", before, -INT32_MAX) +
                  oxr_size(call, "a pad", after, -INT32_MAX),
          cropped = OXR_MAX(-before, 0), left = x->dims[axis] - cropped + OXR_MIN(after, 0);
  OXR_REQUIRE(call, count >= 0, "its pads remove more than axis %" PRId64 " has", axis);
  OXR_REQUIRE(call, left > 0 || !count || mode == CONSTANT,
              "axis %" PRId64 " has nothing to repeat", axis);
  int64_t *sources = OXR_ROOM(call, int64_t, count);
  OXR_FOR (i, count) {
    int64_t source = padded_source(i - OXR_MAX(before, 0), left, mode);
    sources[i] = source < 0 ? -1 : source + cropped;
  }
  return oxr_picked(call, x, axis, count, sources, filler);
}

static void pad(oxr_call *call) {
  const oxr_array *x = call->inputs[0], *filler = oxr_optional(call, 2);
  oxr_list pads = oxr_list_of(call, 1, "pads"), listed = oxr_list_of(call, 3, NULL);
  int64_t count = listed.at ? listed.count : x->rank;
  OXR_REQUIRE(call, pads.count == 2 * count, "it has %" PRId64 " pads for %" PRId64 " axes",
              pads.count, count);
  const int64_t *axes = listed_axes(call, listed, count, x->rank);
  int mode = oxr_choice(call, "mode", "constant reflect edge wrap");
  if (filler && !filler->count) filler = NULL;
  if (filler) filler = oxr_reshaped(call, filler, 0, NULL);
  if (oxr_attribute_of(call, "value"))
    filler = oxr_scalar(call, x->dtype, oxr_float(call, "value", 0));
  OXR_FOR (i, count) x = pad_axis(call, x, axes[i], pads.at[i], pads.at[count + i], mode, filler);
  oxr_give(call, 0, x);
}

static void center_crop_pad(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list sizes = oxr_list_of(call, 1, NULL);
  const int64_t *axes = listed_axes(call, oxr_list_of(call, -1, "axes"), sizes.count, x->rank);
  OXR_FOR (i, sizes.count) {
    int64_t more = oxr_size(call, "a size", sizes.at[i], 0) - x->dims[axes[i]];
    x = pad_axis(call, x, axes[i], more / 2, more - more / 2, CONSTANT, NULL);
  }
  oxr_give(call, 0, x);
}

static void trilu(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  int64_t rows = x->dims[x->rank - 2], columns = x->dims[x->rank - 1],
          diagonal = oxr_clamp(oxr_integer_input(call, 1, 0), -rows, columns);
  bool upper = oxr_int(call, "upper", 1);
  oxr_array *y = oxr_converted(call, x, x->dtype, x->held);
  OXR_FOR (row, y->count ? y->count / columns : 0) {
    int64_t edge = oxr_clamp(row % rows + diagonal + !upper, 0, columns);
    memset(y->bytes + (row * columns + (upper ? 0 : edge)) * y->width, 0,
           (size_t)((upper ? edge : columns - edge) * y->width));
  }
  oxr_give(call, 0, y);
}

static void reverse_sequence(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  int64_t batch_axis = oxr_axis(call, oxr_int(call, "batch_axis", 1), 2),
          time_axis = oxr_axis(call, oxr_int(call, "time_axis", 0), 2);
  OXR_REQUIRE(call, batch_axis != time_axis, "batch_axis and time_axis are the same");
  const int64_t *lengths = oxr_index_vector(call, 1, x->dims[batch_axis]);
  oxr_array *y = oxr_converted(call, x, x->dtype, x->held);
  int64_t step = oxr_stride(x, time_axis);
  OXR_FOR (batch, x->dims[batch_axis]) {
    int64_t length = lengths[batch], start = batch * oxr_stride(x, batch_axis);
    OXR_REQUIRE(call, length >= 0 && length <= x->dims[time_axis],
                "a length is %" PRId64 ", but there are %" PRId64 " steps", length,
                x->dims[time_axis]);
    OXR_FOR (time, length)
      oxr_move(y, start + time * step, x, start + (length - 1 - time) * step, oxr_stride(x, 1));
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_slicing_rows[] = {{"CenterCropPad", center_crop_pad, 2},
                                         {"Concat", concat, 1},
                                         {"Pad", pad, 1},
                                         {"ReverseSequence", reverse_sequence, 2},
                                         {"Slice", slice, 1},
                                         {"Split", split, 1},
                                         {"Trilu", trilu, 1},
                                         {0}};
