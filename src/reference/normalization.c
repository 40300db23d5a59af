/* Normalizations, standard and fused. A variance is taken around the mean, never as a difference of
 * two large sums. */
#include "reference/families.h"
#include "reference/indexing.h"
#include "reference/quantization.h"
#include "reference/statistics.h"

static const double USUAL_EPSILON = 1e-5F, FUSED_EPSILON = 1e-12F;

typedef struct standardizing {
  bool centred;
  double epsilon, *means, *inverses, *variances;
} standardizing;

static double mean_square(const double *row, int64_t length) {
  double squares[OXR_BLOCK], total = 0;
  for (int64_t first = 0; first < length; first += OXR_BLOCK) {
    int64_t count = OXR_MIN(length - first, OXR_BLOCK);
    OXR_FOR (i, count) squares[i] = row[first + i] * row[first + i];
    total += oxr_sum(squares, count);
  }
  return total / (double)length;
}

static void standardize_row(void *context, int64_t index, double *row, int64_t length) {
  const standardizing *self = context;
  /* The second pass takes out what rounding left of the mean. */
  OXR_FOR (pass, self->centred ? 2 : 0) {
    double mean = oxr_sum(row, length) / (double)length;
    if (pass && !isfinite(mean)) break;
    OXR_FOR (i, length) row[i] -= mean;
    self->means[index] += mean;
  }
  self->variances[index] = mean_square(row, length);
  double inverse = self->inverses[index] = 1 / sqrt(self->variances[index] + self->epsilon);
  OXR_FOR (i, isnan(self->epsilon) ? 0 : length) row[i] *= inverse;
}

oxr_standardized oxr_standardize(oxr_call *call, const oxr_array *array, uint64_t axes,
                                 bool centred, double epsilon) {
  oxr_require_floats(call, array);
  oxr_rows rows = oxr_rows_of(call, array, axes, OXR_FLOAT64);
  oxr_dims dims = oxr_reduced_dims(array, axes, true);
  oxr_array *statistics[3];
  OXR_FOR (i, 3) statistics[i] = oxr_new_reals(call, array->dtype, dims.rank, dims.at);
  standardizing self = {centred, epsilon, statistics[0]->reals, statistics[1]->reals,
                        statistics[2]->reals};
  oxr_each_row(call, &rows, 2, standardize_row, &self);
  return (oxr_standardized){oxr_rows_restored(call, &rows, rows.array), statistics[0],
                            statistics[1], statistics[2]};
}

static const oxr_array *retyped(oxr_call *call, const oxr_array *x, oxr_dtype dtype) {
  return x->dtype == dtype ? x : oxr_converted(call, x, dtype, OXR_FLOAT64);
}

/* Applies a scale and a bias, which may be NULL. Neither may widen the shape. */
static const oxr_array *scaled(oxr_call *call, const oxr_array *x, const oxr_array *scale,
                               const oxr_array *bias) {
  return oxr_shaped(call, oxr_combined(call, "Add", oxr_combined(call, "Mul", x, scale), bias),
                    x->rank, x->dims);
}

/* Reads an input with one number for each position of `axis`, shaped to broadcast there. */
static const oxr_array *per_channel(oxr_call *call, int64_t input, const oxr_array *x,
                                    int64_t axis) {
  return oxr_along(call, oxr_shaped(call, oxr_input(call, input), OXR_DIMS(x->dims[axis])), axis,
                   x->rank);
}

enum { UNCENTRED, CENTRED };

static void layer_normalization(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  bool centred = call->op->variant == CENTRED;
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", -1), x->rank);
  oxr_standardized rows = oxr_standardize(call, x, oxr_axes_from(axis, x->rank), centred,
                                          oxr_float(call, "epsilon", USUAL_EPSILON));
  const oxr_array *y = scaled(call, rows.result, call->inputs[1], oxr_optional(call, 2));
  oxr_give(call, 0, retyped(call, y, call->inputs[centred ? 0 : 1]->dtype));
  oxr_dtype stash = oxr_type_attribute(call, "stash_type", OXR_FLOAT32);
  if (centred) oxr_give(call, 1, retyped(call, rows.mean, stash));
  oxr_give(call, 1 + centred, retyped(call, rows.inverse_deviation, stash));
}

