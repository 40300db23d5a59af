/* The locator's runs of the two models. */
#include "base/sort.h"
#include "graph/order.h"
#include "locate/scope.h"

/* The reference's values are cached in up to this share of the budget, to avoid reruns. */
enum { CACHE_SHARE = 8 };

oxr_status oxr_scope_new(oxr_arena *arena, oxr_locator *locator, const oxr_program *reference,
                         const oxr_program *candidate, oxr_scope **scope) {
  OXR_NEW(arena, *scope, 1);
  oxr_scope *self = *scope;
  *self = (oxr_scope){.arena = arena,
                      .locator = locator,
                      .reference.program = reference,
                      .candidate.program = candidate,
                      .all_cached = true};
  size_t count = reference->values.count;
  OXR_NEW(arena, self->sketches, count);
  OXR_NEW(arena, self->cache, count);
  OXR_NEW(arena, self->classes, count);
  OXR_NEW(arena, self->class_pairs, count);
  OXR_NEW(arena, self->value_pairs, count);
  OXR_NEW(arena, self->reference.sizes, count);
  OXR_NEW(arena, self->links, candidate->values.count);
  OXR_NEW(arena, self->candidate.sizes, candidate->values.count);
  OXR_NEW(arena, self->descents, candidate->steps.count);
  for (size_t i = 0; i < candidate->values.count; i++)
    self->links[i].partner = self->links[i].nearest = -1;
  return OXR_OK;
}

static oxr_status open_run(oxr_scope *scope, oxr_arena *arena, const oxr_side *side,
                           const char *stage, oxr_execution **run) {
  const oxr_locator *locator = scope->locator;
  OXR_TRY(oxr_execution_new(arena,
                            side == &scope->reference ? locator->reference_job : locator->job,
                            side->program, run));
  (*run)->stage = scope->nested ? NULL : stage;
  (*run)->sizes = side->run ? side->sizes : NULL;
  OXR_EACH (feed, side->feeds) oxr_execution_give(*run, feed->value, feed->tensor);
  return OXR_OK;
}

/* Runs one side, and passes every value to `observe`: inputs, constants and results. */
static oxr_status run_everything(oxr_scope *scope, oxr_side *side, const char *stage,
                                 oxr_status (*observe)(void *, int, const oxr_tensor *)) {
  oxr_execution *run;
  OXR_TRY(open_run(scope, scope->arena, side, stage, &run));
  side->run = run;
  run->context = scope;
  run->observe = observe;
  for (int value = 0; value < (int)side->program->values.count; value++) {
    if (oxr_producer(side->program, value))
      run->watched[value] = true;
    else
      OXR_TRY(observe(scope, value, run->values[value]));
  }
  OXR_EACH (output, side->program->outputs) oxr_execution_hold(run, *output);
  OXR_TRY(oxr_execution_start(run));
  return oxr_execution_finish(run);
}

static oxr_status observe_reference(void *context, int value, const oxr_tensor *tensor) {
  oxr_scope *scope = context;
  OXR_TRY(oxr_sketch_tensor(scope->arena, tensor, &scope->sketches[value]));
  size_t size = scope->reference.sizes[value] = scope->sketches[value].size;
  if (!tensor || !oxr_producer(scope->reference.program, value)) return OXR_OK;
  /* Stop caching once a value does not fit. A partial cache saves no rerun, and fragments the
   * pool. */
  scope->all_cached &=
      scope->cached_bytes + size <= scope->locator->job->options->memory / CACHE_SHARE;
  if (!scope->all_cached) return OXR_OK;
  scope->cached_bytes += size;
  scope->cache[value] = tensor;
  return oxr_tensor_keep(scope->arena, oxr_tensor_retain(tensor));
}

oxr_status oxr_run_reference(oxr_scope *scope) {
  return run_everything(scope, &scope->reference, "running the reference", observe_reference);
}

