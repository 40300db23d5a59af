/* Tracing writes a size into other nodes too: the divisor of a mean, the index of the last token.
 * While a Reshape failed at other sizes, those could do no harm. Once it is freed, they would give
 * wrong results in silence. */
#include "jobs/fix/frozen.h"

#include <inttypes.h>

/* A sum may be cast, reshaped or scaled before it is divided. */
enum { FURTHEST_SUM = 3 };
static const double FLOAT16_ROUNDING = 1e-3;

/* Returns the old size of that axis if it moves, and otherwise 0. */
static int64_t moving_size(const oxr_size_views *views, int value, int64_t axis) {
  const oxr_sighting *seen = oxr_view_of(views, -1, value);
  axis = seen ? oxr_from_front(axis, (int)seen->shape.rank) : -1;
  return axis >= 0 && oxr_axis_moves(views, -1, value, (size_t)axis) ? seen->shape.dims[axis] : 0;
}

/* Returns an element of a list of integers that is the same at every size, or `usual`. */
static double fixed_item(const oxr_size_views *views, int value, size_t position, double usual) {
  const oxr_sighting *old = oxr_view_of(views, -1, value);
  if (!old || !old->list || position >= old->list->count) return usual;
  double item = oxr_tensor_at(old->list, position);
  for (int dim = 0; dim < (int)views->sizes->dims.count; dim++) {
    const oxr_sighting *other = oxr_view_of(views, dim, value);
    if (other && other->list && position < other->list->count &&
        oxr_tensor_at(other->list, position) != item)
      return usual;
  }
  return item;
}

/* Each of these returns the old size that the node seems to hold, or 0. */

static int64_t held_as_index(const oxr_size_views *views, const oxr_step *step) {
  enum { STARTS = 1, ENDS, AXES };
  int data = oxr_operand(step, 0);
  if (oxr_node_is(step->node, "Gather")) {
    int64_t size = moving_size(views, data, oxr_int_attribute(step->node, "axis", 0));
    const oxr_sighting *indices = oxr_view_of(views, -1, oxr_operand(step, 1));
    size_t last = indices && indices->list ? indices->list->count - 1 : 0;
    return size > 1 && fixed_item(views, oxr_operand(step, 1), last, NAN) + 1 == (double)size ? size
                                                                                              : 0;
  }
  for (size_t i = 0; i < OXR_MAX_RANK; i++) {
    int64_t size =
        moving_size(views, data, (int64_t)fixed_item(views, oxr_operand(step, AXES), i, (double)i));
    double start = fixed_item(views, oxr_operand(step, STARTS), i, NAN),
           end = fixed_item(views, oxr_operand(step, ENDS), i, NAN);
    if (size && (end == (double)size ||
                 (size > 2 && (end + 1 == (double)size || start + 1 == (double)size))))
      return size;
  }
  return 0;
}

/* A pool over the whole of an axis, or a Resize to a size that came of the input's. */
static int64_t held_as_extent(const oxr_size_views *views, const oxr_step *step) {
  const oxr_attribute *kernel = oxr_find_attribute(&step->node->attributes, "kernel_shape");
  for (size_t axis = 0; axis < OXR_MAX_RANK; axis++) {
    int64_t size = moving_size(views, oxr_operand(step, 0), (int64_t)axis);
    if (!size) continue;
    if (kernel ? axis >= 2 && axis - 2 < kernel->ints.count &&
                     kernel->ints.items[axis - 2] == size && size > 1
               : !oxr_axis_moves(views, -1, *step->outputs.items, axis))
      return size;
  }
  return 0;
}

/* Returns the number of elements that a sum before the value adds up, if that moves. */
static int64_t moving_count(const oxr_size_views *views, int value) {
  const oxr_step *step = oxr_producer(views->program, value);
  for (int i = 0; step && i < FURTHEST_SUM && !oxr_node_is(step->node, "ReduceSum ReduceSumSquare");
       i++)
    step = oxr_producer(views->program, oxr_operand(step, 0));
  if (!step || !oxr_node_is(step->node, "ReduceSum ReduceSumSquare")) return 0;
  size_t counts[2] = {0};
  for (int dim = -1; dim < (int)views->sizes->dims.count; dim++) {
    const oxr_sighting *all = oxr_view_of(views, dim, oxr_operand(step, 0)),
                       *sums = oxr_view_of(views, dim, *step->outputs.items);
    size_t terms, results;
    if (!all || !sums || !oxr_shape_count(all->shape, &terms) ||
        !oxr_shape_count(sums->shape, &results) || !results)
      continue;
    counts[dim >= 0] = terms / results;
    if (dim >= 0 && counts[1] != counts[0]) return (int64_t)counts[0];
  }
  return 0;
}

static bool is_near(double number, double form) {
  return form > 0 &&
         (fabs(number / form - 1) < FLOAT16_ROUNDING || fabs(number * form - 1) < FLOAT16_ROUNDING);
}

/* Whether some axis has that size for every input, as a head's does, which explains the number. */
static bool is_fixed_size(const oxr_size_views *views, int64_t size) {
  for (int value = 0; value < (int)views->program->values.count; value++) {
    const oxr_sighting *seen = oxr_view_of(views, -1, value);
    for (size_t axis = 1;
         seen && !oxr_value_at(views->program, value)->is_fixed && axis < seen->shape.rank; axis++)
      if (seen->shape.dims[axis] == size && !oxr_axis_moves(views, -1, value, axis)) return true;
  }
  return false;
}

static int64_t held_as_factor(const oxr_size_views *views, const oxr_step *step) {
  for (size_t side = 0; side < 2; side++) {
    const oxr_sighting *factor = oxr_view_of(views, -1, oxr_operand(step, side));
    if (!factor || !factor->value || factor->value->count != 1 || !oxr_is_float(factor->dtype))
      continue;
    double number = fabs(oxr_tensor_at(factor->value, 0)),
           count = (double)moving_count(views, oxr_operand(step, 1 - side));
    if (is_near(number, count) || is_near(number, count - 1) || is_near(number, sqrt(count)))
      return (int64_t)count;
    /* Halves and doubles are everywhere. */
    OXR_EACH (dim, views->sizes->dims) {
      double size = (double)dim->size;
      if (dim->size > 2 && !is_near(number, 2) && !is_near(number, 1) &&
          (is_near(number, log(size)) || ((is_near(number, size) || is_near(number, sqrt(size))) &&
                                          !is_fixed_size(views, dim->size))))
        return dim->size;
    }
  }
  return 0;
}

oxr_status oxr_note_leftovers(const oxr_size_views *views, oxr_arena *arena, oxr_report *report,
                              size_t *count) {
  OXR_EACH (step, views->program->steps) {
    int64_t size = !step->is_live                            ? 0
                   : oxr_node_is(step->node, "Gather Slice") ? held_as_index(views, step)
                   : oxr_node_is(step->node, "Mul Div")      ? held_as_factor(views, step)
                   : oxr_node_is(step->node, "MaxPool AveragePool LpPool Resize")
                       ? held_as_extent(views, step)
                       : 0;
    if (!size) continue;
    oxr_draft_finding note = oxr_new_finding(
        OXR_WHY_SIZE_LEFT, false,
        oxr_format(arena,
                   "it seems to be written for a size of %" PRId64 ", and would run at others",
                   size));
    OXR_TRY(oxr_blame_node(arena, &note, step->node));
    OXR_TRY(oxr_add_finding(report, &note));
    ++*count;
  }
  return OXR_OK;
}
