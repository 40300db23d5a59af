/* Surveys the bodies of If, Loop and Scan. */
#include "jobs/check/survey.h"

/* Each iteration costs a few sessions. */
enum { MOST_ITERATIONS = 256 };

typedef struct entry {
  oxr_visit *visit;
  const oxr_program *body;
  size_t first_state, states; /* the body's inputs that come from its own outputs */
  size_t first_result;        /* the position of the first of those outputs */
  oxr_arena arenas[2];        /* of this iteration and the one before */
  oxr_execution *last;
  oxr_taint *last_taints;
} entry;

static const oxr_tensor *operand(const oxr_visit *visit, size_t position) {
  int value = oxr_operand(visit->step, position);
  return value < 0 ? NULL : visit->values[value];
}

static int64_t listed(const oxr_node *node, const char *name, size_t position) {
  const oxr_attribute *list = oxr_find_attribute(&node->attributes, name);
  return list && position < list->ints.count ? list->ints.items[position] : 0;
}

/* Makes a loop's counter or condition, of the rank that the body declares. */
static oxr_tensor *scalar_for(const entry *self, size_t position, oxr_dtype dtype, double number) {
  const oxr_tensor_type *type =
      oxr_declared_tensor(oxr_value_at(self->body, self->body->inputs.items[position])->declared);
  oxr_tensor *tensor = oxr_tensor_new(
      dtype, (oxr_shape){type && type->shape && type->shape->dims.count, (const int64_t[]){1}});
  if (tensor) oxr_encode(dtype, tensor->data, 0, 1, &number);
  return tensor;
}

/* Gets one input of the body for an iteration. Leaves NULL past the end of a Scan's input, or if
 * that cannot be sliced. */
static oxr_status body_input(const entry *self, oxr_arena *arena, size_t position, size_t round,
                             const oxr_tensor **tensor, oxr_taint *taint) {
  const oxr_visit *visit = self->visit;
  bool is_state = position >= self->first_state && position < self->first_state + self->states;
  if (is_state && round) {
    int output = self->body->outputs.items[self->first_result + position - self->first_state];
    *tensor = self->last->values[output];
    *taint = self->last_taints[output];
    return *tensor ? oxr_tensor_keep(arena, oxr_tensor_retain(*tensor)) : OXR_OK;
  }
  if (position < self->first_state) {
    *tensor =
        position ? scalar_for(self, 1, OXR_BOOL, 1) : scalar_for(self, 0, OXR_INT64, (double)round);
    return oxr_tensor_keep(arena, (oxr_tensor *)*tensor);
  }
  const oxr_tensor *whole = operand(visit, position);
  if (whole) *taint = oxr_taint_of(visit, oxr_operand(visit->step, position));
  *tensor = is_state ? whole : NULL;
  if (is_state || !whole || !oxr_is_real(whole->dtype) || oxr_dtype_of(whole->dtype)->bits < 8)
    return OXR_OK;
  int64_t axis = listed(visit->step->node, "scan_input_axes", position - self->states);
  if (axis < 0) axis += (int64_t)whole->rank;
  if (axis < 0 || axis >= (int64_t)whole->rank || (int64_t)round >= whole->dims[axis])
    return OXR_OK;
  bool backwards = listed(visit->step->node, "scan_input_directions", position - self->states);
  *tensor = oxr_tensor_slice(whole, (size_t)axis,
                             backwards ? (size_t)whole->dims[axis] - 1 - round : round);
  return oxr_tensor_keep(arena, (oxr_tensor *)*tensor);
}

static size_t count_wrong_nodes(const oxr_checker *checker, const oxr_graph *graph) {
  size_t count = 0;
  const oxr_graph *body;
  OXR_EACH (node, graph->nodes) {
    count += checker->statuses[node->origin->index] == OXR_NODE_WRONG;
    for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
      count += count_wrong_nodes(checker, body);
  }
  return count;
}

