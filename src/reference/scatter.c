/* Writing elements at indices that are data. */
#include "reference/elementwise.h"
#include "reference/families.h"
#include "reference/indexing.h"

enum { ELEMENTS, TUPLES };
enum { REPLACE, MEAN = 5 };
static const char *const COMBINERS[] = {NULL, "Add", "Mul", "Max", "Min", "Add"};

/* Averages scattered integers, whose sums may exceed 64 bits. */
static void average_integers(oxr_call *call, oxr_array *y, const oxr_addresses *at,
                             const int64_t *updates, const int64_t *hits) {
  typedef __int128 sum __attribute__((aligned(8)));
  bool is_unsigned = y->dtype == OXR_UINT64;
  sum *sums = OXR_ROOM(call, sum, y->count);
  OXR_FOR (i, at->count * at->run)
    sums[at->slices[i / at->run] * at->run + i % at->run] +=
        is_unsigned ? (sum)(uint64_t)updates[i] : updates[i];
  OXR_FOR (i, y->count) {
    sum total = sums[i] + (is_unsigned ? (sum)(uint64_t)y->integers[i] : y->integers[i]),
        count = hits[i / at->run] + 1;
    y->integers[i] = (int64_t)(total / count - (total % count < 0));
  }
}

static oxr_array *combine(oxr_call *call, const oxr_addresses *at, const oxr_array *updates,
                          int reduction) {
  const oxr_array *data = call->inputs[0];
  const oxr_operator *combiner = oxr_arithmetic_operator(COMBINERS[reduction]);
  oxr_require_numbers(call, data);
  oxr_array *y = oxr_converted(call, data, data->dtype, oxr_wide(data->dtype));
  if (!y->count) return y;
  int64_t *hits = OXR_ROOM(call, int64_t, y->count / at->run);
  OXR_FOR (i, at->count) hits[at->slices[i]]++;
  if (oxr_is_float(y->dtype)) {
    const double *given = oxr_reals(call, updates), none[OXR_MOST_PARAMETERS] = {0};
    OXR_FOR (i, at->count) {
      double *target = y->reals + at->slices[i] * at->run;
      combiner->real(at->run, target, target, given + i * at->run, none);
    }
    OXR_FOR (i, reduction == MEAN ? y->count : 0) {
      int64_t terms = hits[i / at->run] + 1;
      y->reals[i] /= (double)terms;
    }
    return y;
  }
  const int64_t *given = oxr_whole_numbers(call, updates);
  if (reduction == MEAN) average_integers(call, y, at, given, hits);
  OXR_FOR (i, reduction == MEAN ? 0 : updates->count) {
    int64_t *target = y->integers + at->slices[i / at->run] * at->run + i % at->run;
    *target = combiner->integer(*target, given[i], y->dtype);
  }
  return y;
}

static void scatter(oxr_call *call) {
  oxr_addresses at =
      call->op->variant == TUPLES ? oxr_address_tuples(call, 0) : oxr_address_elements(call);
  const oxr_array *both[] = {call->inputs[0],
                             oxr_shaped(call, call->inputs[2], at.dims.rank, at.dims.at)};
  oxr_hold_alike(call, 2, both);
  int reduction = oxr_choice(call, "reduction", "none add mul max min mean");
  if (reduction != REPLACE) {
    oxr_give(call, 0, combine(call, &at, both[1], reduction));
    return;
  }
  oxr_array *y = oxr_converted(call, both[0], both[0]->dtype, both[0]->held);
  OXR_FOR (i, at.count) oxr_move(y, at.slices[i] * at.run, both[1], i * at.run, at.run);
  oxr_give(call, 0, y);
}

static void tensor_scatter(oxr_call *call) {
  const oxr_array *both[] = {oxr_ranked(call, 0, 2, OXR_MAX_RANK), call->inputs[1]};
  oxr_hold_alike(call, 2, both);
  oxr_dims dims = oxr_dims_of(both[0]);
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", -2), dims.rank), room = dims.at[axis],
          run = oxr_stride(both[0], axis);
  OXR_REQUIRE(call, axis, "its axis is the batch's");
  dims.at[axis] = -1;
  int64_t length = oxr_shaped(call, both[1], dims.rank, dims.at)->dims[axis];
  const int64_t *starts = oxr_index_vector(call, 2, dims.at[0]);
  bool circular = oxr_choice(call, "mode", "linear circular");
  oxr_array *y = oxr_converted(call, both[0], both[0]->dtype, both[0]->held);
  OXR_FOR (outer, both[1]->count ? oxr_span_of(dims.at, 0, axis) : 0) {
    int64_t start = starts ? starts[outer / oxr_span_of(dims.at, 1, axis)] : 0;
    OXR_REQUIRE(call, length <= room && start >= 0 && (circular || start <= room - length),
                "%" PRId64 " positions from %" PRId64 " on do not fit a cache of %" PRId64, length,
                start, room);
    OXR_FOR (i, length)
      oxr_move(y, (outer * room + (start % room + i) % room) * run, both[1],
               (outer * length + i) * run, run);
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_scatter_rows[] = {{"Scatter", scatter, 3, ELEMENTS},
                                         {"ScatterElements", scatter, 3, ELEMENTS},
                                         {"ScatterND", scatter, 3, TUPLES},
                                         {"TensorScatter", tensor_scatter, 2},
                                         {0}};