static oxr_status observe_candidate(void *context, int value, const oxr_tensor *tensor) {
  oxr_scope *scope = context;
  oxr_link *link = &scope->links[value];
  OXR_TRY(oxr_sketch_tensor(scope->arena, tensor, &link->natural));
  link->repaired = link->natural;
  scope->candidate.sizes[value] = link->natural.size;
  return OXR_OK;
}

oxr_status oxr_run_candidate(oxr_scope *scope) {
  return run_everything(scope, &scope->candidate, "running the candidate", observe_candidate);
}

/* Sets up a rerun of the reference, and a run of the candidate that takes its inputs from it. */
static oxr_status open_isolated_run(oxr_scope *scope, oxr_arena *arena, const char *stage,
                                    oxr_isolated_run *isolation) {
  *isolation = (oxr_isolated_run){.scope = scope};
  OXR_TRY(open_run(scope, arena, &scope->reference, NULL, &isolation->reference));
  for (int value = 0; value < (int)scope->reference.program->values.count; value++)
    if (scope->cache[value]) oxr_execution_give(isolation->reference, value, scope->cache[value]);
  OXR_TRY(open_run(scope, arena, &scope->candidate, stage, &isolation->candidate));
  isolation->candidate->context = isolation;
  return OXR_OK;
}

static oxr_status supply(void *context, int value, oxr_tensor **tensor) {
  const oxr_isolated_run *isolation = context;
  int partner = isolation->scope->links[value].partner;
  OXR_TRY(oxr_execution_reach(isolation->reference, partner));
  const oxr_tensor *expected = isolation->reference->values[partner];
  if (expected) OXR_NEED(*tensor = oxr_as_candidate(isolation->scope, value, expected));
  oxr_execution_drop(isolation->reference, partner);
  return OXR_OK;
}

static void cut(const oxr_isolated_run *isolation, int value) {
  if (isolation->candidate->cut[value] || !oxr_producer(isolation->scope->candidate.program, value))
    return;
  isolation->candidate->cut[value] = true;
  oxr_execution_hold(isolation->reference, isolation->scope->links[value].partner);
}

static oxr_status finish_isolated_run(const oxr_isolated_run *isolation,
                                      oxr_status (*observe)(void *, int, const oxr_tensor *)) {
  isolation->candidate->supply = supply;
  isolation->candidate->observe = observe;
  OXR_TRY(oxr_execution_start(isolation->reference));
  OXR_TRY(oxr_execution_start(isolation->candidate));
  return oxr_execution_finish(isolation->candidate);
}

static oxr_status observe_repaired(void *context, int value, const oxr_tensor *tensor) {
  oxr_scope *scope = ((const oxr_isolated_run *)context)->scope;
  return oxr_sketch_tensor(scope->arena, tensor, &scope->links[value].repaired);
}

static oxr_status run_repaired(oxr_scope *scope, oxr_arena *arena) {
  oxr_isolated_run isolation;
  OXR_TRY(open_isolated_run(scope, arena, "looking past the faults", &isolation));
  OXR_EACH (step, scope->candidate.program->steps) {
    bool affected = false;
    OXR_EACH (input, step->inputs) {
      if (*input < 0) continue;
      if (scope->links[*input].confirmed) cut(&isolation, *input);
      affected |= isolation.candidate->cut[*input] || isolation.candidate->watched[*input];
    }
    OXR_EACH (output, step->outputs)
      if (*output >= 0) isolation.candidate->watched[*output] = affected;
  }
  return finish_isolated_run(&isolation, observe_repaired);
}

oxr_status oxr_run_repaired(oxr_scope *scope) {
  oxr_arena arena = {0};
  oxr_status status = run_repaired(scope, &arena);
  oxr_arena_free(&arena);
  return status;
}

