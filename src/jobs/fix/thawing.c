/* Works out which elements of a frozen shape should follow an input. It changes one dimension at a
 * time, and sees which axes of the node's data move. Where that leaves a choice, it makes no edit:
 * a wrong one would run, and give wrong results at every new size. */
#include "jobs/check/sizes.h"
#include "jobs/fix/fixer.h"

/* A shape may be put together by Concat, Unsqueeze and Cast before it is read. */
enum { FURTHEST_READER = 4 };

/* The node's operands and result in one run; NULL where they were not reached. */
typedef struct view {
  const oxr_tensor *data, *shape, *result;
} view;

typedef struct thaw {
  oxr_fixer *fixer;
  const oxr_checker *checker;
  oxr_arena *arena;
  const oxr_step *step;
  oxr_free_dims dims; /* at the sizes that work */
  view old;
  oxr_size_rule rules[OXR_MAX_RANK];
  bool
      is_split[OXR_MAX_RANK]; /* the data's axis holds a size of 1 that has an element of its own */
  bool is_ambiguous;
} thaw;

static const oxr_step *find_reader(const oxr_program *program, const oxr_node *blamed) {
  const oxr_step *step =
      oxr_producer(program, oxr_map_get(&program->by_name, oxr_anchor_of(blamed)));
  for (int i = 0; step && i < FURTHEST_READER && oxr_node_is(step->node, "Concat Unsqueeze Cast");
       i++) {
    const oxr_ids *readers = &oxr_value_at(program, *step->outputs.items)->consumers;
    step = readers->count ? &program->steps.items[*readers->items] : NULL;
  }
  return step && oxr_node_is(step->node, "Reshape Expand") && oxr_operand(step, 1) >= 0 ? step
                                                                                        : NULL;
}

static oxr_status look(const thaw *self, const oxr_free_dims *dims, oxr_input_search *inputs,
                       view *seen) {
  oxr_execution *run;
  int values[] = {oxr_operand(self->step, 0), oxr_operand(self->step, 1),
                  *self->step->outputs.items};
  OXR_TRY(oxr_make_inputs(self->checker, self->arena, dims, 0, inputs));
  OXR_TRY(oxr_fetch(self->arena, self->checker->job, self->checker->program, &inputs->feeds,
                    &(oxr_ids){values, OXR_COUNT(values)}, &run));
  *seen = (view){run->values[values[0]], run->values[values[1]], run->values[values[2]]};
  return OXR_OK;
}

static const char *input_of(const thaw *self, const oxr_free_dim *dim) {
  return oxr_value_at(self->checker->program, dim->value)->name;
}

/* Whether the element already changes with the dimension, or has a rule. */
static bool follows(const thaw *self, const view *other, size_t position) {
  double old = oxr_tensor_at(self->old.shape, position);
  return !self->rules[position].is_kept || old <= 0 || old != oxr_tensor_at(other->shape, position);
}

/* Makes the one element from `first` to `last` that holds the dimension's size follow it. */
static void follow_input(thaw *self, const oxr_free_dim *dim, const view *other, size_t first,
                         size_t last) {
  size_t found = 0, matches = 0;
  for (size_t i = first; i <= last; i++) {
    if (oxr_tensor_at(self->old.shape, i) != (double)dim->size || follows(self, other, i)) continue;
    if (!matches++) found = i;
  }
  /* A batch stays first. */
  if (matches == 1 || (matches && !found && !dim->axis))
    self->rules[found] = (oxr_size_rule){false, 1, input_of(self, dim), (int64_t)dim->axis, 1};
  else
    self->is_ambiguous |= matches > 1;
}

static int64_t product(const oxr_tensor *tensor, size_t end) {
  int64_t all = 1;
  for (size_t i = 0; i < end; i++) all *= tensor->dims[i];
  return all;
}

static bool has_wildcard(const thaw *self) {
  for (size_t i = 0; i < self->old.shape->count; i++)
    if (self->rules[i].is_kept ? oxr_tensor_at(self->old.shape, i) < 0 : self->rules[i].number < 0)
      return true;
  return false;
}

/* Makes an element, which holds an axis of the data whole, grow with that axis. */
static void follow_data(thaw *self, size_t position, size_t axis) {
  int64_t size = self->old.result->dims[position], own = self->old.data->dims[axis];
  const char *data = oxr_value_at(self->checker->program, oxr_operand(self->step, 0))->name;
  oxr_size_rule *rule = &self->rules[position];
  if (!rule->is_kept)
    *rule = rule->number < 0 || !has_wildcard(self) ? (oxr_size_rule){.number = -1} : *rule;
  else if (position == axis && size == own && !oxr_int_attribute(self->step->node, "allowzero", 0))
    *rule = (oxr_size_rule){.number = 0};
  else if (size != own && !has_wildcard(self))
    *rule = (oxr_size_rule){.number = -1};
  else
    *rule = (oxr_size_rule){false, size, data, (int64_t)axis, own};
  if (rule->tensor && size % own == 0)
    *rule = (oxr_size_rule){false, size / own, data, (int64_t)axis, 1};
}

