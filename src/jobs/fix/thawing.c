/* Works out which elements of a frozen shape should follow an input, from the axes of the node's
 * data that move. Where that leaves a choice, it makes no edit: a wrong one would run, and give
 * wrong results at every new size. */
#include "data/constants.h"
#include "jobs/fix/frozen.h"

typedef struct thaw {
  const oxr_size_views *views;
  const oxr_step *step;
  oxr_ids ancestors;
  oxr_shape data, result; /* at the old sizes */
  const oxr_tensor *shape;
  int dim; /* that is being changed */
  const oxr_tensor *other_shape;
  oxr_size_rule rules[OXR_MAX_RANK];
  bool is_split[OXR_MAX_RANK]; /* the data's axis holds a size of 1 that has its own element */
  bool is_ambiguous;
} thaw;

/* Whether the element is a number that does not change with the dimension. */
static bool is_frozen(const thaw *self, size_t position) {
  double old = oxr_tensor_at(self->shape, position);
  return old > 0 && old == oxr_tensor_at(self->other_shape, position);
}

/* Makes the one element from `first` to `last` that holds `size` follow that axis. */
static bool follow(thaw *self, oxr_size_rule rule, int64_t size, size_t first, size_t last) {
  size_t found = 0, matches = 0;
  for (size_t i = first; i <= last; i++)
    if (oxr_tensor_at(self->shape, i) == (double)size && self->rules[i].is_kept &&
        is_frozen(self, i) && !matches++)
      found = i;
  /* A batch stays first. */
  if (matches == 1 || (matches && !found && !rule.axis))
    self->rules[found] = rule;
  else
    self->is_ambiguous |= matches > 1;
  return matches;
}

static bool follows_one_dim(const thaw *self, int value, size_t axis) {
  for (int dim = 0; dim < (int)self->views->sizes->dims.count; dim++)
    if (oxr_axis_moves(self->views, dim, value, axis) != (dim == self->dim)) return false;
  return true;
}

/* An element holds the dimension's own size, or one that came of it, as after a stride. */
static void follow_source(thaw *self, size_t first, size_t last) {
  const oxr_program *program = self->views->program;
  const oxr_frozen_dim *dim = &self->views->sizes->dims.items[self->dim];
  if (follow(self, (oxr_size_rule){false, 1, dim->input, dim->axis, 1}, dim->size, first, last))
    return;
  OXR_EACH (index, self->ancestors) {
    int value = oxr_operand(&program->steps.items[*index], 0);
    const oxr_sighting *seen = oxr_view_of(self->views, -1, value);
    for (size_t axis = 0; seen && axis < seen->shape.rank; axis++) {
      const oxr_size_rule rule = {false, 1, oxr_value_at(program, value)->name, (int64_t)axis, 1};
      if (seen->shape.dims[axis] > 1 && follows_one_dim(self, value, axis) &&
          follow(self, rule, seen->shape.dims[axis], first, last))
        return;
    }
  }
}

static int64_t product(oxr_shape shape, size_t end) {
  int64_t all = 1;
  for (size_t i = 0; i < end; i++) all *= shape.dims[i];
  return all;
}

static bool has_wildcard(const thaw *self) {
  for (size_t i = 0; i < self->shape->count; i++)
    if (self->rules[i].is_kept ? oxr_tensor_at(self->shape, i) < 0 : self->rules[i].number < 0)
      return true;
  return false;
}

/* Makes an element, which holds an axis of the data whole, grow with that axis. */
static void follow_data(thaw *self, size_t position, size_t axis) {
  int64_t size = self->result.dims[position], own = self->data.dims[axis];
  const char *data = oxr_value_at(self->views->program, oxr_operand(self->step, 0))->name;
  oxr_size_rule *rule = &self->rules[position];
  bool is_multiple = size % own == 0;
  if (!rule->is_kept && rule->tensor == data && rule->axis == (int64_t)axis) return;
  if (position == axis && size == own && !oxr_int_attribute(self->step->node, "allowzero", 0) &&
      (rule->is_kept || !rule->number))
    *rule = (oxr_size_rule){.number = 0};
  else if ((size != own || !rule->is_kept) && !has_wildcard(self))
    *rule = (oxr_size_rule){.number = -1};
  else if (rule->is_kept)
    *rule = (oxr_size_rule){false, is_multiple ? size / own : size, data, (int64_t)axis,
                            is_multiple ? 1 : own};
}