static void instance_normalization(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  oxr_standardized rows = oxr_standardize(call, x, oxr_axes_from(2, x->rank), true,
                                          oxr_float(call, "epsilon", USUAL_EPSILON));
  oxr_give(call, 0,
           scaled(call, rows.result, per_channel(call, 1, x, 1), per_channel(call, 2, x, 1)));
}

static const oxr_array *normalize_groups(oxr_call *call, const oxr_array *x, int64_t groups,
                                         bool scale_per_group) {
  int64_t length = oxr_divided(call, x->dims[1], groups) * oxr_stride(x, 1);
  const oxr_array *y =
      oxr_standardize(call, oxr_reshaped(call, x, OXR_DIMS(x->dims[0], groups, length)),
                      oxr_axes_from(2, 3), true, oxr_float(call, "epsilon", USUAL_EPSILON))
          .result;
  if (!scale_per_group) y = oxr_reshaped(call, y, x->rank, x->dims);
  y = scaled(call, y, per_channel(call, 1, y, 1), per_channel(call, 2, y, 1));
  return oxr_reshaped(call, y, x->rank, x->dims);
}

static void group_normalization(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  oxr_give(call, 0, normalize_groups(call, x, oxr_count(call, "num_groups", 0), call->opset < 21));
}

static OXR_FORMULA(over_deviation, x / sqrt(y + alpha));
static OXR_FORMULA(over_shifted_deviation, x / (sqrt(y) + alpha));
static OXR_FORMULA(blend, x *alpha + y * (1 - alpha));

static void batch_normalization(oxr_call *call) {
  const oxr_array *given = oxr_ranked(call, 0, 1, OXR_MAX_RANK), *parameters[4];
  bool spatial = oxr_int(call, "spatial", 1);
  int64_t channels = given->rank < 2 ? 1
                     : spatial       ? given->dims[1]
                                     : oxr_stride(given, 0),
          inner = given->rank < 2 || !spatial ? 1 : oxr_stride(given, 1);
  const oxr_array *x = oxr_reshaped(call, given, OXR_DIMS(given->dims[0], channels, inner));
  OXR_FOR (i, 4) parameters[i] = oxr_reshaped(call, call->inputs[i + 1], OXR_DIMS(1, channels, 1));
  oxr_mapping divide = {
      over_deviation, {oxr_float(call, "epsilon", USUAL_EPSILON)}, NULL, OXR_FLOAT64};
  const oxr_array *statistics[] = {parameters[2], parameters[3]};
  if (call->opset < 14 ? oxr_wants(call, 1) : oxr_int(call, "training_mode", 0)) {
    oxr_standardized batch = oxr_standardize(call, x, 1U << 0 | 1U << 2, true, NAN);
    oxr_mapping update = {blend, {oxr_float(call, "momentum", 0.9F)}};
    OXR_FOR (i, 2) {
      const oxr_array *current = i ? batch.variance : batch.mean, *like = call->inputs[3 + i];
      oxr_give(call, 1 + i,
               oxr_reshaped(call, oxr_mapped(call, update, statistics[i], current), like->rank,
                            like->dims));
      oxr_give(call, 3 + i, oxr_reshaped(call, current, like->rank, like->dims));
      statistics[i] = current;
    }
  }
  oxr_require_floats(call, x);
  const double *means = oxr_reals(call, statistics[0]), *biases = oxr_reals(call, parameters[1]),
               *factors = oxr_mapped(call, divide, parameters[0], statistics[1])->reals;
  oxr_array *y = oxr_converted(call, given, x->dtype, OXR_FLOAT64);
  OXR_FOR (row, y->count ? y->count / inner : 0) {
    double *at = y->reals + row * inner, mean = means[row % channels],
           factor = factors[row % channels], bias = biases[row % channels];
    OXR_FOR (i, inner) at[i] = (at[i] - mean) * factor + bias;
  }
  oxr_give(call, 0, y);
}

