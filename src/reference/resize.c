/* Resize and Upsample, one axis after another. */
#include "reference/families.h"
#include "reference/sampling.h"

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, CROP, SHIFTED };
enum { PREFER_FLOOR, PREFER_CEILING, FLOOR, CEILING };

typedef struct rules {
  int mode, mapping, rounding;
  bool antialias, excludes_outside;
  double coefficient, extrapolation;
} rules;

typedef struct resized_axis {
  int64_t axis, from, to;
  /* The scale, as a fraction: a position that is exactly between two pixels must stay so. */
  double above, below;
  double start, end; /* of the region of interest */
} resized_axis;

static double position_of(const resized_axis *axis, int mapping, int64_t index) {
  double x = (double)index, last = (double)(axis->from - 1), steps = (double)(axis->to - 1),
         centre = (x + 0.5) * axis->below / axis->above;
  switch (mapping) {
  case HALF_PIXEL: return centre - 0.5;
  case SYMMETRIC:
    return ((double)axis->from - (double)axis->to * axis->below / axis->above) / 2 + centre - 0.5;
  case PYTORCH: return steps > 0 ? centre - 0.5 : 0;
  case CORNERS: return steps > 0 ? x * last / steps : 0;
  case ASYMMETRIC: return x * axis->below / axis->above;
  case SHIFTED: return centre;
  default:
    return steps > 0 ? axis->start * last + x * (axis->end - axis->start) * last / steps
                     : (axis->start + axis->end) * last / 2;
  }
}

static bool is_outside(const resized_axis *axis, const rules *how, double position) {
  return how->mapping == CROP && !(position >= 0 && position <= (double)(axis->from - 1));
}

static const oxr_array *pick_nearest(oxr_call *call, const oxr_array *x, const resized_axis *axis,
                                     const rules *how) {
  int64_t *sources = OXR_ROOM(call, int64_t, axis->to);
  /* Before opset 11 the rounding is not defined; this is what runtimes do. */
  int rounding = call->opset >= 11 ? how->rounding : axis->above < axis->below ? CEILING : FLOOR;
  int exponent;
  bool is_exact = how->mapping != CORNERS && how->mapping != CROP &&
                  frexp(axis->above / axis->below, &exponent) == 0.5;
  double tilt = is_exact ? 0 : call->tilt * 0x1p-21 * (double)axis->from;
  bool settles_ties = rounding <= PREFER_CEILING && how->mapping != CROP;
  OXR_FOR (i, axis->to) {
    double exact = position_of(axis, how->mapping, i);
    /* Scales are float32, and a position means nothing beyond that precision. But an exact tie is
     * not open, since these two modes exist to decide it. */
    double position = (float)exact + (settles_ties && exact - floor(exact) == 0.5 ? 0 : tilt),
           pixel = rounding == PREFER_FLOOR     ? ceil(position - 0.5)
                   : rounding == PREFER_CEILING ? floor(position + 0.5)
                   : rounding == FLOOR          ? floor(position)
                                                : ceil(position);
    sources[i] =
        is_outside(axis, how, position) ? -1 : oxr_clamp(oxr_truncate(pixel), 0, axis->from - 1);
  }
  return oxr_picked(call, x, axis->axis, axis->to, sources,
                    oxr_is_real(x->dtype) ? oxr_scalar(call, x->dtype, how->extrapolation) : NULL);
}

/* Weights for `count` pixels from the one that is returned. */
static int64_t weigh_pixels(const resized_axis *axis, const rules *how, double position,
                            double stretch, int64_t count, double *weights) {
  int64_t first = oxr_truncate(floor(position)) - count / 2 + 1;
  double total = 0;
  OXR_FOR (i, count) {
    double distance = ((double)(first + i) - position) / stretch;
    weights[i] = how->excludes_outside && (first + i < 0 || first + i >= axis->from) ? 0
                 : how->mode == CUBIC ? oxr_cubic_weight(distance, how->coefficient)
                                      : fmax(1 - fabs(distance), 0);
    total += weights[i];
  }
  OXR_FOR (i, count) weights[i] /= total;
  return first;
}

static const oxr_array *interpolate(oxr_call *call, const oxr_array *x, const resized_axis *axis,
                                    const rules *how) {
  oxr_dims dims = oxr_dims_of(x);
  dims.at[axis->axis] = axis->to;
  oxr_array *y = oxr_new_reals(call, x->dtype, dims.rank, dims.at);
  const double *numbers = oxr_reals(call, x);
  double stretch = how->antialias && y->count ? fmax(axis->below / axis->above, 1) : 1;
  int64_t count = 2 * oxr_size(call, "the filter's size",
                               oxr_truncate(ceil(stretch * (how->mode == CUBIC ? 2 : 1))), 1),
          inner = oxr_stride(x, axis->axis), outer = oxr_span_of(dims.at, 0, axis->axis);
  double *weights = OXR_ROOM(call, double, count);
  OXR_FOR (index, y->count ? axis->to : 0) {
    double position = position_of(axis, how->mapping, index);
    bool outside = is_outside(axis, how, (float)position);
    int64_t first = outside ? 0 : weigh_pixels(axis, how, position, stretch, count, weights);
    OXR_FOR (row, outer) {
      double *target = y->reals + (row * axis->to + index) * inner;
      OXR_FOR (i, outside ? inner : 0) target[i] = how->extrapolation;
      OXR_FOR (tap, outside ? 0 : count) {
        const double *source =
            numbers + (row * axis->from + oxr_clamp(first + tap, 0, axis->from - 1)) * inner;
        OXR_FOR (i, weights[tap] != 0 ? inner : 0) target[i] += weights[tap] * source[i];
      }
    }
  }
  return y;
}