/* In a Reshape, an axis of the data goes into the elements that cover the same strides. */
static void thaw_axis(thaw *self, size_t axis) {
  const oxr_shape result = self->result;
  int64_t start = product(self->data, axis), end = product(self->data, axis + 1);
  size_t first = SIZE_MAX, last = 0;
  for (size_t i = 0; i < result.rank; i++) {
    int64_t from = product(result, i), to = product(result, i + 1);
    if (start == end ? from > start || end > to : from >= end || to <= start) continue;
    /* A size of 1 lies on a border. It goes to an element of 1 there, or else to the next. */
    if (start == end && first != SIZE_MAX && (result.dims[first] == 1 || from != start)) continue;
    if (first == SIZE_MAX || start == end) first = i;
    last = i;
  }
  if (first == SIZE_MAX) return;
  if (self->views->sizes->dims.items[self->dim].size == 1 && start < end && first &&
      result.dims[first - 1] == 1) {
    self->is_split[axis] = true;
    first--;
  }
  bool is_taken_up = false;
  for (size_t i = first; i <= last; i++)
    is_taken_up |= oxr_tensor_at(self->shape, i) != oxr_tensor_at(self->other_shape, i);
  if (is_taken_up) return;
  if (first < last || self->is_split[axis])
    follow_source(self, first, last);
  else if (is_frozen(self, first))
    follow_data(self, first, axis);
}

static void thaw_dim(thaw *self) {
  const oxr_sighting *shape = oxr_view_of(self->views, self->dim, oxr_operand(self->step, 1));
  size_t count = self->shape->count, rank = self->data.rank;
  bool expands = oxr_node_is(self->step->node, "Expand"), moves = false;
  if (!shape || !shape->list || shape->list->count != count ||
      !oxr_view_of(self->views, self->dim, oxr_operand(self->step, 0)))
    return;
  self->other_shape = shape->list;
  for (size_t i = 0; i < count; i++)
    moves |= oxr_tensor_at(self->shape, i) != oxr_tensor_at(self->other_shape, i);
  for (size_t axis = 0; axis < rank; axis++) {
    if (!oxr_axis_moves(self->views, self->dim, oxr_operand(self->step, 0), axis)) continue;
    moves |= self->data.dims[axis] == 1;
    if (!expands)
      thaw_axis(self, axis);
    else if (axis + count >= rank && self->data.dims[axis] > 1 &&
             is_frozen(self, axis + count - rank))
      self->rules[axis + count - rank] = (oxr_size_rule){.number = 1};
  }
  if (expands && !moves) follow_source(self, 0, count - 1);
}

oxr_status oxr_plan_thaw(oxr_arena *arena, const oxr_size_views *views, const oxr_step *step,
                         oxr_edit *edit, bool *is_ambiguous) {
  const oxr_sighting *data = oxr_view_of(views, -1, oxr_operand(step, 0)),
                     *shape = oxr_view_of(views, -1, oxr_operand(step, 1)),
                     *result = oxr_view_of(views, -1, *step->outputs.items);
  size_t dims = views->sizes->dims.count, elements;
  bool changes = false;
  *is_ambiguous = false;
  if (!data || !shape || !result || !shape->list || !shape->list->count ||
      !oxr_shape_count(result->shape, &elements) || !elements)
    return OXR_OK;
  thaw self = {views, step, .data = data->shape, .result = result->shape, .shape = shape->list};
  OXR_TRY(oxr_list_ancestors(views->old.arena, views->program, step, &self.ancestors));
  for (size_t i = 0; i < self.shape->count; i++) self.rules[i].is_kept = true;
  /* Sizes of 1 go first, since the strides do not show where they went. */
  for (size_t turn = 0; turn < 2 * dims; turn++) {
    self.dim = (int)(turn % dims);
    if ((views->sizes->dims.items[self.dim].size == 1) == (turn < dims)) thaw_dim(&self);
  }
  *is_ambiguous = self.is_ambiguous;
  for (size_t i = 0; i < self.shape->count; i++) changes |= !self.rules[i].is_kept;
  for (size_t i = 0; changes && !self.is_ambiguous && i < self.shape->count; i++) {
    oxr_size_rule rule = self.rules[i];
    if (rule.tensor) OXR_NEED(rule.tensor = oxr_format(arena, "%s", rule.tensor));
    OXR_PUSH(arena, edit->shape, rule);
  }
  return OXR_OK;
}
