#include "reference/scores.h"

#include "reference/encoders.h"
#include "reference/layout.h"

/* Kernels compute a probability from terms of about 1. */
static const double PROBABILITY_SLACK = 8 * OXR_FLOAT_ROUNDOFF;
/* ONNX's own reference approximates the probit, to this relative and absolute error. */
static const double PROBIT_SLACK = 4e-3;
/* SOFTMAX_ZERO takes a score up to this for zero. */
static const double NEARLY_ZERO = 1e-7;

oxr_feature_table oxr_read_features(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 1, 2);
  oxr_require_numbers(call, x);
  /* Integers become float32 first, which decides on which side of a split a large one lies. */
  if (!oxr_is_float(x->dtype)) x = oxr_converted(call, x, OXR_FLOAT32, OXR_FLOAT32);
  return (oxr_feature_table){x->rank == 2 ? x->dims[0] : 1, x->dims[x->rank - 1],
                             oxr_reals(call, x)};
}

oxr_scores oxr_new_scores(oxr_call *call, int64_t rows, int64_t columns) {
  return (oxr_scores){rows, columns, OXR_ROOM(call, oxr_score, oxr_times(call, rows, columns))};
}

oxr_transform oxr_transform_of(oxr_call *call) {
  return (oxr_transform)oxr_choice(call, "post_transform",
                                   "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

oxr_scores oxr_for_both_classes(oxr_call *call, const oxr_scores *scores, double total) {
  oxr_scores both = oxr_new_scores(call, scores->rows, 2);
  both.tie_share = scores->tie_share;
  OXR_FOR (row, scores->rows) {
    oxr_score own = scores->at[row];
    both.at[2 * row] = (oxr_score){total - own.value, own.slack + total * OXR_FLOAT_ROUNDOFF};
    both.at[2 * row + 1] = own;
  }
  return both;
}

/* Applies an increasing function. */
static oxr_score through(double (*function)(double), oxr_score score) {
  double value = function(score.value), above = function(score.value + score.slack) - value,
         below = value - function(score.value - score.slack);
  return (oxr_score){value, fmax(fmax(above, below), 0)};
}

static double logistic(double x) { return 1 / (1 + exp(-x)); }

oxr_score oxr_logistic(oxr_score score) {
  score = through(logistic, score);
  score.slack += PROBABILITY_SLACK;
  return score;
}

/* Inverts the normal distribution by bisection. In float64, it is 0 below -40. */
static double probit(double probability) {
  if (!(probability > 0 && probability < 1))
    return probability == 0 ? -INFINITY : probability == 1 ? INFINITY : NAN;
  if (probability == 0.5) return 0;
  double tail = fmin(probability, 1 - probability), low = -40, high = 0;
  OXR_FOR (step, 64) {
    double middle = (low + high) / 2;
    *(erfc(-middle / sqrt(2)) / 2 < tail ? &low : &high) = middle;
  }
  return probability < 0.5 ? low : -low;
}

static oxr_score probit_of(oxr_score score) {
  score.slack += PROBABILITY_SLACK;
  bool may_be_outside = score.value <= score.slack || score.value >= 1 - score.slack;
  score = through(probit, score);
  score.slack += may_be_outside ? INFINITY : PROBIT_SLACK * (fabs(score.value) + 1);
  return score;
}

static void softmax(oxr_score *row, int64_t count, bool skips_zeros) {
  double top = -INFINITY, sum = 0, slack = 0;
  bool may_skip_another = false;
  OXR_FOR (i, count) {
    may_skip_another |= skips_zeros && fabs(fabs(row[i].value) - NEARLY_ZERO) <= row[i].slack;
    slack = fmax(slack, row[i].slack);
    if (skips_zeros && fabs(row[i].value) <= NEARLY_ZERO) row[i].value = -INFINITY;
    top = fmax(top, row[i].value);
  }
  /* ONNX does not say what becomes of a row of zeros. */
  bool is_empty = skips_zeros && top == -INFINITY;
  OXR_FOR (i, count) sum += row[i].value = is_empty ? 1 : exp(row[i].value - top);
  OXR_FOR (i, count) {
    row[i].value /= sum;
    row[i].slack = is_empty || may_skip_another
                       ? INFINITY
                       : fmin(row[i].value * expm1(2 * slack), 1) + PROBABILITY_SLACK;
  }
}

void oxr_give_scores(oxr_call *call, int64_t output, oxr_dtype dtype, const oxr_scores *scores,
                     oxr_transform transform) {
  oxr_array *y = oxr_new_reals(call, dtype, OXR_DIMS(scores->rows, scores->columns));
  OXR_FOR (row, transform == OXR_SOFTMAX || transform == OXR_SOFTMAX_ZERO ? scores->rows : 0)
    softmax(scores->at + row * scores->columns, scores->columns, transform == OXR_SOFTMAX_ZERO);
  OXR_FOR (i, y->count) {
    oxr_score own = transform == OXR_LOGISTIC ? oxr_logistic(scores->at[i])
                    : transform == OXR_PROBIT ? probit_of(scores->at[i])
                                              : scores->at[i];
    y->reals[i] = !call->tilt        ? own.value
                  : isinf(own.slack) ? call->tilt * own.slack
                                     : own.value + call->tilt * own.slack;
  }
  oxr_give(call, output, y);
}

const oxr_array *oxr_class_labels(oxr_call *call) {
  const oxr_array *labels =
      oxr_list_attribute(call, "classlabels_strings classlabels_int64s classlabels_ints");
  OXR_REQUIRE(call, labels->count && !oxr_is_float(labels->dtype), "it has no class labels");
  return labels;
}

void oxr_give_labels(oxr_call *call, const oxr_array *labels, const oxr_scores *scores) {
  int64_t *winners = OXR_ROOM(call, int64_t, scores->rows);
  double share = call->tilt ? 1 : scores->tie_share;
  OXR_FOR (row, scores->rows) {
    const oxr_score *own = scores->at + row * scores->columns;
    int64_t best = 0;
    OXR_FOR (i, scores->columns)
      if (own[i].value > own[best].value) best = i;
    winners[row] = best;
    OXR_FOR (i, scores->columns)
      if (own[best].value - own[i].value <= share * (own[best].slack + own[i].slack))
        winners[row] = call->tilt > 0 ? OXR_MAX(winners[row], i) : OXR_MIN(winners[row], i);
  }
  oxr_give(call, 0, oxr_picked(call, labels, 0, scores->rows, winners, NULL));
}
