#include "reference/window.h"

enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

static int padding_of(oxr_call *call) {
  return oxr_choice(call, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

static int64_t entry(oxr_call *call, const char *name, int64_t count, int64_t index,
                     int64_t usual) {
  oxr_list list = oxr_list_of(call, -1, name);
  OXR_REQUIRE(call, !list.count || list.count == count,
              "%s has %" PRId64 " entries, but must have %" PRId64, name, list.count, count);
  return list.count ? oxr_size(call, name, list.at[index], usual != 0) : usual;
}

void oxr_window_read(oxr_call *call, oxr_window *window, int64_t rank, const int64_t *kernel) {
  bool padded = padding_of(call) == EXPLICIT;
  window->rank = rank;
  OXR_REQUIRE(call, rank > 0 && rank <= OXR_MAX_RANK - 2, "it has %" PRId64 " spatial axes", rank);
  OXR_FOR (i, rank) {
    int64_t size = entry(call, "kernel_shape", rank, i, kernel ? kernel[i] : 0);
    OXR_REQUIRE(call, !kernel || size == kernel[i],
                "kernel_shape has %" PRId64 " where the weight has %" PRId64, size, kernel[i]);
    window->axes[i] =
        (oxr_window_axis){.kernel = oxr_size(call, "the kernel's size", size, 1),
                          .stride = entry(call, "strides", rank, i, 1),
                          .dilation = entry(call, "dilations", rank, i, 1),
                          .before = padded * entry(call, "pads", 2 * rank, i, 0),
                          .after = padded * entry(call, "pads", 2 * rank, rank + i, 0)};
  }
}

static int64_t reach_of(oxr_call *call, const oxr_window_axis *axis) {
  return oxr_size(call, "the dilated kernel's size", (axis->kernel - 1) * axis->dilation + 1, 1);
}

static void share_padding(oxr_window_axis *axis, int64_t total, int padding) {
  int64_t half = total / 2 - (total % 2 < 0);
  axis->before = padding == SAME_UPPER ? half : total - half;
  axis->after = total - axis->before;
}

void oxr_window_slide(oxr_call *call, oxr_window *window, const int64_t *sizes) {
  int padding = padding_of(call);
  bool ceiling = oxr_int(call, "ceil_mode", 0) && padding == EXPLICIT;
  OXR_FOR (i, window->rank) {
    oxr_window_axis *axis = &window->axes[i];
    int64_t reach = reach_of(call, axis), stride = axis->stride;
    axis->size = oxr_size(call, "the image's size", sizes[i], 0);
    if (padding >= SAME_UPPER) {
      axis->places = oxr_ceil_divide(axis->size, stride);
      share_padding(axis, OXR_MAX((axis->places - 1) * stride + reach - axis->size, 0), padding);
      continue;
    }
    int64_t room = axis->size + axis->before + axis->after - reach + (ceiling ? stride - 1 : 0);
    OXR_REQUIRE(call, room >= -stride,
                "a window of %" PRId64 " does not fit a padded image of %" PRId64, reach,
                axis->size + axis->before + axis->after);
    axis->places = (room + stride) / stride;
    if (ceiling && (axis->places - 1) * stride >= axis->size + axis->before) axis->places--;
  }
}

void oxr_window_spread(oxr_call *call, oxr_window *window, const int64_t *places, oxr_list wanted) {
  int padding = padding_of(call);
  int64_t rank = window->rank;
  OXR_REQUIRE(call, !wanted.count || wanted.count == rank || wanted.count == rank + 2,
              "output_shape has %" PRId64 " entries for %" PRId64 " spatial axes", wanted.count,
              rank);
  OXR_FOR (i, rank) {
    oxr_window_axis *axis = &window->axes[i];
    axis->places = oxr_size(call, "the input's size", places[i], 0);
    int64_t full = axis->stride * (axis->places - 1) + entry(call, "output_padding", rank, i, 0) +
                   reach_of(call, axis);
    axis->size = wanted.count            ? wanted.at[wanted.count - rank + i]
                 : padding >= SAME_UPPER ? axis->places * axis->stride
                                         : full - axis->before - axis->after;
    oxr_size(call, "the result's size", axis->size, 0);
    /* A result larger than the windows cover grows at its end, as output_padding does. */
    if (wanted.count || padding >= SAME_UPPER)
      share_padding(axis, OXR_MAX(full - axis->size, 0), padding);
  }
}

oxr_dims oxr_window_dims(oxr_call *call, const oxr_window *window, int64_t batch, int64_t channels,
                         bool of_image) {
  oxr_dims dims = {2, {batch, channels}};
  OXR_FOR (i, window->rank)
    oxr_add_dims(call, &dims, 1, of_image ? &window->axes[i].size : &window->axes[i].places);
  return dims;
}

/* Writes where one tap reads at each place of the axes from `axis` on, and returns the end. */
static int64_t *trace(const oxr_window *window, const int64_t *tap, int64_t axis, int64_t offset,
                      int64_t *sources) {
  const oxr_window_axis *own = &window->axes[axis];
  OXR_FOR (place, own->places) {
    int64_t at = place * own->stride + tap[axis] * own->dilation - own->before,
            inner = offset < 0 || at < 0 || at >= own->size ? -1 : offset * own->size + at;
    if (axis + 1 < window->rank)
      sources = trace(window, tap, axis + 1, inner, sources);
    else
      *sources++ = inner;
  }
  return sources;
}

void oxr_window_trace(oxr_call *call, oxr_window *window) {
  window->taps = window->places = window->area = 1;
  OXR_FOR (i, window->rank) {
    window->taps = oxr_times(call, window->taps, window->axes[i].kernel);
    window->places = oxr_times(call, window->places, window->axes[i].places);
    window->area = oxr_times(call, window->area, window->axes[i].size);
  }
  int64_t *next = window->sources =
      oxr_blank_array(call, OXR_INT64, OXR_INT64, OXR_DIMS(window->taps, window->places))->integers;
  int64_t tap[OXR_MAX_RANK] = {0};
  OXR_FOR (i, window->places ? window->taps : 0) {
    next = trace(window, tap, 0, 0, next);
    for (int64_t axis = window->rank - 1; axis >= 0 && ++tap[axis] == window->axes[axis].kernel;)
      tap[axis--] = 0;
  }
}