static void keep_aspect_ratio(oxr_call *call, resized_axis *axes, int64_t count) {
  enum { STRETCH, NOT_LARGER };
  int policy = oxr_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  if (policy == STRETCH || !count) return;
  resized_axis chosen = axes[0];
  OXR_FOR (i, count)
    if ((axes[i].above / axes[i].below < chosen.above / chosen.below) == (policy == NOT_LARGER))
      chosen = axes[i];
  OXR_FOR (i, count) {
    axes[i].above = chosen.above;
    axes[i].below = chosen.below;
    axes[i].to = oxr_truncate(floor((double)axes[i].from * chosen.above / chosen.below + 0.5));
  }
}

static const oxr_array *unless_empty(const oxr_array *array) {
  return array && array->count ? array : NULL;
}

static resized_axis *read_axes(oxr_call *call, const rules *how, int64_t *count) {
  const oxr_array *x = call->inputs[0], *sizes = unless_empty(oxr_optional(call, 3)),
                  *scales = call->opset < 9 ? oxr_array_attribute(call, "scales")
                                            : oxr_optional(call, call->opset < 11 ? 1 : 2);
  scales = unless_empty(scales);
  OXR_REQUIRE(call, !scales != !sizes, "it needs either scales or sizes");
  oxr_list listed = oxr_list_of(call, -1, "axes");
  *count = listed.count ? listed.count : x->rank;
  OXR_REQUIRE(call, __builtin_popcountll(oxr_axes(call, listed, x->rank)) == listed.count,
              "an axis is repeated");
  const double *given = oxr_reals(call, oxr_shaped(call, scales ? scales : sizes, 1, count)),
               *region = how->mapping == CROP && unless_empty(oxr_optional(call, 1))
                             ? oxr_real_vector(call, 1, 2 * *count)
                             : NULL;
  resized_axis *axes = OXR_ROOM(call, resized_axis, *count);
  OXR_FOR (i, *count) {
    int64_t axis = listed.count ? oxr_axis(call, listed.at[i], x->rank) : i, from = x->dims[axis];
    OXR_REQUIRE(call, sizes || (given[i] > 0 && isfinite(given[i])), "a scale is %g", given[i]);
    axes[i] = (resized_axis){axis,
                             from,
                             oxr_truncate(sizes ? given[i] : (float)(given[i] * (double)from)),
                             given[i],
                             sizes ? (double)from : 1,
                             region ? region[i] : 0,
                             region ? region[*count + i] : 1};
  }
  if (sizes) keep_aspect_ratio(call, axes, *count);
  return axes;
}

static void resize(oxr_call *call) {
  rules how = {oxr_choice(call, "mode", "nearest linear cubic nearest bilinear") % 3,
               call->opset < 11 ? ASYMMETRIC
                                : oxr_choice(call, "coordinate_transformation_mode",
                                             "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                             "align_corners asymmetric tf_crop_and_resize "
                                             "tf_half_pixel_for_nn"),
               oxr_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil"),
               oxr_int(call, "antialias", 0),
               oxr_int(call, "exclude_outside", 0),
               oxr_float(call, "cubic_coeff_a", -0.75),
               oxr_float(call, "extrapolation_value", 0)};
  int64_t count;
  const resized_axis *axes = read_axes(call, &how, &count);
  const oxr_array *x = call->inputs[0];
  for (const resized_axis *axis = axes; axis < axes + count; axis++) {
    oxr_size(call, "a size", axis->to, 0);
    OXR_REQUIRE(call, axis->from || !axis->to, "axis %" PRId64 " has nothing to resize",
                axis->axis);
    if (axis->from == axis->to && axis->above == axis->below && axis->start == 0 && axis->end == 1)
      continue;
    x = (how.mode == NEAREST ? pick_nearest : interpolate)(call, x, axis, &how);
  }
  if (x->held == OXR_FLOAT64 && !oxr_is_float(x->dtype)) {
    oxr_array *whole = oxr_blank_array(call, x->dtype, x->dtype, x->rank, x->dims);
    oxr_encode(x->dtype, whole->data, 0, (size_t)x->count, x->reals);
    x = whole;
  }
  oxr_give(call, 0, x);
}

const oxr_operator oxr_resize_rows[] = {{"Resize", resize, 1}, {"Upsample", resize, 1}, {0}};