/* In a Reshape, an axis of the data goes into the elements that cover the same strides. */
static void thaw_axis(thaw *self, const oxr_free_dim *dim, const view *other, size_t axis) {
  const oxr_tensor *result = self->old.result;
  int64_t start = product(self->old.data, axis), end = product(self->old.data, axis + 1);
  size_t first = SIZE_MAX, last = 0;
  for (size_t i = 0; i < result->rank; i++) {
    int64_t from = product(result, i), to = product(result, i + 1);
    bool covers = start == end ? from <= start && end <= to : from < end && to > start;
    /* A size of 1 lies on a border. It goes to an element of 1 there, or else to the next. */
    if (start == end && covers && first != SIZE_MAX && (result->dims[first] == 1 || from != start))
      continue;
    if (covers && (first == SIZE_MAX || start == end)) first = i;
    if (covers) last = i;
  }
  if (first == SIZE_MAX) return;
  if (dim->size == 1 && start < end && first && result->dims[first - 1] == 1) {
    self->is_split[axis] = true;
    first--;
  }
  if (first < last || self->is_split[axis]) {
    follow_input(self, dim, other, first, last);
    return;
  }
  double old = oxr_tensor_at(self->old.shape, first);
  if (old > 0 && old == oxr_tensor_at(other->shape, first)) follow_data(self, first, axis);
}

static void thaw_dim(thaw *self, const oxr_free_dim *dim, const view *other, bool fails) {
  const oxr_tensor *data = self->old.data;
  size_t count = self->old.shape->count;
  bool expands = oxr_node_is(self->step->node, "Expand");
  for (size_t axis = 0; axis < data->rank; axis++) {
    if (data->dims[axis] == other->data->dims[axis]) continue;
    if (!expands)
      thaw_axis(self, dim, other, axis);
    else if (axis + count >= data->rank && !follows(self, other, axis + count - data->rank) &&
             data->dims[axis] > 1)
      self->rules[axis + count - data->rank] = (oxr_size_rule){.number = 1};
  }
  if (expands && (fails || dim->size > 1)) follow_input(self, dim, other, 0, count - 1);
}

static bool differs_in(const thaw *self, const oxr_free_dim *dim, const oxr_tensor_set *witness) {
  int position = witness ? oxr_map_get(&witness->positions, input_of(self, dim)) : -1;
  return position >= 0 && witness->entries.items[position].tensor->dims[dim->axis] != dim->size;
}

/* Sizes of 1 go first, since the strides do not show where they went. */
static oxr_status vary_each(thaw *self, const bool *fails) {
  for (size_t turn = 0; turn < 2 * self->dims.count; turn++) {
    int i = (int)(turn % self->dims.count);
    const oxr_free_dim *dim = &self->dims.items[i];
    oxr_free_dims dims;
    oxr_input_search inputs;
    view other;
    if (!oxr_is_resizable(dim) || dim->value < 0 || (dim->size == 1) != (turn < self->dims.count))
      continue;
    OXR_TRY(oxr_resize(self->arena, &self->dims, &(oxr_ids){&i, 1}, oxr_nearby_size(dim), &dims));
    OXR_TRY(look(self, &dims, &inputs, &other));
    if (other.data && other.shape && other.data->rank == self->old.data->rank &&
        other.shape->count == self->old.shape->count)
      thaw_dim(self, dim, &other, fails[i]);
  }
  return OXR_OK;
}

static oxr_status keep_rules(const thaw *self, oxr_kept_edit *kept) {
  oxr_arena *arena = self->fixer->arena;
  const oxr_node *node = self->step->node;
  bool changes = false;
  for (size_t i = 0; i < self->old.shape->count; i++) {
    oxr_size_rule rule = self->rules[i];
    changes |= !rule.is_kept;
    if (rule.tensor) OXR_NEED(rule.tensor = oxr_format(arena, "%s", rule.tensor));
    OXR_PUSH(arena, kept->edit.shape, rule);
  }
  if (!changes || self->is_ambiguous) return OXR_OK;
  const char *anchor = oxr_format(arena, "%s", oxr_anchor_of(node)),
             *label = oxr_format(arena, "%s", oxr_node_label(node));
  OXR_NEED(anchor && label && (kept->op_type = oxr_format(arena, "%s", node->op_type)));
  OXR_PUSH(arena, kept->edit.anchors, anchor);
  OXR_PUSH(arena, kept->labels, label);
  return OXR_OK;
}

oxr_status oxr_plan_thaw(oxr_fixer *fixer, const oxr_round *round, const oxr_draft_finding *fault,
                         oxr_kept_edit *kept) {
  const oxr_checker *checker = &round->checker;
  thaw *self;
  bool *fails;
  oxr_input_search inputs;
  OXR_NEW(round->arena, self, 1);
  *self = (thaw){fixer, checker, round->arena,
                 fault->nodes.count ? find_reader(checker->program, *fault->nodes.items) : NULL};
  if (!self->step) return OXR_OK;
  OXR_NEW(self->arena, fails, checker->inputs.dims.count);
  OXR_EACH (dim, checker->inputs.dims) {
    size_t position = self->dims.count;
    fails[position] = dim->value >= 0 && differs_in(self, dim, fault->witness);
    OXR_PUSH(self->arena, self->dims, *dim);
    if (fails[position] && fault->reason == OXR_WHY_BATCH_FOLDED)
      self->dims.items[position].size = 1;
  }
  OXR_TRY(look(self, &self->dims, &inputs, &self->old));
  if (!self->old.result || !self->old.result->count || !self->old.shape->count ||
      self->old.shape->count > OXR_MAX_RANK)
    return OXR_OK;
  for (size_t i = 0; i < self->old.shape->count; i++) self->rules[i].is_kept = true;
  OXR_TRY(vary_each(self, fails));
  OXR_TRY(oxr_set_of_feeds(fixer->arena, checker->program, &inputs.feeds, &kept->old_inputs,
                           fixer->job->error));
  return keep_rules(self, kept);
}
