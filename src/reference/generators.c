/* Operators that make tensors: constants, ranges and random numbers. */
#include "reference/families.h"
#include "reference/statistics.h"

static void constant(oxr_call *call) {
  OXR_REQUIRE(call, call->node->attributes.count == 1, "it must have exactly one attribute");
  const oxr_array *value = oxr_array_attribute(call, call->node->attributes.items->name);
  OXR_REQUIRE(call, value, "its attribute has no name");
  oxr_give(call, 0, value);
}

static void constant_of_shape(oxr_call *call) {
  const oxr_array *value = oxr_array_attribute(call, "value");
  oxr_list shape = oxr_list_of(call, 0, NULL);
  value = value ? oxr_reshaped(call, value, 0, NULL) : oxr_scalar(call, OXR_FLOAT32, 0);
  oxr_give(call, 0, oxr_stretched(call, value, shape.count, shape.at));
}

static void eye_like(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, 2);
  oxr_array *y = oxr_new_reals(call, oxr_type_attribute(call, "dtype", x->dtype), 2, x->dims);
  int64_t diagonal = oxr_int(call, "k", 0);
  OXR_FOR (i, y->count) y->reals[i] = i % x->dims[1] - i / x->dims[1] == diagonal;
  oxr_give(call, 0, y);
}

static oxr_array *whole_range(oxr_call *call, oxr_dtype dtype) {
  __int128 start = oxr_integer_input(call, 0, 0), step = oxr_integer_input(call, 2, 0),
           reach = oxr_integer_input(call, 1, 0) - start,
           count = (reach + step + (step > 0 ? -1 : 1)) / step;
  oxr_array *y =
      oxr_new_integers(call, dtype, OXR_DIMS((int64_t)OXR_MIN(OXR_MAX(count, 0), INT64_MAX)));
  OXR_FOR (i, y->count) y->integers[i] = (int64_t)(start + i * step);
  return y;
}

static void range(oxr_call *call) {
  oxr_dtype dtype = call->inputs[0]->dtype;
  OXR_FOR (i, 3) oxr_require_same_type(call, call->inputs[0], call->inputs[i]);
  double start = oxr_real_input(call, 0, 0), step = oxr_real_input(call, 2, 0),
         count = (oxr_real_input(call, 1, 0) - start) / step;
  OXR_REQUIRE(call, step != 0 && !isnan(count), "its step is 0, or a bound is NaN");
  if (!oxr_is_float(dtype)) {
    oxr_give(call, 0, whole_range(call, dtype));
    return;
  }
  oxr_array *y = oxr_new_reals(call, dtype, OXR_DIMS(oxr_truncate(fmax(ceil(count), 0))));
  OXR_FOR (i, y->count) y->reals[i] = start + (double)i * step;
  oxr_give(call, 0, y);
}

/* Returns the node's random stream. The specification leaves the generator open. Without a seed
 * each node has its own stream, the same on every run. */
static uint64_t stream_of(oxr_call *call) {
  call->is_random = true;
  double seed = oxr_float(call, "seed", NAN);
  return isnan(seed) ? oxr_hash_text(oxr_node_label(call->node))
                     : oxr_hash_bytes(&seed, sizeof seed);
}

static double uniform_at(uint64_t stream, int64_t index) {
  return oxr_uniform(oxr_mix(stream, (uint64_t)index));
}

enum { UNIFORM, NORMAL, BERNOULLI };

static void draw(oxr_call *call) {
  const oxr_array *like = call->op->required ? call->inputs[0] : NULL;
  oxr_list shape = like ? (oxr_list){like->rank, like->dims} : oxr_list_of(call, -1, "shape");
  oxr_array *y =
      oxr_new_reals(call, oxr_type_attribute(call, "dtype", like ? like->dtype : OXR_FLOAT32),
                    shape.count, shape.at);
  int kind = call->op->variant;
  const double *chances = kind == BERNOULLI ? oxr_reals(call, like) : NULL;
  double low = oxr_float(call, "low", 0), high = oxr_float(call, "high", 1),
         mean = oxr_float(call, "mean", 0), scale = oxr_float(call, "scale", 1);
  uint64_t stream = stream_of(call);
  OXR_FOR (i, y->count) {
    double number = uniform_at(stream, 2 * i);
    y->reals[i] = chances           ? number < chances[i]
                  : kind == UNIFORM ? low + (high - low) * number
                                    : mean + scale * sqrt(-2 * log(number)) *
                                                 cos(2 * M_PI * uniform_at(stream, 2 * i + 1));
  }
  oxr_give(call, 0, y);
}

static void multinomial(oxr_call *call) {
  const oxr_array *chances = oxr_softmax(call, oxr_ranked(call, 0, 2, 2), oxr_axes_from(1, 2));
  int64_t classes = oxr_size(call, "the number of classes", chances->dims[1], 1),
          samples = oxr_count(call, "sample_size", 1);
  oxr_array *y = oxr_new_integers(call, oxr_type_attribute(call, "dtype", OXR_INT32),
                                  OXR_DIMS(chances->dims[0], samples));
  uint64_t stream = stream_of(call);
  OXR_FOR (i, y->count) {
    double left = uniform_at(stream, i);
    const double *row = chances->reals + i / samples * classes;
    while (y->integers[i] + 1 < classes && (left -= row[y->integers[i]]) > 0) y->integers[i]++;
  }
  oxr_give(call, 0, y);
}

static void dropout(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  double ratio = oxr_integer_input(call, 2, 0) ? oxr_real_input(call, 1, 0.5) : 0;
  OXR_REQUIRE(call, ratio >= 0 && ratio < 1, "its ratio is %g", ratio);
  if (ratio == 0) oxr_give(call, 0, x);
  if (ratio == 0 && !oxr_wants(call, 1)) return;
  oxr_array *kept = oxr_new_reals(call, call->opset < 10 ? x->dtype : OXR_BOOL, x->rank, x->dims);
  uint64_t stream = ratio > 0 ? stream_of(call) : 0;
  OXR_FOR (i, kept->count) kept->reals[i] = uniform_at(stream, i) >= ratio;
  oxr_give(call, 1, kept);
  if (ratio > 0)
    oxr_give(call, 0,
             oxr_combined(call, "Div", oxr_combined(call, "Mul", x, kept),
                          oxr_scalar(call, OXR_FLOAT64, 1 - ratio)));
}

const oxr_operator oxr_generator_rows[] = {{"Bernoulli", draw, 1, BERNOULLI},
                                           {"Constant", constant},
                                           {"ConstantOfShape", constant_of_shape, 1},
                                           {"Dropout", dropout, 1},
                                           {"EyeLike", eye_like, 1},
                                           {"Multinomial", multinomial, 1},
                                           {"RandomNormal", draw, 0, NORMAL},
                                           {"RandomNormalLike", draw, 1, NORMAL},
                                           {"RandomUniform", draw, 0, UNIFORM},
                                           {"RandomUniformLike", draw, 1, UNIFORM},
                                           {"Range", range, 3},
                                           {0}};
