/* Compares the bodies of paired If, Loop or Scan nodes. Each iteration starts both bodies from the
 * reference's state, so that an error shows in the iteration that causes it. */
#include "locate/pairing.h"

enum {
  /* The most iterations that the locator searches, and the most that are only run and compared. */
  MOST_LOCATED = 8,
  MOST_ITERATIONS = 1 << 16,
  /* After the first fault, so many more iterations are searched for others. */
  ITERATIONS_AFTER_A_FAULT = 16
};

/* Another constant gives these operators another result on some input. That of a Reshape or a Slice
 * may only be written in another way. */
static const char LIMITING[] =
    "Less LessOrEqual Greater GreaterOrEqual Equal Min Max Clip Mod Div Where";

enum { REFERENCE, CANDIDATE };

typedef struct descent {
  const oxr_isolated_run *isolation;
  oxr_locator *locator;
  const oxr_step *steps[2];
  const oxr_execution *runs[2];
  const oxr_program *bodies[2];
  oxr_descent *result;
  size_t located;
  oxr_compiled *sessions[2];    /* of the bodies, for the iterations after the first */
  oxr_draft_findings edits;     /* in the first iteration, of nodes whose results agreed */
  oxr_draft_findings unreached; /* the notes on those edits, for when no fault is found */
} descent;

typedef OXR_VECTOR(const oxr_tensor *) tensors;

static const oxr_tensor *operand(const descent *self, int side, size_t position) {
  int value = oxr_operand(self->steps[side], position);
  return value < 0 ? NULL : self->runs[side]->values[value];
}

/* Opens the subgraph in the attribute `name`. Leaves NULL if the node has no such attribute. */
static oxr_status open_body(descent *self, int side, const char *name) {
  const oxr_node *node = self->steps[side]->node;
  const oxr_attribute *attribute = oxr_find_attribute(&node->attributes, name);
  const oxr_program **known =
      &self->locator->bodies[side][2 * node->origin->index + oxr_equal(name, "else_branch")];
  oxr_program *body;
  if (!*known && attribute && attribute->g) {
    OXR_TRY(oxr_program_of_body(self->locator->arena, self->runs[side]->program, attribute->g,
                                &body, self->locator->job->error));
    *known = body;
  }
  self->bodies[side] = *known;
  return OXR_OK;
}

/* Collects a body's inputs and captures. `*complete` is cleared if a captured value is missing. */
static oxr_status make_feeds(const descent *self, oxr_arena *arena, int side, const tensors *inputs,
                             oxr_feeds *feeds, bool *complete) {
  const oxr_program *body = self->bodies[side];
  for (size_t i = 0; i < inputs->count; i++) {
    const oxr_tensor *tensor = inputs->items[i];
    const oxr_tensor_type *declared =
        oxr_declared_tensor(oxr_value_at(body, body->inputs.items[i])->declared);
    const oxr_tensor *actual = operand(self, side, i);
    oxr_dtype dtype = declared && declared->dtype ? (oxr_dtype)declared->dtype
                      : actual                    ? actual->dtype
                                                  : tensor->dtype;
    if (oxr_is_real(dtype) && oxr_is_real(tensor->dtype)) {
      oxr_tensor *converted = oxr_tensor_convert(tensor, dtype);
      OXR_TRY(oxr_tensor_keep(arena, converted));
      tensor = converted;
    }
    OXR_PUSH(arena, *feeds, (oxr_feed){body->inputs.items[i], tensor});
  }
  OXR_EACH (capture, body->captures) {
    int outside =
        oxr_map_get(&self->runs[side]->program->by_name, oxr_value_at(body, *capture)->name);
    const oxr_tensor *tensor = self->runs[side]->values[outside];
    if (tensor)
      OXR_PUSH(arena, *feeds, (oxr_feed){*capture, tensor});
    else
      *complete = false;
  }
  return OXR_OK;
}

