/* The models that compare each row with stored vectors: linear ones, support vector machines, and
 * the distances of CDist. */
#include "reference/encoders.h"
#include "reference/families.h"
#include "reference/scores.h"

/* Reads an attribute that must have `count` numbers. */
static const double *numbers_of(oxr_call *call, const char *name, int64_t count) {
  const oxr_array *list = oxr_list_attribute(call, name);
  OXR_REQUIRE(call, list->count == count, "%s has %" PRId64 " numbers where %" PRId64 " are needed",
              name, list->count, count);
  return oxr_reals(call, list);
}

static int64_t length_of(oxr_call *call, const char *name) {
  return oxr_list_attribute(call, name)->count;
}

static oxr_score dot(const double *x, const double *weights, int64_t count) {
  double sum = 0, size = 0;
  int64_t terms = 0;
  OXR_FOR (i, count) {
    sum += x[i] * weights[i];
    size += fabs(x[i] * weights[i]);
    terms += x[i] != 0;
  }
  return (oxr_score){sum, size * oxr_roundings_of_sum(terms) * OXR_FLOAT_ROUNDOFF};
}

static double squared_distance(const double *x, const double *y, int64_t count) {
  double sum = 0;
  OXR_FOR (i, count) sum += (x[i] - y[i]) * (x[i] - y[i]);
  return sum;
}

static oxr_score plus(oxr_score score, double offset) {
  return (oxr_score){score.value + offset,
                     score.slack + fabs(offset) * oxr_roundings_of_sum(1) * OXR_FLOAT_ROUNDOFF};
}

/* Scores each row with `count` rows of the attribute coefficients. */
static oxr_scores linear_scores(oxr_call *call, oxr_feature_table x, int64_t count) {
  const double *weights = numbers_of(call, "coefficients", oxr_times(call, count, x.columns));
  oxr_scores scores = oxr_new_scores(call, x.rows, count);
  OXR_FOR (i, x.rows * count)
    scores.at[i] = dot(x.at + i / count * x.columns, weights + i % count * x.columns, x.columns);
  return scores;
}

static oxr_scores with_intercepts(oxr_call *call, oxr_scores scores) {
  if (!length_of(call, "intercepts")) return scores;
  const double *intercepts = numbers_of(call, "intercepts", scores.columns);
  OXR_FOR (i, scores.rows * scores.columns)
    scores.at[i] = plus(scores.at[i], intercepts[i % scores.columns]);
  return scores;
}

static void regress_linearly(oxr_call *call) {
  oxr_scores scores = with_intercepts(
      call, linear_scores(call, oxr_read_features(call), oxr_count(call, "targets", 1)));
  oxr_give_scores(call, 0, OXR_FLOAT32, &scores, oxr_transform_of(call));
}

static void classify_linearly(oxr_call *call) {
  oxr_feature_table x = oxr_read_features(call);
  const oxr_array *labels = oxr_class_labels(call);
  oxr_transform transform = oxr_transform_of(call);
  if (labels->count == 1) oxr_decline(call, "a single class, which ONNX does not define");
  bool has_one_score = labels->count == 2 && length_of(call, "coefficients") == x.columns;
  oxr_scores scores =
      with_intercepts(call, linear_scores(call, x, has_one_score ? 1 : labels->count));
  if (has_one_score) scores = oxr_for_both_classes(call, &scores, 0);
  oxr_give_labels(call, labels, &scores);
  /* ONNX does not say whether the first class's raw score is then -s or 1 - s. */
  OXR_FOR (row, has_one_score && transform == OXR_NO_TRANSFORM ? x.rows : 0)
    scores.at[2 * row].slack = INFINITY;
  oxr_give_scores(call, 1, OXR_FLOAT32, &scores, transform);
}

typedef struct machine {
  enum { LINEAR, POLYNOMIAL, RADIAL, SIGMOID } kernel;
  double gamma, offset, degree;
  int64_t count, features;
  const double *vectors;
  oxr_score *similarities; /* of the latest row to each vector */
} machine;

static machine read_machine(oxr_call *call, int64_t count, int64_t features) {
  static const double UNUSED[3];
  const double *given =
      length_of(call, "kernel_params") ? numbers_of(call, "kernel_params", 3) : UNUSED;
  machine self = {oxr_choice(call, "kernel_type", "LINEAR POLY RBF SIGMOID"),
                  given[0],
                  given[1],
                  given[2],
                  count,
                  features,
                  numbers_of(call, "support_vectors", oxr_times(call, count, features))};
  self.similarities = OXR_ROOM(call, oxr_score, count);
  return self;
}