/* Lists the reference's values that judging a comparison may read. */
static oxr_status needs_of(const oxr_scope *scope, oxr_arena *arena,
                           const oxr_node_comparison *comparison, oxr_ids *needs) {
  const oxr_step *step = oxr_producer(scope->reference.program, comparison->partner);
  OXR_PUSH(arena, *needs, comparison->partner);
  OXR_EACH (value, comparison->reference.boundary) OXR_PUSH(arena, *needs, *value);
  OXR_EACH (value, comparison->candidate.boundary)
    OXR_PUSH(arena, *needs, scope->links[*value].partner);
  if (step)
    OXR_EACH (value, step->inputs) OXR_PUSH(arena, *needs, *value);
  return OXR_OK;
}

static oxr_status examine(const oxr_isolated_run *isolation, oxr_link *link,
                          const oxr_tensor *tensor) {
  oxr_ids needs = {0};
  OXR_TRY(needs_of(isolation->scope, isolation->scratch, link->comparison, &needs));
  OXR_EACH (value, needs) OXR_TRY(oxr_execution_reach(isolation->reference, *value));
  OXR_TRY(oxr_sketch_tensor(isolation->scope->arena, tensor, &link->isolated));
  OXR_TRY(oxr_compare_node(isolation, link->comparison, tensor));
  OXR_EACH (value, needs) oxr_execution_drop(isolation->reference, *value);
  OXR_EACH (value, link->comparison->candidate.boundary)
    oxr_execution_drop(isolation->candidate, *value);
  return OXR_OK;
}

static oxr_status observe_isolated(void *context, int value, const oxr_tensor *tensor) {
  oxr_arena scratch = {0};
  oxr_isolated_run isolation = *(const oxr_isolated_run *)context;
  isolation.scratch = &scratch;
  oxr_status status = examine(&isolation, &isolation.scope->links[value], tensor);
  oxr_arena_free(&scratch);
  return status;
}

typedef struct placed_step {
  int position, step;
} placed_step;

static int compare_positions(const void *left, const void *right) {
  const placed_step *a = left, *b = right;
  return a->position != b->position ? a->position - b->position : a->step - b->step;
}

/* Orders the candidate's steps like the reference's, so that few values are held while they wait to
 * be compared. */
static oxr_status follow_reference(const oxr_scope *scope, oxr_arena *arena, oxr_sorter *sorter) {
  const oxr_program *candidate = scope->candidate.program;
  OXR_VECTOR(placed_step) placed = {0};
  for (int value = 0; value < (int)candidate->values.count; value++) {
    const oxr_value *own = oxr_value_at(candidate, value);
    int partner = scope->links[value].partner;
    if (partner >= 0 && own->producer >= 0 && !own->is_fixed)
      OXR_PUSH(
          arena, placed,
          (placed_step){oxr_value_at(scope->reference.program, partner)->producer, own->producer});
  }
  oxr_sort(placed.items, placed.count, sizeof *placed.items, compare_positions);
  oxr_ids *dependencies;
  OXR_TRY(oxr_step_dependencies(arena, candidate, &dependencies));
  OXR_TRY(oxr_sorter_start(arena, candidate->steps.count, dependencies, sorter));
  OXR_EACH (each, placed) oxr_sorter_visit(sorter, each->step);
  for (int step = 0; step < (int)candidate->steps.count; step++) oxr_sorter_visit(sorter, step);
  return OXR_OK;
}