static void pin_inputs(const descent *self, oxr_scope *inner) {
  const oxr_program *reference = self->bodies[REFERENCE], *candidate = self->bodies[CANDIDATE];
  const oxr_scope *outer = self->isolation->scope;
  OXR_EACH (feed, inner->candidate.feeds) {
    size_t position = (size_t)(feed - inner->candidate.feeds.items);
    int outside =
        oxr_map_get(&outer->candidate.program->by_name, oxr_value_at(candidate, feed->value)->name);
    int partner = outside < 0 ? -1 : outer->links[outside].partner;
    oxr_link *link = &inner->links[feed->value];
    link->partner = position < candidate->inputs.count ? reference->inputs.items[position]
                    : partner < 0
                        ? -1
                        : oxr_map_get(&reference->by_name,
                                      oxr_value_at(outer->reference.program, partner)->name);
    link->pinned = link->partner >= 0;
  }
}

/* Whether the finding is an edit of a paired node or of a quantized weight. Only those are faults
 * in a branch that the inputs do not take, since a rewrite may rely on the condition, and the
 * reference may not even run there. */
static bool is_evident(const oxr_scope *inner, const oxr_draft_finding *finding) {
  const oxr_node_comparison *comparison =
      finding->values.count ? inner->links[finding->values.items[0]].comparison : NULL;
  return finding->is_fault && comparison && comparison->status == OXR_DIFFERS &&
         (comparison->one_to_one || finding->reason == OXR_WHY_WEIGHT_OFF_STEP ||
          finding->reason == OXR_WHY_WRONG_ZERO_POINT || finding->reason == OXR_WHY_WRONG_SCALE);
}

/* Keeps the edits that this iteration hides, in case a later one cannot be reached. */
static oxr_status keep_edits(descent *self, const oxr_scope *inner) {
  const oxr_program *program = inner->candidate.program;
  oxr_arena *lasting = &self->locator->report->arena;
  for (int value = 0; value < (int)program->values.count; value++) {
    const oxr_node_comparison *comparison = inner->links[value].comparison;
    if (!comparison || comparison->status >= OXR_DIFFERS || comparison->finding.nodes.count ||
        !comparison->finding.message)
      continue;
    oxr_draft_finding finding = comparison->finding;
    const oxr_node *node = oxr_producer(program, value)->node;
    finding.cause = node->origin->written;
    OXR_TRY(oxr_blame_node(lasting, &finding, node));
    OXR_TRY(oxr_merge_finding(lasting, &self->edits, &finding));
    if (comparison->edited_constant < 0 || !oxr_node_is(node, LIMITING)) continue;
    finding.reason = OXR_WHY_UNREACHED_DIFFERENCE;
    finding.is_fault = false;
    OXR_NEED(finding.message =
                 oxr_format(lasting, "%s\nthese inputs do not show it", finding.message));
    OXR_TRY(oxr_merge_finding(lasting, &self->unreached, &finding));
  }
  return OXR_OK;
}

static oxr_status locate_inside(descent *self, oxr_arena *arena, oxr_feeds feeds[2], bool taken,
                                oxr_execution **run) {
  oxr_scope *inner;
  OXR_TRY(oxr_scope_new(arena, self->locator, self->bodies[REFERENCE], self->bodies[CANDIDATE],
                        &inner));
  inner->nested = true;
  inner->reference.feeds = feeds[REFERENCE];
  inner->candidate.feeds = feeds[CANDIDATE];
  inner->outputs = self->bodies[CANDIDATE]->outputs;
  pin_inputs(self, inner);
  OXR_TRY(oxr_run_reference(inner));
  *run = inner->reference.run;
  if ((*run)->failures.count) return OXR_OK;
  OXR_TRY(oxr_locate(inner));
  if (!self->located++) OXR_TRY(keep_edits(self, inner));
  oxr_arena *lasting = &self->locator->report->arena;
  OXR_EACH (finding, inner->findings) {
    if (!taken && !is_evident(inner, finding)) {
      if (!finding->is_fault || finding->needs_harm || oxr_is_failure(finding->reason)) continue;
      finding->reason = OXR_WHY_UNREACHED_DIFFERENCE;
      finding->is_fault = false;
      finding->error = NAN;
    }
    finding->values = (oxr_ids){0};
    if (!taken)
      OXR_NEED(finding->message =
                   oxr_format(lasting, "%s\nthese inputs take the other branch", finding->message));
    OXR_TRY(oxr_merge_finding(lasting, &self->result->findings, finding));
  }
  return OXR_OK;
}

/* Runs a body in a session that lasts for the descent. `*results` are for its outputs, in order;
 * NULL if it fails. */