static oxr_score similarity(const machine *self, const double *x, const double *vector) {
  const double rounding = oxr_roundings_of_sum(1) * OXR_FLOAT_ROUNDOFF;
  if (self->kernel == RADIAL) {
    double exponent = -self->gamma * squared_distance(x, vector, self->features),
           slack = fabs(exponent) * oxr_roundings_of_sum(self->features) * OXR_FLOAT_ROUNDOFF;
    return (oxr_score){exp(exponent), exp(exponent) * (slack + rounding)};
  }
  oxr_score product = dot(x, vector, self->features);
  if (self->kernel == LINEAR) return product;
  oxr_score inner = plus(
      (oxr_score){self->gamma * product.value, fabs(self->gamma) * product.slack}, self->offset);
  if (self->kernel == SIGMOID) {
    double nearest = fmax(fabs(inner.value) - inner.slack, 0);
    return (oxr_score){tanh(inner.value), inner.slack / pow(cosh(nearest), 2) + rounding};
  }
  double size = pow(fabs(inner.value), self->degree);
  return (oxr_score){pow(inner.value, self->degree),
                     fabs(pow(fabs(inner.value) + inner.slack, self->degree) - size) +
                         size * rounding};
}

static void compare_with_vectors(const machine *self, const double *x) {
  OXR_FOR (i, self->count)
    self->similarities[i] = similarity(self, x, self->vectors + i * self->features);
}

/* Adds the weighted similarities to the vectors from `first` up to `last`. */
static oxr_score add_support(const machine *self, oxr_score sum, const double *weights,
                             int64_t first, int64_t last) {
  double rounding = oxr_roundings_of_sum(last - first) * OXR_FLOAT_ROUNDOFF;
  for (int64_t i = first; i < last; i++) {
    oxr_score own = self->similarities[i];
    sum.value += weights[i] * own.value;
    sum.slack += fabs(weights[i]) * (own.slack + fabs(own.value) * rounding);
  }
  return sum;
}

static void regress_by_support(oxr_call *call) {
  oxr_feature_table x = oxr_read_features(call);
  int64_t count = oxr_size(call, "n_supports", oxr_int(call, "n_supports", 0), 0);
  double rho = *numbers_of(call, "rho", 1);
  oxr_scores scores = count ? oxr_new_scores(call, x.rows, 1) : linear_scores(call, x, 1);
  if (count) {
    const double *weights = numbers_of(call, "coefficients", count);
    machine self = read_machine(call, count, x.columns);
    OXR_FOR (row, x.rows) {
      compare_with_vectors(&self, x.at + row * x.columns);
      scores.at[row] = add_support(&self, scores.at[row], weights, 0, count);
    }
  }
  bool gives_sign = oxr_int(call, "one_class", 0);
  OXR_FOR (row, x.rows) {
    oxr_score own = plus(scores.at[row], rho);
    scores.at[row] = gives_sign
                         ? (oxr_score){own.value > 0 ? 1 : -1, fabs(own.value) <= own.slack ? 2 : 0}
                         : own;
  }
  oxr_give_scores(call, 0, OXR_FLOAT32, &scores, oxr_transform_of(call));
}

/* Returns a margin for each pair of classes, in the order (0,1), (0,2), ..., (1,2), ... Each vector
 * has a weight against each of the other classes, in a row of coefficients for each of those. */
static oxr_scores pairwise_margins(oxr_call *call, oxr_feature_table x, oxr_list sizes) {
  int64_t classes = sizes.count, *starts = OXR_ROOM(call, int64_t, classes + 1);
  OXR_FOR (i, classes) starts[i + 1] = starts[i] + oxr_size(call, "a class's size", sizes.at[i], 0);
  int64_t count = starts[classes], pairs = classes * (classes - 1) / 2;
  const double *weights = numbers_of(call, "coefficients", oxr_times(call, classes - 1, count)),
               *rho = numbers_of(call, "rho", pairs);
  machine self = read_machine(call, count, x.columns);
  oxr_scores margins = oxr_new_scores(call, x.rows, pairs);
  OXR_FOR (row, x.rows) {
    compare_with_vectors(&self, x.at + row * x.columns);
    for (int64_t i = 0, pair = 0; i < classes; i++)
      for (int64_t k = i + 1; k < classes; k++, pair++) {
        oxr_score sum = plus((oxr_score){0}, rho[pair]);
        sum = add_support(&self, sum, weights + (k - 1) * count, starts[i], starts[i + 1]);
        margins.at[row * pairs + pair] =
            add_support(&self, sum, weights + i * count, starts[k], starts[k + 1]);
      }
  }
  return margins;
}

