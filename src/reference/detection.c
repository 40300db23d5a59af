/* Pooling over regions of interest. */
#include "reference/elementwise.h"
#include "reference/families.h"
#include "reference/sampling.h"

/* A region is sampled about once a pixel; far more samples than this mean wild coordinates. */
enum { MOST_SAMPLES = 1 << 13 };

/* One axis of a region, cut into bins. */
typedef struct bins {
  double start, step;
  int64_t samples, size;
} bins;

static oxr_taps bin_taps(const bins *axis, int64_t bin, int64_t sample) {
  double position =
      axis->start + axis->step * ((double)bin + ((double)sample + 0.5) / (double)axis->samples);
  if (position < -1 || position > (double)axis->size) return (oxr_taps){0};
  return oxr_linear_taps(fmax(fmin(position, (double)(axis->size - 1)), 0));
}

/* The maximum is over the weighted corners, not their sums, as ONNX's own tests have it. */
static double largest_corner(const double *image, const int64_t *sizes, const oxr_taps taps[2]) {
  double largest = taps[0].count && taps[1].count ? -INFINITY : 0;
  OXR_FOR (i, taps[0].count)
    OXR_FOR (k, taps[1].count) {
      const oxr_taps corner[] = {{1, {taps[0].at[i]}, {taps[0].weights[i]}},
                                 {1, {taps[1].at[k]}, {taps[1].weights[k]}}};
      largest = oxr_larger(largest, oxr_sample(image, 2, sizes, corner));
    }
  return largest;
}

static double pool_bin(const double *image, const int64_t *sizes, const bins axes[2], int64_t row,
                       int64_t column, bool maximum) {
  int64_t count = axes[0].samples * axes[1].samples;
  double result = maximum && count ? -INFINITY : 0;
  OXR_FOR (i, count) {
    const oxr_taps taps[] = {bin_taps(&axes[0], row, i / axes[1].samples),
                             bin_taps(&axes[1], column, i % axes[1].samples)};
    result = maximum ? oxr_larger(result, largest_corner(image, sizes, taps))
                     : result + oxr_sample(image, 2, sizes, taps) / (double)count;
  }
  return result;
}

static void roi_align(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 4, 4),
                  *regions = oxr_shaped(call, call->inputs[1], OXR_DIMS(-1, 4));
  int64_t height = oxr_count(call, "output_height", 1), width = oxr_count(call, "output_width", 1),
          samples = oxr_int(call, "sampling_ratio", 0), channels = x->dims[1];
  const int64_t *batches = oxr_index_vector(call, 2, regions->dims[0]);
  const double *images = oxr_reals(call, x), *corners = oxr_reals(call, regions);
  bool maximum = oxr_choice(call, "mode", "avg max"),
       centred = call->opset >= 16 && !oxr_choice(call, "coordinate_transformation_mode",
                                                  "half_pixel output_half_pixel");
  double scale = oxr_float(call, "spatial_scale", 1);
  oxr_array *y = oxr_new_reals(call, x->dtype, OXR_DIMS(regions->dims[0], channels, height, width));
  double *next = y->reals;
  OXR_FOR (region, regions->dims[0]) {
    bins axes[2];
    OXR_FOR (i, 2) {
      const double *ends = corners + region * 4 + 1 - i;
      double length = ends[2] * scale - ends[0] * scale,
             step = (centred ? length : fmax(length, 1)) / (double)y->dims[2 + i];
      int64_t needed = oxr_truncate(ceil(oxr_rounded(call, x->dtype, step)));
      axes[i] = (bins){ends[0] * scale - 0.5 * centred, step,
                       samples > 0 ? samples : OXR_MAX(needed, 0), x->dims[2 + i]};
      OXR_REQUIRE(call, axes[i].samples <= MOST_SAMPLES,
                  "region %" PRId64 " needs %" PRId64 " samples a bin", region, axes[i].samples);
    }
    int64_t first = oxr_index(call, batches[region], x->dims[0]) * channels;
    OXR_FOR (channel, channels)
      OXR_FOR (i, height * width)
        *next++ = pool_bin(images + (first + channel) * oxr_stride(x, 1), x->dims + 2, axes,
                           i / width, i % width, maximum);
  }
  oxr_give(call, 0, y);
}

/* Finds the pixels of one of `count` bins between two coordinates. */
static void bin_range(const double *ends, double scale, int64_t bin, int64_t count, int64_t size,
                      int64_t range[2]) {
  double start = round(ends[0] * scale), length = fmax(round(ends[2] * scale) - start + 1, 1);
  range[0] = oxr_truncate(start + floor((double)bin * length / (double)count));
  range[1] = oxr_truncate(start + ceil((double)(bin + 1) * length / (double)count));
  OXR_FOR (i, 2) range[i] = oxr_clamp(range[i], 0, size);
}

static void max_roi_pool(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 4, 4),
                  *regions = oxr_shaped(call, call->inputs[1], OXR_DIMS(-1, 5));
  oxr_list pooled = oxr_list_of(call, -1, "pooled_shape");
  OXR_REQUIRE(call, pooled.count == 2, "pooled_shape must have two entries");
  int64_t channels = x->dims[1], height = pooled.at[0], width = pooled.at[1];
  oxr_array *y = oxr_new_reals(call, x->dtype, OXR_DIMS(regions->dims[0], channels, height, width));
  const double *images = oxr_reals(call, x), *all = oxr_reals(call, regions);
  double scale = oxr_float(call, "spatial_scale", 1);
  OXR_FOR (i, y->count) {
    int64_t plane = i / width / height, rows[2], columns[2];
    const double *region = all + plane / channels * 5;
    plane = oxr_index(call, oxr_truncate(*region), x->dims[0]) * channels + plane % channels;
    bin_range(region + 2, scale, i / width % height, height, x->dims[2], rows);
    bin_range(region + 1, scale, i % width, width, x->dims[3], columns);
    y->reals[i] = rows[0] < rows[1] && columns[0] < columns[1] ? -INFINITY : 0;
    for (int64_t row = rows[0]; row < rows[1]; row++)
      for (int64_t column = columns[0]; column < columns[1]; column++)
        y->reals[i] =
            oxr_larger(y->reals[i], images[(plane * x->dims[2] + row) * x->dims[3] + column]);
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_detection_rows[] = {
    {"MaxRoiPool", max_roi_pool, 2}, {"RoiAlign", roi_align, 3}, {0}};
