/* Padding, by itself and in convolutions and pools. */
#include "rewrite/forms.h"

/* From this opset on, Pad's amounts are an input. No wider edge is put together from slices. */
enum { PADS_INPUT = 11, WIDEST_EDGE = 64 };

typedef struct window {
  size_t axes; /* those after the batch and the channels */
  int64_t pads[2 * OXR_MAX_RANK];
} window;

static int64_t listed(const oxr_node *node, const char *name, size_t position, int64_t usual) {
  const oxr_attribute *list = oxr_find_attribute(&node->attributes, name);
  return list && position < list->ints.count ? list->ints.items[position] : usual;
}

/* Finds the pads that give the same windows without auto_pad and ceil_mode. */
static bool find_pads(const oxr_rewriter *self, window *found) {
  const oxr_node *node = self->node;
  const oxr_fact x = oxr_input_fact(self, 0), weight = oxr_input_fact(self, 1);
  bool is_upper = oxr_attribute_is(node, "auto_pad", "SAME_UPPER"),
       is_same = is_upper || oxr_attribute_is(node, "auto_pad", "SAME_LOWER");
  if (x.rank < 3) return false;
  found->axes = (size_t)x.rank - 2;
  for (size_t i = 0; i < found->axes; i++) {
    int64_t kernel =
                listed(node, "kernel_shape", i, weight.rank == x.rank ? weight.dims[i + 2] : -1),
            stride = listed(node, "strides", i, 1), size = x.dims[i + 2],
            reach = (kernel - 1) * listed(node, "dilations", i, 1) + 1,
            before = listed(node, "pads", i, 0), after = listed(node, "pads", i + found->axes, 0);
    bool rounds_up = oxr_int_attribute(node, "ceil_mode", 0) && stride > 1;
    if (kernel < 1 || stride < 1 || (size < 0 && stride > 1 && (is_same || rounds_up)))
      return false;
    if (is_same) {
      int64_t total = OXR_MAX(reach - 1 - (stride > 1 ? (size - 1) % stride : 0), 0);
      before = is_upper ? total / 2 : total - total / 2;
      after = total - before;
    } else if (rounds_up) {
      int64_t last = (size + before + after - reach + stride - 1) / stride * stride;
      if (last >= size + before) last -= stride;
      after = OXR_MAX(last + reach - size - before, 0);
    }
    found->pads[i] = before;
    found->pads[i + found->axes] = after;
  }
  return true;
}

static const char *without_padding(oxr_rewriter *self) {
  const char *y =
      oxr_set_attribute(self, oxr_emit_again(self), (oxr_attribute){.name = "auto_pad"});
  y = oxr_set_attribute(self, y, (oxr_attribute){.name = "ceil_mode"});
  return oxr_set_attribute(self, y, (oxr_attribute){.name = "pads"});
}

/* An average counts the pads that it is given, but not what ceil_mode adds. */
static bool counts_pads(const oxr_node *node) {
  return oxr_int_attribute(node, "count_include_pad", 0);
}

const char *oxr_spell_pads(oxr_rewriter *self) {
  window found;
  bool rounds_up = oxr_int_attribute(self->node, "ceil_mode", 0);
  if ((!rounds_up && !oxr_find_attribute(&self->node->attributes, "auto_pad")) ||
      (rounds_up && counts_pads(self->node)) || !find_pads(self, &found))
    return NULL;
  return oxr_set_ints(self, without_padding(self), "pads", 2 * found.axes, found.pads);
}

static const char *emit_pad(oxr_rewriter *self, const char *x, size_t rank, const int64_t *pads,
                            const char *filling) {
  if (self->opset < PADS_INPUT) return NULL;
  const char *y = OXR_EMIT(self, "Pad", x, oxr_emit_integers(self, 2 * rank, pads));
  return oxr_set_input(self, y, 2, filling);
}

/* Gives the input with the node's padding around it. */
static const char *padded_input(oxr_rewriter *self) {
  window found;
  int64_t pads[2 * OXR_MAX_RANK] = {0};
  oxr_dtype dtype = oxr_input_fact(self, 0).dtype;
  bool is_average = oxr_node_is(self->node, "AveragePool");
  if (!find_pads(self, &found) || self->node->outputs.count > 1 ||
      (is_average && (!counts_pads(self->node) || oxr_int_attribute(self->node, "ceil_mode", 0))))
    return NULL;
  size_t rank = found.axes + 2;
  for (size_t i = 0; i < found.axes; i++) {
    pads[i + 2] = found.pads[i];
    pads[rank + i + 2] = found.pads[found.axes + i];
  }
  double filling = !oxr_node_is(self->node, "MaxPool") ? 0
                   : oxr_is_float(dtype)               ? -INFINITY
                                                       : oxr_lowest(dtype);
  for (size_t i = 0; i < 2 * rank; i++)
    if (pads[i])
      return emit_pad(self, oxr_input_at(self, 0), rank, pads,
                      oxr_emit_number(self, dtype, filling));
  return oxr_input_at(self, 0);
}