/* A positive margin is a vote for the pair's first class. One near 0 may go to either. */
static oxr_scores count_votes(oxr_call *call, const oxr_scores *margins, int64_t classes) {
  oxr_scores votes = oxr_new_scores(call, margins->rows, classes);
  const oxr_score *margin = margins->at;
  OXR_FOR (row, margins->rows) {
    oxr_score *own = votes.at + row * classes;
    OXR_FOR (i, classes)
      for (int64_t k = i + 1; k < classes; k++, margin++) {
        bool is_close = fabs(margin->value) <= margin->slack;
        own[margin->value > 0 ? i : k].value++;
        own[i].slack += is_close;
        own[k].slack += is_close;
      }
    /* Equal votes are no matter of rounding: the first class wins. */
    OXR_FOR (i, classes) own[i].value -= (double)i / (double)classes / 2;
  }
  return votes;
}

/* Pairwise coupling, the second method of Wu, Lin and Weng (2004): it minimizes p'Qp over the
 * distributions p. LIBSVM stops the iteration early, and the models' probabilities are those that
 * it has then, so its limits are part of the definition. */
enum { MOST_SWEEPS = 100 };
static const double STOPS_WITHIN = 0.005, LEAST_PAIRWISE = 1e-7;

typedef struct coupling {
  int64_t classes;
  double *q, *p, *qp;
} coupling;

/* Scales p to a sum of 1, and returns p'Qp. */
static double normalize(const coupling *self) {
  double total = 0, form = 0;
  OXR_FOR (i, self->classes) total += self->p[i];
  OXR_FOR (i, self->classes) {
    self->p[i] /= total;
    self->qp[i] /= total;
    form += self->p[i] * self->qp[i];
  }
  return form;
}

static void raise_probability(const coupling *self, int64_t position, double step) {
  self->p[position] += step;
  OXR_FOR (i, self->classes) self->qp[i] += step * self->q[position * self->classes + i];
}

/* Returns whether a change of `slack` in Q could have ended the iteration at another sweep. */
static bool couple(const coupling *self, double slack) {
  int64_t classes = self->classes;
  double limit = STOPS_WITHIN / (double)classes;
  bool is_close = false;
  OXR_FOR (i, classes) self->p[i] = self->qp[i] = 0;
  OXR_FOR (i, classes) raise_probability(self, i, 1);
  double form = normalize(self);
  OXR_FOR (sweep, MOST_SWEEPS) {
    double worst = 0;
    OXR_FOR (i, classes) worst = fmax(worst, fabs(self->qp[i] - form));
    is_close |= fabs(worst - limit) <= slack;
    if (worst < limit) break;
    OXR_FOR (i, classes) {
      raise_probability(self, i, (form - self->qp[i]) / self->q[i * classes + i]);
      form = normalize(self);
    }
  }
  return is_close;
}

static oxr_scores probabilities_of(oxr_call *call, const oxr_scores *margins, int64_t classes) {
  const double *slopes = numbers_of(call, "prob_a", margins->columns),
               *offsets = numbers_of(call, "prob_b", margins->columns);
  oxr_scores result = oxr_new_scores(call, margins->rows, classes);
  coupling self = {classes, OXR_ROOM(call, double, classes *classes),
                   OXR_ROOM(call, double, classes), OXR_ROOM(call, double, classes)};
  OXR_FOR (row, margins->rows) {
    double slack = 0;
    OXR_FOR (i, classes) self.q[i * classes + i] = 0;
    for (int64_t i = 0, pair = 0; i < classes; i++)
      for (int64_t k = i + 1; k < classes; k++, pair++) {
        oxr_score margin = margins->at[row * margins->columns + pair];
        oxr_score odds = {-slopes[pair] * margin.value, fabs(slopes[pair]) * margin.slack},
                  chance = oxr_logistic(plus(odds, -offsets[pair]));
        double first = fmin(fmax(chance.value, LEAST_PAIRWISE), 1 - LEAST_PAIRWISE);
        self.q[i * classes + i] += (1 - first) * (1 - first);
        self.q[k * classes + k] += first * first;
        self.q[i * classes + k] = self.q[k * classes + i] = -first * (1 - first);
        slack = fmax(slack, chance.slack * (double)classes);
      }
    if (couple(&self, slack)) slack += 2 * STOPS_WITHIN;
    OXR_FOR (i, classes) result.at[row * classes + i] = (oxr_score){self.p[i], slack};
  }
  return result;
}