static oxr_status run_body(descent *self, oxr_arena *arena, int side, const oxr_feeds *feeds,
                           const oxr_tensor ***results) {
  const oxr_job_context *job =
      side == REFERENCE ? self->locator->reference_job : self->locator->job;
  const oxr_program *body = self->bodies[side];
  oxr_arena *lasting = self->isolation->scratch;
  oxr_compiled *session = self->sessions[side];
  *results = NULL;
  if (!session) {
    oxr_segment segment;
    OXR_NEW(lasting, session, 1);
    OXR_TRY(oxr_whole_segment(lasting, body, feeds, &segment));
    segment.steps = (oxr_ids){0};
    OXR_TRY(oxr_choose_steps(lasting, &segment));
    OXR_TRY(oxr_compile(job, lasting, &segment, &(oxr_engine_settings){job->mode, OXR_MANY_RUNS},
                        session));
    if (session->attempt.outcome) return OXR_OK;
    self->sessions[side] = session;
  }
  OXR_TRY(oxr_run_compiled(session, arena, feeds, job->error));
  if (session->attempt.outcome) return OXR_OK;
  OXR_NEW(arena, *results, body->outputs.count);
  for (size_t i = 0; i < body->outputs.count; i++)
    (*results)[i] =
        session->attempt.results[oxr_ids_find(&session->segment.wanted, body->outputs.items[i])];
  return OXR_OK;
}

static oxr_status bodies_agree(descent *self, oxr_arena *arena, oxr_feeds feeds[2],
                               const oxr_tensor ***expected, bool *agree) {
  const oxr_tensor **got;
  OXR_TRY(run_body(self, arena, REFERENCE, &feeds[REFERENCE], expected));
  OXR_TRY(run_body(self, arena, CANDIDATE, &feeds[CANDIDATE], &got));
  *agree = *expected && got;
  for (size_t i = 0; *agree && i < self->bodies[REFERENCE]->outputs.count; i++) {
    double noise = oxr_is_integer(got[i]->dtype) ? 0 : OXR_NOISE + 16 * oxr_roundoff(got[i]->dtype);
    *agree = oxr_output_error((*expected)[i], got[i]) <= noise;
  }
  return OXR_OK;
}

/* Compares the bodies on one set of inputs. `outputs` gets the reference's, owned by `keeper`, and
 * stays empty if it could not run. */
static oxr_status compare_bodies(descent *self, oxr_arena *arena, const tensors *inputs, bool first,
                                 bool taken, oxr_arena *keeper, tensors *outputs) {
  const oxr_ids *results = &self->bodies[REFERENCE]->outputs;
  oxr_feeds feeds[2] = {0};
  bool complete = true, agree = false;
  for (int side = 0; side < 2; side++)
    OXR_TRY(make_feeds(self, arena, side, inputs, &feeds[side], &complete));
  if (!complete) return OXR_OK;
  const oxr_tensor **expected = NULL;
  oxr_execution *run = NULL;
  if (!first) OXR_TRY(bodies_agree(self, arena, feeds, &expected, &agree));
  if (first || (!agree && self->located < MOST_LOCATED))
    OXR_TRY(locate_inside(self, arena, feeds, taken, &run));
  else if (!agree)
    self->result->thorough = false;
  for (size_t i = 0; (expected || (run && !run->failures.count)) && i < results->count; i++) {
    oxr_tensor *tensor = oxr_tensor_retain(expected ? expected[i] : run->values[results->items[i]]);
    OXR_TRY(oxr_tensor_keep(keeper, tensor));
    OXR_PUSH(keeper, *outputs, tensor);
  }
  return OXR_OK;
}

static oxr_status visit(descent *self, const tensors *inputs, bool first, bool taken,
                        oxr_arena *keeper, tensors *outputs) {
  const oxr_program *reference = self->bodies[REFERENCE], *candidate = self->bodies[CANDIDATE];
  *outputs = (tensors){0};
  bool alike = reference && candidate && reference->inputs.count == inputs->count &&
               candidate->inputs.count == inputs->count &&
               reference->outputs.count == candidate->outputs.count;
  oxr_arena arena = {0};
  oxr_status status =
      alike ? compare_bodies(self, &arena, inputs, first, taken, keeper, outputs) : OXR_OK;
  oxr_arena_free(&arena);
  if (taken && !outputs->count) self->result->thorough = false;
  return status;
}

