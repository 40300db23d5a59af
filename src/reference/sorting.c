/* Operators that order elements. NaN counts as the largest number. */
#include "base/sort.h"
#include "reference/families.h"
#include "reference/statistics.h"

static int order_of(const oxr_array *array, int64_t left, int64_t right) {
  if (array->held == OXR_STRING)
    return oxr_order_of_strings(array->strings[left], array->strings[right]);
  if (array->held == OXR_INT64) {
    int64_t x = array->integers[left], y = array->integers[right];
    return oxr_is_below(y, x, array->dtype) - oxr_is_below(x, y, array->dtype);
  }
  double x = array->reals[left], y = array->reals[right];
  return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

typedef struct ordering {
  const oxr_array *array;
  int64_t offset, run; /* items are runs of elements from the offset on */
  int direction;
} ordering;

static int order_of_items(const ordering *self, int64_t left, int64_t right) {
  int order = 0;
  for (int64_t i = self->offset; !order && i < self->offset + self->run; i++)
    order = order_of(self->array, left * self->run + i, right * self->run + i);
  return order * self->direction;
}

static int stable_order(const void *left, const void *right, void *context) {
  int64_t x = *(const int64_t *)left, y = *(const int64_t *)right;
  int order = order_of_items(context, x, y);
  return order ? order : (x > y) - (x < y);
}

static void sort(int64_t *items, int64_t count, ordering *self) {
  OXR_FOR (i, count) items[i] = i;
  oxr_sort_with(items, (size_t)count, sizeof *items, stable_order, self);
}

static oxr_rows comparable_rows(oxr_call *call, const oxr_array *x, uint64_t axes) {
  if (x->dtype != OXR_STRING) oxr_require_numbers(call, x);
  return oxr_rows_of(call, x, axes, oxr_wide(x->dtype));
}

enum { SMALLEST = -1, LARGEST = 1 };

static void arg_extreme(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  uint64_t axes = (uint64_t)1 << oxr_axis(call, oxr_int(call, "axis", 0), x->rank);
  oxr_rows rows = comparable_rows(call, x, axes);
  OXR_REQUIRE(call, rows.length || !rows.count, "its axis is empty");
  oxr_dims dims = oxr_reduced_dims(x, axes, oxr_int(call, "keepdims", 1));
  oxr_array *y = oxr_new_integers(call, OXR_INT64, dims.rank, dims.at);
  bool last = oxr_int(call, "select_last_index", 0), real = oxr_is_float(x->dtype);
  OXR_FOR (row, rows.count) {
    int64_t first = row * rows.length, best = first;
    for (int64_t i = first + 1; i < first + rows.length; i++) {
      /* As in NumPy and PyTorch, a NaN wins at either end. */
      bool any_nan = real && (isnan(rows.array->reals[i]) || isnan(rows.array->reals[best]));
      int order = order_of(rows.array, i, best) * (any_nan ? LARGEST : call->op->variant);
      if (order > 0 || (!order && last)) best = i;
    }
    y->integers[row] = best - first;
  }
  oxr_give(call, 0, y);
}

static void top_k(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", -1), x->rank),
          k = oxr_integer_input(call, 1, oxr_int(call, "k", -1));
  OXR_REQUIRE(call, k >= 0 && k <= x->dims[axis],
              "k is %" PRId64 ", but the axis has %" PRId64 " elements", k, x->dims[axis]);
  oxr_rows rows = comparable_rows(call, x, (uint64_t)1 << axis);
  oxr_dims dims = oxr_dims_of(rows.array);
  dims.at[dims.rank - 1] = k;
  oxr_array *values = oxr_blank_array(call, x->dtype, rows.array->held, dims.rank, dims.at),
            *indices = oxr_new_integers(call, OXR_INT64, dims.rank, dims.at);
  int64_t *items = OXR_ROOM(call, int64_t, k && rows.count ? rows.length : 0);
  ordering by = {rows.array, 0, 1, oxr_int(call, "largest", 1) ? -1 : 1};
  OXR_FOR (row, k ? rows.count : 0) {
    by.offset = row * rows.length;
    sort(items, rows.length, &by);
    OXR_FOR (i, k) {
      indices->integers[row * k + i] = items[i];
      oxr_move(values, row * k + i, rows.array, by.offset + items[i], 1);
    }
  }
  oxr_give(call, 0, oxr_rows_restored(call, &rows, values));
  oxr_give(call, 1, oxr_rows_restored(call, &rows, indices));
}

static void unique(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  if (!oxr_attribute_of(call, "axis")) x = oxr_reshaped(call, x, OXR_DIMS(x->count));
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", 0), x->rank), count = x->dims[axis];
  oxr_rows rows = comparable_rows(call, x, ~((uint64_t)1 << axis));
  ordering by = {rows.array, 0, rows.length, 1};
  int64_t *items = OXR_ROOM(call, int64_t, count), *leaders = OXR_ROOM(call, int64_t, count);
  sort(items, count, &by);
  int64_t distinct = 0;
  OXR_FOR (i, count) {
    bool repeats = i && !order_of_items(&by, items[i - 1], items[i]);
    leaders[items[i]] = repeats ? leaders[items[i - 1]] : items[i];
    distinct += !repeats;
  }
  oxr_array *firsts = oxr_new_integers(call, OXR_INT64, 1, &distinct),
            *inverse = oxr_new_integers(call, OXR_INT64, 1, &count),
            *counts = oxr_new_integers(call, OXR_INT64, 1, &distinct);
  bool sorted = oxr_int(call, "sorted", 1);
  int64_t next = 0;
  OXR_FOR (i, count) {
    int64_t item = sorted ? items[i] : i;
    if (leaders[item] == item) firsts->integers[next] = item;
    inverse->integers[item] = leaders[item] == item ? next++ : inverse->integers[leaders[item]];
    counts->integers[inverse->integers[item]]++;
  }
  oxr_give(call, 0, oxr_picked(call, x, axis, distinct, firsts->integers, NULL));
  oxr_give(call, 1, firsts);
  oxr_give(call, 2, inverse);
  oxr_give(call, 3, counts);
}

/* Converts a box to its two lowest coordinates, then its two highest. */
static void corners_of(const double *box, bool centred, double corners[4]) {
  OXR_FOR (i, 2) {
    corners[i] = centred ? box[i] - box[i + 2] / 2 : fmin(box[i], box[i + 2]);
    corners[i + 2] = centred ? box[i] + box[i + 2] / 2 : fmax(box[i], box[i + 2]);
  }
}

static double overlap(const double *first, const double *second, bool centred) {
  double a[4], b[4], shared = 1;
  corners_of(first, centred, a);
  corners_of(second, centred, b);
  OXR_FOR (i, 2) shared *= fmax(fmin(a[i + 2], b[i + 2]) - fmax(a[i], b[i]), 0);
  double both = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared;
  return shared > 0 ? shared / both : 0;
}

static void non_max_suppression(oxr_call *call) {
  const oxr_array *given = oxr_ranked(call, 1, 3, 3),
                  *scores = oxr_converted(call, given, OXR_FLOAT64, OXR_FLOAT64);
  int64_t classes = scores->dims[1], count = scores->dims[2], total = 0,
          most = oxr_clamp(oxr_integer_input(call, 2, 0), 0, count);
  const double *boxes =
      oxr_reals(call, oxr_shaped(call, call->inputs[0], OXR_DIMS(scores->dims[0], count, 4)));
  double limit = oxr_real_input(call, 3, 0), lowest = oxr_real_input(call, 4, NAN);
  bool centred = oxr_int(call, "center_point_box", 0);
  int64_t *items = OXR_ROOM(call, int64_t, count);
  oxr_array *kept =
      oxr_new_integers(call, OXR_INT64, OXR_DIMS(scores->dims[0] * classes * most, 3));
  OXR_FOR (row, most ? scores->dims[0] * classes : 0) {
    const double *own = boxes + row / classes * count * 4;
    int64_t first = total;
    sort(items, count, &(ordering){scores, row * count, 1, -1});
    for (int64_t i = 0; i < count && total - first < most; i++) {
      bool suppressed = scores->reals[row * count + items[i]] <= lowest;
      for (int64_t k = first; k < total && !suppressed; k++)
        suppressed = oxr_rounded(call, given->dtype,
                                 overlap(own + items[i] * 4, own + kept->integers[k * 3 + 2] * 4,
                                         centred)) > limit;
      if (!suppressed)
        oxr_store_integers(kept, 3 * total++, OXR_DIMS(row / classes, row % classes, items[i]));
    }
  }
  oxr_give(call, 0, oxr_narrowed(call, kept, 0, 0, total));
}

const oxr_operator oxr_sorting_rows[] = {{"ArgMax", arg_extreme, 1, LARGEST},
                                         {"ArgMin", arg_extreme, 1, SMALLEST},
                                         {"NonMaxSuppression", non_max_suppression, 2},
                                         {"TopK", top_k, 1},
                                         {"Unique", unique, 1},
                                         {0}};
