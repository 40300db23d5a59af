/* Reading elements at indices that are data. */
#include "reference/families.h"
#include "reference/indexing.h"

static const int64_t *indices_in(oxr_call *call, const oxr_array *indices) {
  OXR_REQUIRE(call, oxr_is_integer(indices->dtype), "its indices are %s, not integers",
              oxr_spelled(call, indices));
  return oxr_whole_numbers(call, indices);
}

oxr_array *oxr_gathered(oxr_call *call, const oxr_array *data, const oxr_array *indices,
                        int64_t axis) {
  axis = oxr_axis(call, axis, data->rank);
  const int64_t *given = indices_in(call, indices);
  int64_t *positions = OXR_ROOM(call, int64_t, indices->count);
  OXR_FOR (i, indices->count) positions[i] = oxr_index(call, given[i], data->dims[axis]);
  oxr_dims dims = {0};
  oxr_add_dims(call, &dims, axis, data->dims);
  oxr_add_dims(call, &dims, indices->rank, indices->dims);
  oxr_add_dims(call, &dims, data->rank - axis - 1, data->dims + axis + 1);
  return oxr_reshaped(call, oxr_picked(call, data, axis, indices->count, positions, NULL),
                      dims.rank, dims.at);
}

oxr_addresses oxr_address_elements(oxr_call *call) {
  const oxr_array *data = call->inputs[0], *indices = oxr_ranked(call, 1, data->rank, data->rank);
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", 0), data->rank);
  OXR_FOR (i, data->rank)
    OXR_REQUIRE(call, i == axis || indices->dims[i] <= data->dims[i],
                "its indices, %s, reach beyond its data, %s", oxr_spelled(call, indices),
                oxr_spelled(call, data));
  const int64_t *given = indices_in(call, indices);
  oxr_addresses result = {indices->count, 1, OXR_ROOM(call, int64_t, indices->count),
                          oxr_dims_of(indices)};
  OXR_FOR (i, indices->count) {
    int64_t rest = i, stride = 1;
    for (int64_t k = data->rank - 1; k >= 0; rest /= indices->dims[k], stride *= data->dims[k--])
      result.slices[i] +=
          stride * (k == axis ? oxr_index(call, given[i], data->dims[k]) : rest % indices->dims[k]);
  }
  return result;
}

oxr_addresses oxr_address_tuples(oxr_call *call, int64_t batch_axes) {
  const oxr_array *data = call->inputs[0], *indices = oxr_ranked(call, 1, 1, OXR_MAX_RANK);
  int64_t last = indices->rank - 1, depth = indices->dims[last];
  OXR_REQUIRE(call, batch_axes >= 0 && batch_axes <= last && batch_axes + depth <= data->rank,
              "its indices, %s, do not address %s with %" PRId64 " batch axes",
              oxr_spelled(call, indices), oxr_spelled(call, data), batch_axes);
  OXR_FOR (i, batch_axes)
    OXR_REQUIRE(call, data->dims[i] == indices->dims[i], "the batch axes of %s and %s differ",
                oxr_spelled(call, data), oxr_spelled(call, indices));
  const int64_t *given = indices_in(call, indices);
  oxr_addresses result = {oxr_span_of(indices->dims, 0, last),
                          oxr_stride(data, batch_axes + depth - 1)};
  oxr_add_dims(call, &result.dims, last, indices->dims);
  oxr_add_dims(call, &result.dims, data->rank - batch_axes - depth,
               data->dims + batch_axes + depth);
  result.slices = OXR_ROOM(call, int64_t, result.count);
  OXR_FOR (i, result.count) {
    int64_t slice = i / oxr_span_of(indices->dims, batch_axes, last);
    OXR_FOR (k, depth) {
      int64_t size = data->dims[batch_axes + k];
      slice = slice * size + oxr_index(call, given[i * depth + k], size);
    }
    result.slices[i] = slice;
  }
  return result;
}

static void gather(oxr_call *call) {
  oxr_give(call, 0, oxr_gathered(call, call->inputs[0], call->inputs[1], oxr_int(call, "axis", 0)));
}

enum { ELEMENTS, TUPLES };

static void gather_addressed(oxr_call *call) {
  const oxr_array *data = call->inputs[0];
  oxr_addresses at = call->op->variant == TUPLES
                         ? oxr_address_tuples(call, oxr_int(call, "batch_dims", 0))
                         : oxr_address_elements(call);
  oxr_array *y = oxr_blank_array(call, data->dtype, data->held, at.dims.rank, at.dims.at);
  OXR_FOR (i, at.count) oxr_move(y, i * at.run, data, at.slices[i] * at.run, at.run);
  oxr_give(call, 0, y);
}

static void compress(oxr_call *call) {
  const oxr_array *x = call->inputs[0], *condition = oxr_ranked(call, 1, 1, 1);
  if (!oxr_attribute_of(call, "axis")) x = oxr_reshaped(call, x, OXR_DIMS(x->count));
  int64_t axis = oxr_axis(call, oxr_int(call, "axis", 0), x->rank), count = 0;
  const int64_t *chosen = oxr_whole_numbers(call, condition);
  int64_t *positions = OXR_ROOM(call, int64_t, condition->count);
  OXR_FOR (i, condition->count)
    if (chosen[i]) positions[count++] = oxr_index(call, i, x->dims[axis]);
  oxr_give(call, 0, oxr_picked(call, x, axis, count, positions, NULL));
}

static void non_zero(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  const double *numbers = x->dtype == OXR_STRING ? NULL : oxr_reals(call, x);
  int64_t *found = OXR_ROOM(call, int64_t, x->count), count = 0;
  OXR_FOR (i, x->count)
    if (numbers ? numbers[i] != 0 : x->strings[i].size != 0) found[count++] = i;
  oxr_array *y = oxr_new_integers(call, OXR_INT64, OXR_DIMS(x->rank, count));
  OXR_FOR (axis, x->rank) {
    int64_t stride = oxr_stride(x, axis);
    OXR_FOR (i, count) y->integers[axis * count + i] = found[i] / stride % x->dims[axis];
  }
  oxr_give(call, 0, y);
}

static void one_hot(oxr_call *call) {
  const oxr_array *indices = call->inputs[0],
                  *values = oxr_shaped(call, call->inputs[2], OXR_DIMS(2));
  int64_t depth = oxr_size(call, "the depth", oxr_integer_input(call, 1, 0), 0);
  const int64_t *given = oxr_whole_numbers(call, indices);
  oxr_dims dims = oxr_dims_of(indices);
  oxr_add_dims(call, &dims, 1, &depth);
  oxr_array *y = oxr_blank_array(call, values->dtype, values->held, dims.rank, dims.at);
  OXR_FOR (i, indices->count) {
    int64_t hot = given[i] < 0 && call->opset >= 11 ? given[i] + depth : given[i];
    OXR_FOR (k, depth) oxr_move(y, i * depth + k, values, k == hot, 1);
  }
  oxr_give(call, 0, oxr_moved_axis(call, y, -1, oxr_int(call, "axis", -1)));
}

const oxr_operator oxr_gather_rows[] = {{"Compress", compress, 2},
                                        {"Gather", gather, 2},
                                        {"GatherElements", gather_addressed, 2, ELEMENTS},
                                        {"GatherND", gather_addressed, 2, TUPLES},
                                        {"NonZero", non_zero, 1},
                                        {"OneHot", one_hot, 3},
                                        {0}};