const char *oxr_pad_first(oxr_rewriter *self) {
  const char *x = padded_input(self);
  return x == oxr_input_at(self, 0) ? NULL : oxr_set_input(self, without_padding(self), 0, x);
}

const char *oxr_max_pool_by_slices(oxr_rewriter *self) {
  const char *x = padded_input(self);
  for (int axis = 2; x && axis < oxr_input_fact(self, 0).rank; axis++) {
    size_t at = (size_t)axis - 2;
    int64_t taps = listed(self->node, "kernel_shape", at, 0),
            gap = listed(self->node, "dilations", at, 1);
    const char *largest = NULL;
    for (int64_t tap = 0; taps <= WIDEST_EDGE && tap < taps; tap++) {
      int64_t end = tap + 1 < taps ? (tap + 1 - taps) * gap : INT32_MAX;
      const char *part =
          oxr_emit_slice(self, x, axis, tap * gap, end, listed(self->node, "strides", at, 1));
      largest = tap ? OXR_EMIT(self, "Max", largest, part) : part;
    }
    x = largest;
  }
  return x;
}

/* Adds the slices that fill one end of an axis. */
static void add_edge(oxr_rewriter *self, const char *x, int64_t axis, int64_t width, bool is_end,
                     const char **parts, size_t *count) {
  if (width <= 0) return;
  if (oxr_attribute_is(self->node, "mode", "reflect")) {
    parts[(*count)++] = is_end ? oxr_emit_slice(self, x, axis, -2, -2 - width, -1)
                               : oxr_emit_slice(self, x, axis, width, 0, -1);
    return;
  }
  bool wraps = oxr_attribute_is(self->node, "mode", "wrap");
  int64_t taken = wraps ? width : 1;
  const char *part = is_end != wraps ? oxr_emit_slice(self, x, axis, -taken, INT32_MAX, 1)
                                     : oxr_emit_slice(self, x, axis, 0, taken, 1);
  for (int64_t i = 0; i < width / taken; i++) parts[(*count)++] = part;
}

/* Reads the amounts for every axis. */
static bool read_pads(const oxr_rewriter *self, int rank, int64_t *pads) {
  int64_t given[OXR_MAX_RANK], axes[OXR_MAX_RANK];
  int count = oxr_given_integers(self, "pads", 1, given),
      named = oxr_given_integers(self, "axes", 3, axes), half = named ? named : rank;
  if (rank < 1 || named < 0 || count != 2 * half) return false;
  for (int i = 0; i < half; i++) {
    int64_t axis = named ? oxr_from_front(axes[i], rank) : i;
    if (axis < 0 || given[i] > WIDEST_EDGE || given[i + half] > WIDEST_EDGE) return false;
    pads[axis] = given[i];
    pads[axis + rank] = given[i + half];
  }
  return true;
}

const char *oxr_pad_by_slices(oxr_rewriter *self) {
  int rank = oxr_input_fact(self, 0).rank;
  int64_t pads[2 * OXR_MAX_RANK] = {0};
  bool fills = !oxr_find_attribute(&self->node->attributes, "mode") ||
               oxr_attribute_is(self->node, "mode", "constant");
  const char *x = read_pads(self, rank, pads) ? oxr_input_at(self, 0) : NULL;
  for (int axis = 0; x && axis < rank; axis++) {
    int64_t *before = &pads[axis], *after = &pads[axis + rank];
    const char *parts[2 * WIDEST_EDGE + 1];
    size_t count = 0;
    if (*before < 0 || *after < 0)
      x = oxr_emit_slice(self, x, axis, OXR_MAX(-*before, 0), *after < 0 ? *after : INT32_MAX, 1);
    *before = OXR_MAX(*before, 0);
    *after = OXR_MAX(*after, 0);
    if (fills) continue;
    add_edge(self, x, axis, *before, false, parts, &count);
    parts[count++] = x;
    add_edge(self, x, axis, *after, true, parts, &count);
    x = oxr_emit_concat(self, count, parts, axis);
  }
  return x && fills ? emit_pad(self, x, (size_t)rank, pads, oxr_input_at(self, 2)) : x;
}
