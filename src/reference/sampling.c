/* Sampling at positions that are data, and making such positions. */
#include "reference/sampling.h"

#include "reference/families.h"

/* Converts a position to a pixel, clamped to a value that is far outside any image yet safe to add
 * to. */
static int64_t pixel_of(double position) {
  return isnan(position) ? 0 : oxr_clamp(oxr_truncate(position), INT64_MIN / 4, INT64_MAX / 4);
}

oxr_taps oxr_linear_taps(double position) {
  int64_t below = pixel_of(floor(position));
  double fraction = position - floor(position);
  return (oxr_taps){2, {below, below + 1}, {1 - fraction, fraction}};
}

double oxr_cubic_weight(double distance, double a) {
  double d = fabs(distance);
  return d >= 2 ? 0 : d > 1 ? a * (d - 1) * (d - 2) * (d - 2) : ((a + 2) * d - a - 3) * d * d + 1;
}

double oxr_sample(const double *image, int64_t rank, const int64_t *sizes, const oxr_taps *taps) {
  if (!rank) return *image;
  int64_t stride = oxr_span_of(sizes, 1, rank);
  double sum = 0;
  OXR_FOR (i, taps->count)
    if (taps->at[i] >= 0 && taps->at[i] < *sizes && taps->weights[i] != 0)
      sum += taps->weights[i] *
             oxr_sample(image + taps->at[i] * stride, rank - 1, sizes + 1, taps + 1);
  return sum;
}

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };
static const double GRID_CUBIC_COEFFICIENT = -0.75;

typedef struct grid_rules {
  int mode, padding;
  bool aligned;
} grid_rules;

static double brought_inside(double position, int64_t size, grid_rules rules) {
  if (rules.padding == ZEROS || isnan(position)) return position;
  double low = rules.aligned ? 0 : -0.5, span = (double)(size - rules.aligned);
  if (rules.padding == REFLECTION && span > 0) {
    double within = fmod(fabs(position - low), 2 * span);
    position = low + (within > span ? 2 * span - within : within);
  }
  return fmax(fmin(position, (double)(size - 1)), 0);
}

static oxr_taps grid_taps(double coordinate, int64_t size, grid_rules rules) {
  double position = rules.aligned ? (coordinate + 1) / 2 * (double)(size - 1)
                                  : ((coordinate + 1) * (double)size - 1) / 2;
  if (rules.mode == LINEAR) return oxr_linear_taps(brought_inside(position, size, rules));
  if (rules.mode == NEAREST)
    return (oxr_taps){1, {pixel_of(rint(brought_inside(position, size, rules)))}, {1}};
  oxr_taps taps = {4};
  OXR_FOR (i, taps.count) {
    double pixel = floor(position) + (double)(i - 1);
    taps.at[i] = pixel_of(brought_inside(pixel, size, rules));
    taps.weights[i] = oxr_cubic_weight(position - pixel, GRID_CUBIC_COEFFICIENT);
  }
  return taps;
}

static void grid_sample(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 3, OXR_MAX_RANK);
  int64_t rank = x->rank - 2, channels = x->dims[1];
  oxr_dims dims = {x->rank, {x->dims[0]}};
  OXR_FOR (i, rank + 1) dims.at[i + 1] = i < rank ? -1 : rank;
  const oxr_array *grid = oxr_shaped(call, call->inputs[1], dims.rank, dims.at);
  dims = (oxr_dims){2, {x->dims[0], channels}};
  oxr_add_dims(call, &dims, rank, grid->dims + 1);
  oxr_array *y = oxr_new_reals(call, x->dtype, dims.rank, dims.at);
  /* Opset 20 renamed two of the modes. */
  grid_rules rules = {oxr_choice(call, "mode", "linear nearest cubic bilinear nearest bicubic") % 3,
                      oxr_choice(call, "padding_mode", "zeros border reflection"),
                      oxr_int(call, "align_corners", 0)};
  const double *images = oxr_reals(call, x), *coordinates = oxr_reals(call, grid);
  int64_t places = oxr_stride(y, 1), area = oxr_stride(x, 1);
  oxr_taps *taps = OXR_ROOM(call, oxr_taps, rank);
  OXR_FOR (point, y->count && area ? x->dims[0] * places : 0) {
    OXR_FOR (i, rank)
      taps[i] = grid_taps(coordinates[(point + 1) * rank - 1 - i], x->dims[2 + i], rules);
    OXR_FOR (channel, channels) {
      int64_t plane = point / places * channels + channel;
      y->reals[plane * places + point % places] =
          oxr_sample(images + plane * area, rank, x->dims + 2, taps);
    }
  }
  oxr_give(call, 0, y);
}

static void affine_grid(oxr_call *call) {
  oxr_list size = oxr_list_of(call, 1, NULL);
  int64_t rank = size.count - 2;
  OXR_REQUIRE(call, rank == 2 || rank == 3, "its size has %" PRId64 " entries, not 4 or 5",
              size.count);
  const oxr_array *theta = oxr_shaped(call, call->inputs[0], OXR_DIMS(size.at[0], rank, rank + 1));
  oxr_dims dims = {1, {theta->dims[0]}};
  oxr_add_dims(call, &dims, rank, size.at + 2);
  oxr_add_dims(call, &dims, 1, &rank);
  oxr_array *y = oxr_new_reals(call, theta->dtype, dims.rank, dims.at);
  const double *matrices = oxr_reals(call, theta);
  bool aligned = oxr_int(call, "align_corners", 0);
  OXR_FOR (i, y->count) {
    const double *row = matrices + (i / oxr_stride(y, 0) * rank + i % rank) * (rank + 1);
    int64_t rest = i / rank;
    y->reals[i] = row[rank];
    OXR_FOR (k, rank) {
      int64_t count = dims.at[rank - k];
      double steps = (double)OXR_MAX(count - aligned, 1);
      y->reals[i] += row[k] * ((double)(rest % count * 2 + !aligned) / steps - 1);
      rest /= count;
    }
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_sampling_rows[] = {
    {"AffineGrid", affine_grid, 2}, {"GridSample", grid_sample, 2}, {0}};