static oxr_status request_comparison(const oxr_isolated_run *isolation, oxr_arena *arena,
                                     int *marks, int value, bool *requested) {
  oxr_scope *scope = isolation->scope;
  oxr_link *link = &scope->links[value];
  oxr_node_comparison planned;
  OXR_TRY(oxr_plan_comparison(scope, scope->arena, marks, value, &planned));
  if (link->comparison && link->comparison->key == planned.key) return OXR_OK;
  OXR_NEW(scope->arena, link->comparison, 1);
  planned.relation = OXR_REWRITTEN;
  planned.edited_constant = -1;
  *link->comparison = planned;
  /* An identical node is skipped, unless the cache makes a run cheap: a run is better evidence. */
  if (!scope->all_cached && link->natural.known && oxr_is_identical(scope, &planned)) {
    link->comparison->identical = link->comparison->one_to_one = true;
    link->comparison->status = OXR_AGREES;
    link->comparison->relation = OXR_SAME_NODES;
    return OXR_OK;
  }
  *requested = isolation->candidate->watched[value] = true;
  oxr_ids needs = {0};
  OXR_TRY(needs_of(scope, arena, &planned, &needs));
  OXR_EACH (need, needs) oxr_execution_hold(isolation->reference, *need);
  OXR_EACH (input, planned.candidate.boundary) {
    cut(isolation, *input);
    oxr_execution_hold(isolation->candidate, *input);
  }
  return OXR_OK;
}

static oxr_status run_isolated(oxr_scope *scope, oxr_arena *arena, bool *ran) {
  const oxr_program *candidate = scope->candidate.program;
  oxr_isolated_run isolation;
  int *marks;
  OXR_TRY(open_isolated_run(scope, arena, "comparing node by node", &isolation));
  OXR_NEW(arena, marks, OXR_MAX(candidate->values.count, scope->reference.program->values.count));
  for (int value = 0; value < (int)candidate->values.count; value++) {
    const oxr_value *own = oxr_value_at(candidate, value);
    /* Also compare nodes that a wrong wire has left unused, since fixing the wire would expose
     * their faults. */
    int partner = scope->links[value].partner;
    if (partner >= 0 && own->producer >= 0 &&
        (own->is_live || oxr_value_at(scope->reference.program, partner)->is_live))
      OXR_TRY(request_comparison(&isolation, arena, marks, value, ran));
    else
      scope->links[value].comparison = NULL;
  }
  if (!*ran) return OXR_OK;
  oxr_sorter sorter;
  OXR_TRY(follow_reference(scope, arena, &sorter));
  isolation.candidate->order = &sorter.order;
  return finish_isolated_run(&isolation, observe_isolated);
}

oxr_status oxr_run_isolated(oxr_scope *scope, bool *ran) {
  oxr_arena arena = {0};
  *ran = false;
  oxr_status status = run_isolated(scope, &arena, ran);
  oxr_arena_free(&arena);
  return status;
}

static oxr_status measure_effect(oxr_scope *scope, oxr_arena *arena, const oxr_feeds *faults,
                                 double *effect) {
  const oxr_program *program = scope->reference.program;
  oxr_execution *run;
  bool *affected;
  OXR_TRY(open_run(scope, arena, &scope->reference, "measuring each fault's effect", &run));
  OXR_NEW(arena, affected, program->values.count);
  OXR_EACH (fault, *faults) {
    oxr_execution_give(run, fault->value, fault->tensor);
    affected[fault->value] = true;
  }
  OXR_EACH (step, program->steps) {
    bool downstream = false;
    OXR_EACH (input, step->inputs) downstream |= *input >= 0 && affected[*input];
    OXR_EACH (output, step->outputs) {
      if (*output < 0 || affected[*output]) continue;
      affected[*output] = downstream;
      if (!downstream && scope->cache[*output])
        oxr_execution_give(run, *output, scope->cache[*output]);
    }
  }
  OXR_EACH (output, program->outputs) oxr_execution_hold(run, *output);
  OXR_TRY(oxr_execution_start(run));
  OXR_TRY(oxr_execution_finish(run));
  *effect = 0;
  OXR_EACH (output, program->outputs) {
    const oxr_tensor *expected = scope->reference.run->values[*output];
    if (expected) *effect = fmax(*effect, oxr_output_error(expected, run->values[*output]));
  }
  return OXR_OK;
}

oxr_status oxr_measure_effect(oxr_scope *scope, const oxr_feeds *faults, double *effect) {
  oxr_arena arena = {0};
  oxr_status status = measure_effect(scope, &arena, faults, effect);
  oxr_arena_free(&arena);
  return status;
}