/* Surveys one iteration. `*ran` is cleared if an input is missing or the body fails. */
static oxr_status iterate(entry *self, size_t round, bool *ran) {
  oxr_visit *visit = self->visit;
  const oxr_program *body = self->body;
  oxr_arena *arena = &self->arenas[round % 2];
  oxr_feeds feeds = {0};
  oxr_taint *taints;
  oxr_arena_free(arena);
  OXR_NEW(arena, taints, body->values.count);
  for (size_t i = 0; i < body->inputs.count; i++) {
    oxr_feed feed = {body->inputs.items[i]};
    if (oxr_value_at(body, feed.value)->constant) continue;
    OXR_TRY(body_input(self, arena, i, round, &feed.tensor, &taints[feed.value]));
    OXR_PUSH(arena, feeds, feed);
  }
  OXR_EACH (capture, body->captures) {
    int outside = oxr_map_get(&visit->program->by_name, oxr_value_at(body, *capture)->name);
    taints[*capture] = oxr_taint_of(visit, outside);
    OXR_PUSH(arena, feeds, (oxr_feed){*capture, visit->values[outside]});
  }
  OXR_EACH (feed, feeds) *ran &= feed->tensor != NULL;
  if (!*ran) return OXR_OK;
  OXR_TRY(oxr_survey_program(visit->checker, arena, body, &feeds, taints, &self->last));
  self->last_taints = taints;
  OXR_EACH (output, body->outputs) oxr_merge_taint(&visit->from_body, taints[*output]);
  visit->is_wrong |= count_wrong_nodes(visit->checker, body->graph) > 0;
  *ran = !self->last->failures.count;
  return OXR_OK;
}

/* Whether a Loop, as the runtime runs it, or a Scan goes on to that iteration. */
static bool goes_on(const entry *self, size_t round) {
  const oxr_visit *visit = self->visit;
  if (oxr_node_is(visit->step->node, "If")) return !round;
  if (oxr_node_is(visit->step->node, "Scan")) {
    const oxr_tensor *scanned = operand(visit, self->states);
    int64_t axis = listed(visit->step->node, "scan_input_axes", 0);
    if (scanned && axis < 0) axis += (int64_t)scanned->rank;
    return !scanned || axis < 0 || axis >= (int64_t)scanned->rank ||
           (int64_t)round < scanned->dims[axis];
  }
  const oxr_tensor *trips = operand(visit, 0),
                   *condition =
                       round ? self->last->values[self->body->outputs.items[0]] : operand(visit, 1);
  return (!trips || !trips->count || (double)round < oxr_tensor_at(trips, 0)) &&
         (!condition || !condition->count || oxr_tensor_at(condition, 0) != 0);
}

/* Opens the loop's body, or the branch that is taken. Leaves the entry without a body if the node
 * is not of the usual form. */
static oxr_status open_body(entry *self) {
  oxr_visit *visit = self->visit;
  const oxr_node *node = visit->step->node;
  const oxr_tensor *condition = oxr_node_is(node, "If") ? operand(visit, 0) : NULL;
  const oxr_attribute *holder =
      oxr_find_attribute(&node->attributes, !condition || !condition->count    ? "body"
                                            : oxr_tensor_at(condition, 0) != 0 ? "then_branch"
                                                                               : "else_branch");
  if (!holder || !holder->g) return OXR_OK;
  oxr_program *body;
  /* A reproducer may point into the body until the check ends. */
  oxr_arena *arena = visit->checker->job->options->repro ? visit->checker->arena : visit->scratch;
  OXR_TRY(oxr_program_of_body(arena, visit->program, holder->g, &body, visit->checker->job->error));
  size_t inputs = node->inputs.count,
         scanned = (size_t)oxr_int_attribute(node, "num_scan_inputs", 0);
  bool is_loop = oxr_node_is(node, "Loop");
  self->first_state = is_loop ? 2 : 0;
  self->first_result = is_loop;
  if (!condition && (inputs < self->first_state || scanned > inputs || body->inputs.count < inputs))
    return OXR_OK;
  self->states = condition ? 0 : inputs - (is_loop ? 2 : scanned);
  bool batched_scan = oxr_node_is(node, "Scan") && oxr_opset_version(&body->flat->opsets, "") < 9;
  if (!batched_scan && body->outputs.count >= self->first_result + self->states) self->body = body;
  return OXR_OK;
}

oxr_status oxr_survey_bodies(oxr_visit *visit, bool thoroughly, bool *complete) {
  entry self = {visit};
  oxr_status status = open_body(&self);
  *complete = self.body;
  for (size_t round = 0; !status && *complete && goes_on(&self, round); round++) {
    *complete = round < (thoroughly ? MOST_ITERATIONS : 1) && !visit->is_wrong;
    if (*complete) status = iterate(&self, round, complete);
  }
  oxr_arena_free(&self.arenas[0]);
  oxr_arena_free(&self.arenas[1]);
  return status;
}
