/* Reductions and running totals along axes. */
#include "reference/families.h"
#include "reference/statistics.h"

/* Below this many numbers, halving a sum again gains nothing. */
enum { SHORT_SUM = 64, LANES = 4 };

double oxr_sum(const double *numbers, int64_t count) {
  if (count > SHORT_SUM)
    return oxr_sum(numbers, count / 2) + oxr_sum(numbers + count / 2, count - count / 2);
  double lanes[LANES] = {0};
  int64_t done = 0;
  for (; done + LANES <= count; done += LANES)
    OXR_FOR (i, LANES) lanes[i] += numbers[done + i];
  OXR_FOR (i, count - done) lanes[i] += numbers[done + i];
  return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

double oxr_greatest(const double *numbers, int64_t count) {
  double greatest = -INFINITY;
  bool any_nan = false;
  OXR_FOR (i, count) {
    greatest = numbers[i] > greatest ? numbers[i] : greatest;
    any_nan |= isnan(numbers[i]) != 0;
  }
  return any_nan ? NAN : greatest;
}

double oxr_log_sum_exp(const double *numbers, int64_t count) {
  double greatest = oxr_greatest(numbers, count), others = 0;
  bool seen = false;
  if (!isfinite(greatest)) return greatest;
  OXR_FOR (i, count) {
    if (seen || numbers[i] < greatest) others += exp(numbers[i] - greatest);
    seen |= numbers[i] == greatest;
  }
  return greatest + log1p(others);
}

typedef enum reduction {
  SUM,
  MEAN,
  L1,
  SUM_SQUARE,
  PRODUCT,
  MAXIMUM,
  MINIMUM,
  L2,
  LOG_SUM,
  LOG_SUM_EXP
} reduction;

static double reduce_reals(reduction kind, double *row, int64_t length) {
  double result = 1;
  switch (kind) {
  case SUM: return oxr_sum(row, length);
  case MEAN: return oxr_sum(row, length) / (double)length;
  case LOG_SUM: return log(oxr_sum(row, length));
  case LOG_SUM_EXP: return oxr_log_sum_exp(row, length);
  case MAXIMUM: return oxr_greatest(row, length);
  case MINIMUM:
    OXR_FOR (i, length) row[i] = -row[i];
    return -oxr_greatest(row, length);
  case PRODUCT:
    OXR_FOR (i, length) result *= row[i];
    return result;
  case L1:
    OXR_FOR (i, length) row[i] = fabs(row[i]);
    return oxr_sum(row, length);
  case SUM_SQUARE:
    OXR_FOR (i, length) row[i] *= row[i];
    return oxr_sum(row, length);
  default: return oxr_norm(row, length, 2);
  }
}

double oxr_norm(double *numbers, int64_t count, double power) {
  OXR_FOR (i, count) numbers[i] = fabs(numbers[i]);
  double greatest = count ? oxr_greatest(numbers, count) : 0;
  if (greatest == 0 || !isfinite(greatest)) return greatest;
  /* A power of two, so that scaling is exact and the powers neither overflow nor vanish. */
  double unit = exp2(logb(greatest));
  OXR_FOR (i, count) {
    double scaled = numbers[i] / unit;
    numbers[i] = power == 2 ? scaled * scaled : pow(scaled, power);
  }
  return unit * pow(oxr_sum(numbers, count), 1 / power);
}

static int64_t reduce_integers(reduction kind, const int64_t *row, int64_t length,
                               oxr_dtype dtype) {
  if (kind == MAXIMUM || kind == MINIMUM) {
    const oxr_dtype_facts *type = oxr_dtype_of(dtype);
    uint64_t ones = dtype == OXR_BOOL ? 1 : UINT64_MAX >> (64 - type->bits),
             largest = ones >> (type->family == OXR_FAMILY_SIGNED);
    int64_t best = (int64_t)(kind == MINIMUM ? largest : ones == largest ? 0 : ~largest);
    OXR_FOR (i, length)
      if (oxr_is_below(best, row[i], dtype) == (kind == MAXIMUM)) best = row[i];
    return best;
  }
  unsigned __int128 total = kind == PRODUCT;
  OXR_FOR (i, length) {
    bool negative = oxr_is_below(row[i], 0, dtype);
    unsigned __int128 term = negative ? (unsigned __int128)row[i] : (uint64_t)row[i];
    if (kind == PRODUCT)
      total *= term;
    else
      total += kind == SUM_SQUARE ? term * term : kind == L1 && negative ? -term : term;
  }
  return kind == MEAN && length ? (int64_t)((__int128)total / length) : (int64_t)total;
}

typedef struct reducing {
  reduction kind;
  double *results;
} reducing;

static void reduce_row(void *context, int64_t index, double *row, int64_t length) {
  const reducing *self = context;
  self->results[index] = reduce_reals(self->kind, row, length);
}

oxr_dims oxr_reduced_dims(const oxr_array *array, uint64_t axes, bool keep) {
  oxr_dims dims = {0};
  OXR_FOR (i, array->rank)
    if (keep || !(axes >> i & 1)) dims.at[dims.rank++] = axes >> i & 1 ? 1 : array->dims[i];
  return dims;
}

static oxr_array *reduced(oxr_call *call, const oxr_array *x, reduction kind, uint64_t axes,
                          bool keep) {
  oxr_dims dims = oxr_reduced_dims(x, axes, keep);
  bool exact = !oxr_is_float(x->dtype) && kind < L2;
  oxr_array *y = (exact ? oxr_new_integers : oxr_new_reals)(call, x->dtype, dims.rank, dims.at);
  oxr_rows rows = oxr_rows_of(call, x, axes, y->held);
  OXR_FOR (i, exact ? rows.count : 0)
    y->integers[i] =
        reduce_integers(kind, rows.array->integers + i * rows.length, rows.length, x->dtype);
  if (!exact) oxr_each_row(call, &rows, 1, reduce_row, &(reducing){kind, y->reals});
  return y;
}

oxr_array *oxr_mean(oxr_call *call, const oxr_array *array, uint64_t axes, bool keep) {
  return reduced(call, array, MEAN, axes, keep);
}

static void reduce(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list listed = oxr_list_of(call, 1, "axes");
  uint64_t axes = listed.count || oxr_int(call, "noop_with_empty_axes", 0)
                      ? oxr_axes(call, listed, x->rank)
                      : oxr_axes_from(0, x->rank);
  oxr_give(call, 0,
           reduced(call, x, (reduction)call->op->variant, axes, oxr_int(call, "keepdims", 1)));
}

static void reduce_space(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  oxr_give(call, 0,
           reduced(call, x, (reduction)call->op->variant, oxr_axes_from(2, x->rank), true));
}

static void accumulate_reals(reduction kind, double *at, int64_t step, int64_t length,
                             bool exclusive) {
  double total = kind == LOG_SUM_EXP ? -HUGE_VAL : kind == PRODUCT ? 1.0 : 0.0;
  OXR_FOR (i, length) {
    double before = total, term = at[i * step];
    total = kind == SUM       ? total + term
            : kind == PRODUCT ? total * term
                              : oxr_log_sum_exp((double[]){total, term}, 2);
    at[i * step] = exclusive ? before : total;
  }
}

static void accumulate_integers(reduction kind, int64_t *at, int64_t step, int64_t length,
                                bool exclusive) {
  uint64_t total = kind == PRODUCT;
  OXR_FOR (i, length) {
    uint64_t before = total, term = (uint64_t)at[i * step];
    total = kind == PRODUCT ? total * term : total + term;
    at[i * step] = (int64_t)(exclusive ? before : total);
  }
}

static void accumulate(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  reduction kind = (reduction)call->op->variant;
  int64_t axis = oxr_axis(call, oxr_integer_input(call, 1, oxr_int(call, "axis", 0)), x->rank);
  bool exclusive = oxr_int(call, "exclusive", 0), reverse = oxr_int(call, "reverse", 0);
  (kind == LOG_SUM_EXP ? oxr_require_floats : oxr_require_numbers)(call, x);
  oxr_rows rows = oxr_rows_of(call, x, (uint64_t)1 << axis, oxr_wide(x->dtype));
  OXR_FOR (i, rows.length ? rows.count : 0) {
    int64_t start = reverse ? (i + 1) * rows.length - 1 : i * rows.length, step = reverse ? -1 : 1;
    if (oxr_is_float(x->dtype))
      accumulate_reals(kind, rows.array->reals + start, step, rows.length, exclusive);
    else
      accumulate_integers(kind, rows.array->integers + start, step, rows.length, exclusive);
  }
  oxr_give(call, 0, oxr_rows_restored(call, &rows, rows.array));
}

const oxr_operator oxr_reduce_rows[] = {{"CumProd", accumulate, 2, PRODUCT},
                                        {"CumSum", accumulate, 2, SUM},
                                        {"GlobalAveragePool", reduce_space, 1, MEAN},
                                        {"GlobalMaxPool", reduce_space, 1, MAXIMUM},
                                        {"LogCumSumExp", accumulate, 1, LOG_SUM_EXP},
                                        {"ReduceL1", reduce, 1, L1},
                                        {"ReduceL2", reduce, 1, L2},
                                        {"ReduceLogSum", reduce, 1, LOG_SUM},
                                        {"ReduceLogSumExp", reduce, 1, LOG_SUM_EXP},
                                        {"ReduceMax", reduce, 1, MAXIMUM},
                                        {"ReduceMean", reduce, 1, MEAN},
                                        {"ReduceMin", reduce, 1, MINIMUM},
                                        {"ReduceProd", reduce, 1, PRODUCT},
                                        {"ReduceSum", reduce, 1, SUM},
                                        {"ReduceSumSquare", reduce, 1, SUM_SQUARE},
                                        {0}};