static bool is_true(const oxr_tensor *condition) {
  return !condition ||
         (condition->count && oxr_is_real(condition->dtype) && oxr_tensor_at(condition, 0) != 0);
}

static oxr_status visit_branches(descent *self) {
  const oxr_scope *scope = self->isolation->scope;
  bool truths[2] = {is_true(operand(self, REFERENCE, 0)), is_true(operand(self, CANDIDATE, 0))};
  int condition = oxr_operand(self->steps[CANDIDATE], 0);
  /* A condition that is wired wrongly is the node's own fault; its branches still correspond. */
  if (truths[0] != truths[1] && condition >= 0 &&
      (scope->links[condition].partner >= 0 ||
       !oxr_producer(scope->candidate.program, condition))) {
    truths[CANDIDATE] = truths[REFERENCE];
    self->result->thorough = false;
  }
  for (int taken = 1; taken >= 0; taken--) {
    tensors outputs;
    for (int side = 0; side < 2; side++)
      OXR_TRY(open_body(self, side, truths[side] == taken ? "then_branch" : "else_branch"));
    OXR_TRY(visit(self, &(tensors){0}, true, taken, self->isolation->scratch, &outputs));
  }
  return OXR_OK;
}

static oxr_status push_scalar(oxr_arena *arena, tensors *list, oxr_dtype dtype, double number) {
  oxr_tensor *scalar = oxr_tensor_new(dtype, (oxr_shape){0});
  OXR_TRY(oxr_tensor_keep(arena, scalar));
  oxr_encode(dtype, scalar->data, 0, 1, &number);
  OXR_PUSH(arena, *list, scalar);
  return OXR_OK;
}

static int64_t list_attribute(const oxr_node *node, const char *name, size_t index) {
  const oxr_attribute *attribute = oxr_find_attribute(&node->attributes, name);
  return attribute && index < attribute->ints.count ? attribute->ints.items[index] : 0;
}

/* The reference's state as it iterates through a Loop or a Scan. */
typedef struct iteration {
  bool is_loop, running;
  size_t number, first_state, state_count;
  tensors state;
} iteration;

/* Collects the body's inputs for one iteration. Clears `running` if the loop has ended. */
static oxr_status body_inputs(const descent *self, oxr_arena *arena, iteration *at,
                              tensors *inputs) {
  const oxr_node *node = self->steps[REFERENCE]->node;
  if (at->is_loop) {
    const oxr_tensor *trips = operand(self, REFERENCE, 0);
    at->running &= !trips || (trips->count && (double)at->number < oxr_tensor_at(trips, 0));
    OXR_TRY(push_scalar(arena, inputs, OXR_INT64, (double)at->number));
    OXR_TRY(push_scalar(arena, inputs, OXR_BOOL, 1));
  }
  OXR_EACH (tensor, at->state) OXR_PUSH(arena, *inputs, *tensor);
  for (size_t k = 0; !at->is_loop && at->running && at->state_count + k < node->inputs.count; k++) {
    const oxr_tensor *whole = operand(self, REFERENCE, at->state_count + k);
    int64_t axis = list_attribute(node, "scan_input_axes", k);
    size_t along = (size_t)(axis < 0 ? axis + (int64_t)whole->rank : axis),
           length = along < whole->rank ? (size_t)whole->dims[along] : 0;
    at->running = at->number < length && oxr_dtype_of(whole->dtype)->bits >= 8;
    if (!at->running) break;
    oxr_tensor *slice = oxr_tensor_slice(
        whole, along,
        list_attribute(node, "scan_input_directions", k) ? length - 1 - at->number : at->number);
    OXR_TRY(oxr_tensor_keep(arena, slice));
    OXR_PUSH(arena, *inputs, slice);
  }
  return OXR_OK;
}

static bool has_fault(const descent *self) {
  OXR_EACH (finding, self->result->findings)
    if (finding->is_fault) return true;
  return false;
}

/* Blames the edits in a body whose loop gives another result, if no iteration showed a fault and
 * some could not be compared. */
static oxr_status blame_edits(descent *self, size_t iterations) {
  oxr_arena *lasting = &self->locator->report->arena;
  if (has_fault(self)) return OXR_OK;
  OXR_EACH (finding, self->edits) {
    OXR_NEED(finding->message = oxr_format(
                 lasting, "%s\nthe loop's result differs, but not in its first %zu turns",
                 finding->message, iterations));
    OXR_TRY(oxr_merge_finding(lasting, &self->result->findings, finding));
  }
  return OXR_OK;
}

