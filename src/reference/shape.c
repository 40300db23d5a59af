/* Operators that read a shape, or give the same elements another shape or order. */
#include "reference/families.h"
#include "reference/layout.h"

static void identity(oxr_call *call) { oxr_give(call, 0, call->inputs[0]); }

static int64_t clamped_axis(int64_t axis, int64_t rank) {
  return oxr_clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static void shape(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  int64_t first = clamped_axis(oxr_int(call, "start", 0), x->rank),
          last = clamped_axis(oxr_int(call, "end", x->rank), x->rank);
  oxr_array *y = oxr_new_integers(call, OXR_INT64, OXR_DIMS(OXR_MAX(last - first, 0)));
  OXR_FOR (i, y->count) y->integers[i] = x->dims[first + i];
  oxr_give(call, 0, y);
}

static void size(oxr_call *call) {
  oxr_give(call, 0, oxr_scalar(call, OXR_INT64, (double)call->inputs[0]->count));
}

static void reshape(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list wanted = oxr_list_of(call, 1, "shape");
  OXR_REQUIRE(call, wanted.at, "input 1 is missing");
  oxr_dims dims = {0};
  oxr_add_dims(call, &dims, wanted.count, wanted.at);
  int64_t known = 1, free_axis = -1;
  OXR_FOR (i, dims.rank) {
    if (!dims.at[i] && !oxr_int(call, "allowzero", 0))
      dims.at[i] = x->dims[oxr_axis(call, i, x->rank)];
    if (dims.at[i] == -1 && free_axis < 0)
      free_axis = i;
    else
      known = oxr_times(call, known, dims.at[i]);
  }
  if (free_axis >= 0) dims.at[free_axis] = oxr_divided(call, x->count, known);
  oxr_give(call, 0, oxr_reshaped(call, x, dims.rank, dims.at));
}

static void flatten(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  int64_t axis = oxr_int(call, "axis", 1);
  if (axis != x->rank) axis = oxr_axis(call, axis, x->rank);
  int64_t dims[] = {oxr_span_of(x->dims, 0, axis), oxr_span_of(x->dims, axis, x->rank)};
  oxr_give(call, 0, oxr_reshaped(call, x, 2, dims));
}

static void squeeze(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list axes = oxr_list_of(call, 1, "axes");
  uint64_t chosen = oxr_axes(call, axes, x->rank);
  oxr_dims dims = {0};
  OXR_FOR (i, x->rank) {
    bool dropped = axes.at ? chosen >> i & 1 : x->dims[i] == 1;
    OXR_REQUIRE(call, !dropped || x->dims[i] == 1, "axis %" PRId64 " of %s is not of size 1", i,
                oxr_spelled(call, x));
    if (!dropped) dims.at[dims.rank++] = x->dims[i];
  }
  oxr_give(call, 0, oxr_reshaped(call, x, dims.rank, dims.at));
}

static void unsqueeze(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list axes = oxr_list_of(call, 1, "axes");
  OXR_REQUIRE(call, axes.at, "its axes are missing");
  oxr_dims dims = oxr_dims_of(x);
  oxr_add_dims(call, &dims, axes.count, axes.at);
  uint64_t chosen = oxr_axes(call, axes, dims.rank);
  OXR_REQUIRE(call, __builtin_popcountll(chosen) == axes.count, "an axis is repeated");
  int64_t next = 0;
  OXR_FOR (i, dims.rank) dims.at[i] = chosen >> i & 1 ? 1 : x->dims[next++];
  oxr_give(call, 0, oxr_reshaped(call, x, dims.rank, dims.at));
}

static void transpose(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_list given = oxr_list_of(call, -1, "perm");
  OXR_REQUIRE(call,
              !given.count || (given.count == x->rank &&
                               oxr_axes(call, given, x->rank) == oxr_axes_from(0, x->rank)),
              "perm is no permutation of the axes of %s", oxr_spelled(call, x));
  int64_t order[OXR_MAX_RANK] = {0};
  OXR_FOR (i, x->rank) order[i] = oxr_axis(call, given.count ? given.at[i] : -1 - i, x->rank);
  oxr_give(call, 0, oxr_permuted(call, x, order));
}

static void expand(oxr_call *call) {
  oxr_dims dims = oxr_dims_of(call->inputs[0]);
  oxr_list wanted = oxr_list_of(call, 1, NULL);
  oxr_broadcast_with(call, &dims, wanted.count, wanted.at);
  oxr_give(call, 0, oxr_stretched(call, call->inputs[0], dims.rank, dims.at));
}

static void tile(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  const int64_t *repeats = oxr_index_vector(call, 1, x->rank);
  oxr_view view = {x};
  oxr_dims dims = oxr_dims_of(x);
  OXR_FOR (i, x->rank) {
    dims.at[i] = oxr_times(call, x->dims[i], oxr_size(call, "a repeat", repeats[i], 0));
    oxr_view_axis(&view, repeats[i], 0);
    oxr_view_axis(&view, x->dims[i], oxr_stride(x, i));
  }
  oxr_give(call, 0, oxr_view_array(call, &view, dims.rank, dims.at));
}

static void depth_to_space(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 4, 4);
  int64_t block = oxr_count(call, "blocksize", 0), batch = x->dims[0], height = x->dims[2],
          width = x->dims[3], depth = oxr_divided(call, x->dims[1], block * block);
  bool depth_first = oxr_choice(call, "mode", "DCR CRD");
  x = oxr_reshaped(call, x,
                   OXR_DIMS(batch, depth_first ? depth : block, block, depth_first ? block : depth,
                            height, width));
  x = oxr_permuted(call, x,
                   depth_first ? OXR_ORDER(0, 1, 4, 2, 5, 3) : OXR_ORDER(0, 3, 4, 1, 5, 2));
  oxr_give(call, 0, oxr_reshaped(call, x, OXR_DIMS(batch, depth, height * block, width * block)));
}

static void space_to_depth(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 4, 4);
  int64_t block = oxr_count(call, "blocksize", 0), batch = x->dims[0], depth = x->dims[1],
          height = oxr_divided(call, x->dims[2], block),
          width = oxr_divided(call, x->dims[3], block);
  x = oxr_reshaped(call, x, OXR_DIMS(batch, depth, height, block, width, block));
  x = oxr_permuted(call, x,
                   oxr_choice(call, "mode", "DCR CRD") ? OXR_ORDER(0, 1, 3, 5, 2, 4)
                                                       : OXR_ORDER(0, 3, 5, 1, 2, 4));
  oxr_give(call, 0, oxr_reshaped(call, x, OXR_DIMS(batch, depth * block * block, height, width)));
}

const oxr_operator oxr_shape_rows[] = {{"DepthToSpace", depth_to_space, 1},
                                       {"Expand", expand, 2},
                                       {"Flatten", flatten, 1},
                                       {"Identity", identity, 1, .takes_sequences = true},
                                       {"Reshape", reshape, 1},
                                       {"Shape", shape, 1},
                                       {"Size", size, 1},
                                       {"SpaceToDepth", space_to_depth, 1},
                                       {"Squeeze", squeeze, 1},
                                       {"Tile", tile, 2},
                                       {"Transpose", transpose, 1},
                                       {"Unsqueeze", unsqueeze, 1},
                                       {0}};
