/* The operators of ai.onnx.ml that select, scale and join numeric features. */
#include "reference/encoders.h"
#include "reference/families.h"
#include "reference/indexing.h"
#include "reference/statistics.h"

static void extract(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 1, OXR_MAX_RANK), *indices = call->inputs[1];
  if (x->rank == 1) x = oxr_unsqueezed(call, x, 0);
  oxr_give(call, 0,
           oxr_gathered(call, x, oxr_reshaped(call, indices, OXR_DIMS(indices->count)), -1));
}

static OXR_FORMULA(above, x > alpha);

static void binarize(oxr_call *call) {
  oxr_mapping mapping = {above, {oxr_float(call, "threshold", 0)}};
  oxr_give(call, 0, oxr_mapped(call, mapping, call->inputs[0], NULL));
}

/* Reads an attribute with one number for each feature of the input, or one for all. */
static const oxr_array *for_each_feature(oxr_call *call, const char *names) {
  const oxr_array *x = oxr_ranked(call, 0, 1, OXR_MAX_RANK),
                  *list = oxr_list_attribute(call, names);
  oxr_require_numbers(call, list);
  OXR_REQUIRE(call, list->count == 1 || list->count == x->dims[x->rank - 1],
              "%.*s has %" PRId64 " numbers for %" PRId64 " features", (int)strcspn(names, " "),
              names, list->count, x->dims[x->rank - 1]);
  return list;
}

static void scale(oxr_call *call) {
  const oxr_array *x = oxr_converted(call, call->inputs[0], OXR_FLOAT32, OXR_FLOAT64);
  x = oxr_combined(call, "Sub", x, for_each_feature(call, "offset"));
  oxr_give(call, 0, oxr_combined(call, "Mul", x, for_each_feature(call, "scale")));
}

static void impute(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_require_numbers(call, x);
  bool is_float = oxr_is_float(x->dtype);
  const oxr_array *fillers =
      for_each_feature(call, is_float ? "imputed_value_floats" : "imputed_value_int64s");
  fillers = oxr_converted(call, fillers, x->dtype, oxr_wide(x->dtype));
  oxr_array *y = oxr_converted(call, x, x->dtype, fillers->held),
            *missing = oxr_scalar(call, x->dtype, oxr_float(call, "replaced_value_float", 0));
  if (!is_float) *missing->integers = oxr_int(call, "replaced_value_int64", 0);
  OXR_FOR (i, y->count)
    if (oxr_same_element(y, i, missing, 0)) oxr_move(y, i, fillers, i % fillers->count, 1);
  oxr_give(call, 0, y);
}

static void normalize(oxr_call *call) {
  oxr_array *y = oxr_converted(call, oxr_ranked(call, 0, 1, 2), OXR_FLOAT32, OXR_FLOAT64);
  int power = oxr_choice(call, "norm", "MAX L1 L2");
  int64_t length = y->dims[y->rank - 1];
  double *copy = OXR_ROOM(call, double, y->count ? length : 0);
  for (double *row = y->reals; row < y->reals + y->count; row += length) {
    memcpy(copy, row, (size_t)length * sizeof *row);
    double divisor = power ? oxr_norm(copy, length, power) : oxr_greatest(row, length);
    OXR_FOR (i, divisor == 0 ? 0 : length) row[i] /= divisor;
  }
  oxr_give(call, 0, y);
}

/* Each input is cut to its size in inputdimensions, or padded to it with zeros. */
static void join(oxr_call *call) {
  oxr_list sizes = oxr_list_of(call, -1, "inputdimensions");
  OXR_REQUIRE(call, sizes.count == call->input_count,
              "inputdimensions has %" PRId64 " sizes for %" PRId64 " inputs", sizes.count,
              call->input_count);
  const oxr_array *first = oxr_ranked(call, 0, 1, OXR_MAX_RANK);
  int64_t rows = first->rank > 1 ? first->dims[0] : 1, width = 0, start = 0;
  OXR_FOR (i, sizes.count) width += oxr_size(call, "a size", sizes.at[i], 0);
  oxr_array *y = oxr_new_reals(call, OXR_FLOAT32, OXR_DIMS(rows, width));
  OXR_FOR (i, sizes.count) {
    const oxr_array *x = oxr_ranked(call, i, 1, OXR_MAX_RANK);
    OXR_REQUIRE(call, (x->rank > 1 ? x->dims[0] : 1) == rows, "it got %s and %s, whose rows differ",
                oxr_spelled(call, first), oxr_spelled(call, x));
    const double *numbers = oxr_reals(call, x);
    int64_t length = rows ? x->count / rows : 0, kept = OXR_MIN(length, sizes.at[i]);
    OXR_FOR (k, rows * kept)
      y->reals[k / kept * width + start + k % kept] = numbers[k / kept * length + k % kept];
    start += sizes.at[i];
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_feature_rows[] = {{"ArrayFeatureExtractor", extract, 2},
                                         {"Binarizer", binarize, 1},
                                         {"FeatureVectorizer", join, 1},
                                         {"Imputer", impute, 1},
                                         {"Normalizer", normalize, 1},
                                         {"Scaler", scale, 1},
                                         {0}};