/* Compares the iterations in order. The two `arenas` alternate: one holds the current state while
 * the other receives the next. */
static oxr_status visit_iterations(descent *self, bool thoroughly, oxr_arena arenas[2]) {
  const oxr_node *node = self->steps[REFERENCE]->node;
  const oxr_options *options = self->locator->job->options;
  iteration at = {.is_loop = oxr_node_is(node, "Loop")};
  size_t others = at.is_loop ? 2 : (size_t)oxr_int_attribute(node, "num_scan_inputs", 0);
  at.first_state = at.is_loop ? 2 : 0;
  at.state_count = node->inputs.count - OXR_MIN(others, node->inputs.count);
  at.running = !at.is_loop || is_true(operand(self, REFERENCE, 1));
  for (size_t i = at.first_state; i < node->inputs.count; i++) {
    if (!operand(self, REFERENCE, i)) return OXR_OK;
    if (at.state.count < at.state_count)
      OXR_PUSH(&arenas[1], at.state, operand(self, REFERENCE, i));
  }
  for (int side = 0; side < 2; side++) OXR_TRY(open_body(self, side, "body"));

  self->result->thorough = true;
  for (size_t end = thoroughly ? MOST_ITERATIONS : 1; at.running; at.number++) {
    oxr_arena *arena = &arenas[at.number % 2];
    tensors inputs = {0}, outputs;
    oxr_arena_free(arena);
    OXR_TRY(body_inputs(self, arena, &at, &inputs));
    if (!at.running || at.number >= end) break;
    if (options->progress && !options->progress(options->progress_context, NULL, at.number, end))
      return OXR_CANCELLED;
    OXR_TRY(visit(self, &inputs, at.number == 0, true, arena, &outputs));
    if (outputs.count < at.is_loop + at.state_count || !outputs.count) break;
    at.state = (tensors){outputs.items + at.is_loop, at.state_count, 0};
    if (at.is_loop) at.running = is_true(outputs.items[0]);
    if (has_fault(self)) end = OXR_MIN(end, at.number + ITERATIONS_AFTER_A_FAULT);
  }
  self->result->thorough &= !at.running && at.number;
  return thoroughly && at.running && at.number == MOST_ITERATIONS ? blame_edits(self, at.number)
                                                                  : OXR_OK;
}

oxr_status oxr_descend(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                       bool thoroughly, const oxr_descent **found) {
  oxr_scope *scope = isolation->scope;
  descent self = {isolation,
                  scope->locator,
                  {oxr_producer(scope->reference.program, comparison->partner),
                   oxr_producer(scope->candidate.program, comparison->value)},
                  {isolation->reference, isolation->candidate}};
  *found = NULL;
  const oxr_node *node = self.steps[CANDIDATE]->node;
  if (!self.steps[REFERENCE] || !oxr_same_operator(node, self.steps[REFERENCE]->node) ||
      !oxr_node_is(node, "If Loop Scan"))
    return OXR_OK;

  /* The node's outputs are compared one by one, but its bodies only once, so the result is
   * cached. */
  *found = self.result =
      &scope->descents[self.steps[CANDIDATE] - scope->candidate.program->steps.items];
  uint64_t key = (uint64_t)self.steps[REFERENCE]->node->origin->index + 1;
  OXR_EACH (input, comparison->candidate.boundary)
    key = oxr_mix(key, (uint64_t)scope->links[*input].partner);
  if (self.result->key == key && (!thoroughly || self.result->tried_thoroughly)) return OXR_OK;
  bool branches = oxr_node_is(node, "If");
  *self.result =
      (oxr_descent){.key = key, .thorough = branches, .tried_thoroughly = thoroughly || branches};
  oxr_arena arenas[2] = {0};
  oxr_status status =
      branches ? visit_branches(&self) : visit_iterations(&self, thoroughly, arenas);
  oxr_arena_free(&arenas[0]);
  oxr_arena_free(&arenas[1]);
  if (status || has_fault(&self)) return status;
  OXR_EACH (note, self.unreached)
    OXR_TRY(oxr_merge_finding(&self.locator->report->arena, &self.result->findings, note));
  return OXR_OK;
}