static void classify_by_support(oxr_call *call) {
  oxr_feature_table x = oxr_read_features(call);
  const oxr_array *labels = oxr_class_labels(call);
  oxr_list sizes = oxr_list_of(call, -1, "vectors_per_class");
  bool has_vectors = false;
  OXR_FOR (i, sizes.count) has_vectors |= sizes.at[i] != 0;
  if (labels->count == 1) oxr_decline(call, "a single class, which ONNX does not define");
  oxr_scores scores;
  if (has_vectors) {
    OXR_REQUIRE(call, sizes.count == labels->count,
                "vectors_per_class has %" PRId64 " items for %" PRId64 " classes", sizes.count,
                labels->count);
    scores = pairwise_margins(call, x, sizes);
    oxr_scores votes = count_votes(call, &scores, labels->count);
    oxr_give_labels(call, labels, &votes);
    if (length_of(call, "prob_a"))
      scores = probabilities_of(call, &scores, labels->count);
    else if (labels->count == 2)
      scores = oxr_for_both_classes(call, &scores, 0);
  } else {
    if (length_of(call, "rho") > 1)
      oxr_decline(call, "several rho without support vectors, which ONNX does not define");
    double rho = *numbers_of(call, "rho", 1);
    scores = linear_scores(call, x, labels->count);
    OXR_FOR (i, x.rows * labels->count) scores.at[i] = plus(scores.at[i], rho);
    oxr_give_labels(call, labels, &scores);
  }
  oxr_give_scores(call, 1, OXR_FLOAT32, &scores, oxr_transform_of(call));
}

static void distances(oxr_call *call) {
  const oxr_array *a = oxr_ranked(call, 0, 2, 2),
                  *b = oxr_shaped(call, call->inputs[1], OXR_DIMS(-1, a->dims[1]));
  oxr_require_floats(call, a);
  oxr_require_same_type(call, a, b);
  const char *metric = oxr_string(call, "metric", "sqeuclidean");
  if (!oxr_among(metric, "sqeuclidean euclidean")) oxr_decline(call, "the metric '%s'", metric);
  int64_t width = a->dims[1];
  const double *left = oxr_reals(call, a), *right = oxr_reals(call, b),
               *origin = OXR_ROOM(call, double, width);
  oxr_scores scores = oxr_new_scores(call, a->dims[0], b->dims[0]);
  OXR_FOR (i, scores.rows * scores.columns) {
    const double *x = left + i / scores.columns * width, *y = right + i % scores.columns * width;
    double square = squared_distance(x, y, width), slack = 0;
    /* Kernels compute x.x + y.y - 2 x.y, whose terms cancel. */
    if (call->tilt)
      slack = 2 * (squared_distance(x, origin, width) + squared_distance(y, origin, width)) *
              oxr_roundings_of_sum(width) * oxr_roundoff(a->dtype);
    scores.at[i] = *metric == 's'
                       ? (oxr_score){square, slack}
                       : (oxr_score){sqrt(square), fmin(sqrt(slack), slack / sqrt(square))};
  }
  oxr_give_scores(call, 0, a->dtype, &scores, OXR_NO_TRANSFORM);
}

const oxr_operator oxr_vector_model_rows[] = {{"LinearClassifier", classify_linearly, 1},
                                              {"LinearRegressor", regress_linearly, 1},
                                              {"SVMClassifier", classify_by_support, 1},
                                              {"SVMRegressor", regress_by_support, 1},
                                              {0}};

const oxr_operator oxr_distance_rows[] = {
    {"CDist", distances, 2, .most = 2, .attributes = "metric"}, {0}};