static void mean_variance_normalization(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list axes = oxr_list_of(call, -1, "axes");
  static const int64_t all_but_channels[] = {0, 2, 3};
  if (!axes.at) axes = (oxr_list){3, all_but_channels};
  oxr_standardized rows = oxr_standardize(
      call, x, axes.count ? oxr_axes(call, axes, x->rank) : oxr_axes_from(0, x->rank), true, NAN);
  oxr_mapping divide = {over_shifted_deviation, {oxr_float(call, "epsilon", 1e-9F)}};
  oxr_give(call, 0, oxr_mapped(call, divide, rows.result, rows.variance));
}

static const oxr_array *norms(oxr_call *call, const oxr_array *x, uint64_t axes) {
  double power = oxr_float(call, "p", 2);
  OXR_REQUIRE(call, power > 0, "p is %g, but must be positive", power);
  oxr_dims dims = oxr_reduced_dims(x, axes, true);
  oxr_array *y = oxr_new_reals(call, x->dtype, dims.rank, dims.at);
  oxr_rows rows = oxr_rows_of(call, x, axes, OXR_FLOAT64);
  OXR_FOR (i, rows.count)
    y->reals[i] = oxr_norm(rows.array->reals + i * rows.length, rows.length, power);
  return y;
}

static OXR_FORMULA(over_norm, y == 0 ? 0 : x / y);

static void lp_normalization(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  uint64_t axes = (uint64_t)1 << oxr_axis(call, oxr_int(call, "axis", -1), x->rank);
  oxr_give(call, 0, oxr_mapped(call, (oxr_mapping){over_norm}, x, norms(call, x, axes)));
}

static void global_lp_pool(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  oxr_give(call, 0, norms(call, x, oxr_axes_from(2, x->rank)));
}

