/* Softmax, its relatives, and the losses built on it. */
#include "reference/families.h"
#include "reference/statistics.h"

enum { NANOSECONDS_EACH = 8 };
/* Below this exp gives 0, but slowly; and half of causal attention is masked. */
static const double VANISHING = -746;

void oxr_softmax_row(double *row, int64_t length, double sink) {
  double greatest = oxr_larger(oxr_greatest(row, length), sink);
  OXR_FOR (i, length) row[i] = row[i] - greatest < VANISHING ? 0 : exp(row[i] - greatest);
  double total = oxr_sum(row, length) + exp(sink - greatest);
  OXR_FOR (i, length) row[i] /= total;
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

static void transform_row(void *context, int64_t index, double *row, int64_t length) {
  (void)index;
  int kind = *(const int *)context;
  if (kind == SOFTMAX) {
    oxr_softmax_row(row, length, -INFINITY);
    return;
  }
  double greatest = oxr_greatest(row, length);
  if (kind == LOG_SOFTMAX) {
    OXR_FOR (i, length) row[i] -= greatest;
    double logarithm = oxr_log_sum_exp(row, length);
    OXR_FOR (i, length) row[i] -= logarithm;
    return;
  }
  int64_t first = 0;
  while (first < length && row[first] != greatest && !isnan(row[first])) first++;
  OXR_FOR (i, length) row[i] = i == first;
}

static oxr_array *transformed(oxr_call *call, const oxr_array *x, uint64_t axes, int kind) {
  oxr_require_floats(call, x);
  oxr_rows rows = oxr_rows_of(call, x, axes, OXR_FLOAT64);
  oxr_each_row(call, &rows, NANOSECONDS_EACH, transform_row, &kind);
  return oxr_rows_restored(call, &rows, rows.array);
}

oxr_array *oxr_softmax(oxr_call *call, const oxr_array *array, uint64_t axes) {
  return transformed(call, array, axes, SOFTMAX);
}

static void softmax(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  bool flattens = call->opset < 13;
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", flattens ? 1 : -1), x->rank);
  oxr_give(
      call, 0,
      transformed(call, x, oxr_axes_from(axis, flattens ? x->rank : axis + 1), call->op->variant));
}

enum { MEAN, SUM, NONE };

static void likelihood_loss(oxr_call *call) {
  const oxr_array *scores = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  const uint64_t class_axis = 1U << 1;
  if (call->op->variant == LOG_SOFTMAX) {
    scores = transformed(call, scores, class_axis, LOG_SOFTMAX);
    oxr_give(call, 1, scores);
  }
  oxr_dims dims = oxr_reduced_dims(scores, class_axis, false);
  int64_t classes = scores->dims[1], inner = oxr_stride(scores, 1);
  const int64_t *labels =
      oxr_whole_numbers(call, oxr_shaped(call, call->inputs[1], dims.rank, dims.at));
  const double *logarithms = oxr_reals(call, scores), *weights = oxr_real_vector(call, 2, classes);
  const oxr_attribute *ignored = oxr_attribute_of(call, "ignore_index");
  oxr_array *losses = oxr_new_reals(call, scores->dtype, dims.rank, dims.at);
  double total_weight = 0;
  OXR_FOR (i, losses->count) {
    if (ignored && labels[i] == ignored->i) continue;
    int64_t label = oxr_index(call, labels[i], classes);
    double weight = weights ? weights[label] : 1;
    losses->reals[i] = -weight * logarithms[(i / inner * classes + label) * inner + i % inner];
    total_weight += weight;
  }
  int reduction = oxr_choice(call, "reduction", "mean sum none");
  double total = oxr_sum(losses->reals, losses->count) / (reduction == MEAN ? total_weight : 1);
  oxr_give(call, 0, reduction == NONE ? losses : oxr_scalar(call, scores->dtype, total));
}

const oxr_operator oxr_softmax_rows[] = {
    {"Hardmax", softmax, 1, HARDMAX},
    {"LogSoftmax", softmax, 1, LOG_SOFTMAX},
    {"NegativeLogLikelihoodLoss", likelihood_loss, 2},
    {"Softmax", softmax, 1, SOFTMAX},
    {"SoftmaxCrossEntropyLoss", likelihood_loss, 2, LOG_SOFTMAX},
    {0}};