static void local_response_normalization(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  int64_t size = oxr_count(call, "size", 0), channels = x->dims[1], inner = oxr_stride(x, 1);
  double alpha = oxr_float(call, "alpha", 1e-4F) / (double)size,
         beta = oxr_float(call, "beta", 0.75), bias = oxr_float(call, "bias", 1);
  const double *numbers = oxr_reals(call, x);
  oxr_array *y = oxr_new_reals(call, x->dtype, x->rank, x->dims);
  OXR_FOR (i, y->count) {
    int64_t channel = i / inner % channels, last = OXR_MIN(size / 2, channels - 1 - channel);
    double squares = 0;
    for (int64_t k = -OXR_MIN((size - 1) / 2, channel); k <= last; k++)
      squares += numbers[i + k * inner] * numbers[i + k * inner];
    y->reals[i] = numbers[i] / pow(bias + alpha * squares, beta);
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_normalization_rows[] = {
    {"BatchNormalization", batch_normalization, 5},
    {"GlobalLpPool", global_lp_pool, 1},
    {"GroupNormalization", group_normalization, 3},
    {"InstanceNormalization", instance_normalization, 3},
    {"LRN", local_response_normalization, 1},
    {"LayerNormalization", layer_normalization, 2, CENTRED},
    {"LpNormalization", lp_normalization, 1},
    {"MeanVarianceNormalization", mean_variance_normalization, 1},
    {"RMSNormalization", layer_normalization, 2, UNCENTRED},
    {"SimplifiedLayerNormalization", layer_normalization, 2, UNCENTRED, .most = 2,
     "axis epsilon stash_type"},
    {0}};

static oxr_standardized normalize_last(oxr_call *call, const oxr_array *x, bool centred,
                                       const oxr_array *scale, const oxr_array *bias) {
  oxr_standardized rows = oxr_standardize(call, x, oxr_axes_from(x->rank - 1, x->rank), centred,
                                          oxr_float(call, "epsilon", FUSED_EPSILON));
  oxr_give(call, 0, scaled(call, rows.result, scale, bias));
  return rows;
}

static void skip_layer_normalization(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 1, OXR_MAX_RANK);
  bool centred = call->op->variant == CENTRED;
  const oxr_array *sum = oxr_combined(call, "Add", oxr_combined(call, "Add", x, call->inputs[1]),
                                      oxr_optional(call, 3 + centred));
  oxr_standardized rows = normalize_last(call, oxr_shaped(call, sum, x->rank, x->dims), centred,
                                         call->inputs[2], centred ? oxr_optional(call, 3) : NULL);
  oxr_give(call, 1, retyped(call, rows.mean, OXR_FLOAT32));
  oxr_give(call, 2, retyped(call, rows.inverse_deviation, OXR_FLOAT32));
  oxr_give(call, 3, sum);
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };
enum { REAL, QUANTIZED };

/* Reads the rows at `indices`, or all, of one of the five weights. If those are quantized, their
 * scales and then their zero points follow the mask. */
static const oxr_array *embedded(oxr_call *call, int64_t input, const oxr_array *indices) {
  const oxr_array *x = indices ? oxr_gathered(call, oxr_ranked(call, input, 2, 2), indices, 0)
                               : oxr_input(call, input);
  int64_t scale = MASK + 1 + input - WORDS;
  return call->op->variant == REAL ? x : oxr_real_valued(call, x, scale, scale + MASK - WORDS, 0);
}

static void embed_layer_normalization(oxr_call *call) {
  const oxr_array *ids = oxr_ranked(call, IDS, 2, 2),
                  *positions = call->op->variant == REAL ? oxr_optional(call, POSITION_IDS) : NULL;
  oxr_array *counted = oxr_new_integers(call, OXR_INT64, 1, ids->dims + 1);
  OXR_FOR (i, counted->count) counted->integers[i] = i;
  const oxr_array *sum = oxr_combined(call, "Add", embedded(call, WORDS, ids),
                                      embedded(call, POSITIONS, positions ? positions : counted));
  if (oxr_optional(call, SEGMENT_IDS))
    sum = oxr_combined(call, "Add", sum, embedded(call, SEGMENTS, call->inputs[SEGMENT_IDS]));
  normalize_last(call, sum, true, embedded(call, SCALE, NULL), embedded(call, BIAS, NULL));
  const int64_t *mask = oxr_index_vector(call, MASK, ids->count);
  oxr_array *lengths = oxr_new_integers(call, OXR_INT32, 1, ids->dims);
  OXR_FOR (i, mask ? ids->count : 0) lengths->integers[i / ids->dims[1]] += mask[i] == 1;
  oxr_give(call, 1, lengths);
  oxr_give(call, 2, sum);
}

static void group_norm(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 4, 4);
  int64_t axis = oxr_int(call, "channels_last", 1) ? 3 : 1;
  x = normalize_groups(call, oxr_moved_axis(call, x, axis, 1), oxr_count(call, "groups", 0), false);
  if (oxr_int(call, "activation", 0)) x = oxr_mapped(call, oxr_activation(call, "Swish"), x, NULL);
  oxr_give(call, 0, oxr_moved_axis(call, x, 1, axis));
}

const oxr_operator oxr_fused_normalization_rows[] = {
    {"EmbedLayerNormalization", embed_layer_normalization, 1, .most = 9, "epsilon mask_index_type"},
    {"GroupNorm", group_norm, 3, .most = 3, "activation channels_last epsilon groups"},
    {"QEmbedLayerNormalization", embed_layer_normalization, 1, QUANTIZED, .most = 18, "epsilon"},
    {"SkipLayerNormalization", skip_layer_normalization, 3, CENTRED, .most = 5, "epsilon"},
    {"SkipSimplifiedLayerNormalization", skip_layer_normalization, 3, UNCENTRED, .most = 4,
     "epsilon"},
    {0}};
