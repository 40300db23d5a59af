#include "jobs/precision/tracing.h"

#include "findings/page_data.h"
#include "graph/turns.h"
#include "jobs/precision/body_runner.h"
#include "tolerance/outputs.h"

#include <math.h>

/* Comparing a turn costs a few sessions. So after these turns, only each power of two and the last
 * turn are compared, and any turn while a body inside has yet to be. */
enum { FIRST_TURNS = 4 };

enum { ORIGINAL, VARIANT };

typedef struct tracing {
  oxr_baseline *baseline;
  const oxr_nest *nests[2];
  const oxr_map *partners;
  bool isolated;
  double *errors;
  bool *compared; /* for each graph of the float model */
} tracing;

/* One run of a graph of the float model, beside the variant's. */
typedef struct comparison {
  tracing *tracer;
  int graphs[2];
  oxr_execution *runs[2];
  int *partners; /* for each value of the variant's graph, one that the other computes, or -1 */
} comparison;

/* One model's way through the turns of a body. */
typedef struct side {
  int graph;
  oxr_turns turns;
  oxr_body_runner runner;
  oxr_arena arenas[2]; /* of this turn and the one before */
  oxr_feeds feeds;
  oxr_tensor **values;
  bool goes_on, failed;
} side;

static oxr_status compare_graphs(comparison *self, oxr_arena *arena, const oxr_feeds feeds[2]);

static const oxr_nested_graph *graph_of(const comparison *self, int which) {
  return &self->tracer->nests[which]->graphs.items[self->graphs[which]];
}

static double error_between(const oxr_tensor *expected, const oxr_tensor *got) {
  if (!expected || oxr_is_sequence(expected)) return NAN;
  double error = oxr_output_error(expected, got);
  if (!isfinite(error) || !error || oxr_is_float(expected->dtype) || !oxr_is_real(expected->dtype))
    return error;
  return (double)oxr_count_beyond(expected, got, 0, 0).count / (double)expected->count;
}

static oxr_status supply(void *context, int value, oxr_tensor **tensor) {
  const comparison *self = context;
  oxr_execution *original = self->runs[ORIGINAL];
  OXR_TRY(oxr_execution_reach(original, self->partners[value]));
  *tensor = oxr_tensor_retain(original->values[self->partners[value]]);
  oxr_execution_drop(original, self->partners[value]);
  return OXR_OK;
}

static oxr_status compare(void *context, int value, const oxr_tensor *tensor) {
  const comparison *self = context;
  const oxr_baseline *baseline = self->tracer->baseline;
  oxr_execution *original = self->runs[ORIGINAL];
  int partner = self->partners[value], in_whole = graph_of(self, ORIGINAL)->values[partner];
  double *worst = &self->tracer->errors[in_whole];
  OXR_TRY(oxr_execution_reach(original, partner));
  const oxr_tensor *expected = original->values[partner];
  double error = error_between(expected, tensor);
  if (self->tracer->isolated && error > fmax(*worst, baseline->notable))
    OXR_TRY(oxr_add_error_map(baseline->report, oxr_written_name(baseline->nest, in_whole),
                              expected, tensor));
  *worst = fmax(*worst, error);
  oxr_execution_drop(original, partner);
  return OXR_OK;
}

/* Runs the next turn, so that it is known whether another follows. */
static oxr_status advance(side *self, size_t limit) {
  oxr_arena *arena = &self->arenas[self->turns.count % 2];
  bool complete = true, loops = !oxr_node_is(self->turns.step->node, "If");
  oxr_arena_free(arena);
  OXR_TRY(oxr_feed_turn(arena, &self->turns, self->values, &self->feeds, &complete));
  if (complete && loops) OXR_TRY(oxr_run_turn(&self->runner, arena, &self->feeds, &self->values));
  self->failed = !complete || (loops && !self->values);
  self->goes_on =
      !self->failed && self->turns.count < limit && oxr_has_turn(&self->turns, self->values);
  return OXR_OK;
}

/* Feeds the variant's body with the float model's inputs, and its own captures. */
static oxr_status follow(side *self, const side *original) {
  bool complete = true;
  oxr_arena_free(self->arenas);
  self->turns.count = 0;
  OXR_TRY(oxr_feed_turn(self->arenas, &self->turns, NULL, &self->feeds, &complete));
  for (size_t i = 0; i < self->turns.body->inputs.count; i++)
    self->feeds.items[i].tensor = original->feeds.items[i].tensor;
  self->failed = !complete;
  self->goes_on = complete && original->goes_on;
  return OXR_OK;
}

static bool has_uncompared_body(const tracing *self, int outer) {
  const oxr_nest *nest = self->nests[ORIGINAL];
  for (int i = outer + 1; i < (int)nest->graphs.count; i++)
    if (nest->graphs.items[i].outer == outer && oxr_is_entered(self->baseline, i) &&
        (!self->compared[i] || has_uncompared_body(self, i)))
      return true;
  return false;
}

static oxr_status remark_on_change(const tracing *self, const side sides[2]) {
  oxr_baseline *baseline = self->baseline;
  const oxr_node *node = sides[ORIGINAL].turns.step->node;
  size_t before = sides[ORIGINAL].turns.count, after = sides[VARIANT].turns.count;
  if (baseline->flow_changes) return OXR_OK;
  baseline->flow_changes = true;
  oxr_text text = {.arena = baseline->arena};
  oxr_text_add(&text, "with nothing kept in float32, ");
  oxr_text_node(&text, node);
  oxr_text_surroundings(&text, node);
  if (oxr_node_is(node, "If"))
    oxr_text_add(&text, " takes its other branch");
  else if (after >= oxr_turn_limit(baseline))
    oxr_text_add(&text, " is stopped after %zu turns instead of ending after %zu", after, before);
  else
    oxr_text_add(&text, " takes %zu turn%s instead of %zu", after, oxr_plural(after), before);
  return oxr_add_remark(baseline->report, OXR_WHY_CONTROL_FLOW_CHANGES, oxr_text_string(&text));
}

static oxr_status compare_turns(tracing *self, side sides[2]) {
  side *original = &sides[ORIGINAL], *variant = &sides[VARIANT];
  size_t limit = oxr_turn_limit(self->baseline);
  while (original->goes_on && variant->goes_on) {
    OXR_TRY(advance(original, limit));
    if (original->failed) return OXR_OK;
    OXR_TRY(self->isolated ? follow(variant, original) : advance(variant, limit));
    if (variant->failed) return OXR_OK;
    size_t count = original->turns.count;
    if (count > FIRST_TURNS && count & (count - 1) && original->goes_on && variant->goes_on &&
        !has_uncompared_body(self, original->graph))
      continue;
    oxr_arena arena = {0};
    oxr_status status = compare_graphs(&(comparison){self, {original->graph, variant->graph}},
                                       &arena, (oxr_feeds[]){original->feeds, variant->feeds});
    oxr_arena_free(&arena);
    OXR_TRY(status);
  }
  if (self->isolated || self->baseline->flow_changes || original->goes_on == variant->goes_on)
    return OXR_OK;
  side *longer = original->goes_on ? original : variant;
  while (longer->goes_on) OXR_TRY(advance(longer, limit));
  return longer->failed ? OXR_OK : remark_on_change(self, sides);
}

/* Runs one side up to the step, and opens the body that its operands choose. `*ready` is cleared if
 * an operand is missing. */
static oxr_status open_side(const comparison *self, oxr_arena *arena, int which,
                            const oxr_step *step, side *sides, bool *ready) {
  const oxr_nest *nest = self->tracer->nests[which];
  oxr_execution *run = self->runs[which];
  const oxr_tensor **operands;
  OXR_NEW(arena, operands, step->inputs.count);
  for (size_t i = 0; i < step->inputs.count; i++) {
    int value = step->inputs.items[i];
    if (value < 0) continue;
    oxr_execution *source = run->cut[value] ? self->runs[ORIGINAL] : run;
    if (run->cut[value]) value = self->partners[value];
    OXR_TRY(oxr_execution_reach(source, value));
    *ready &= (operands[i] = source->values[value]) != NULL;
  }
  int graph = oxr_first_body(nest, step->node) + (int)oxr_chosen_body(step->node, operands);
  const oxr_program *body = nest->graphs.items[graph].program;
  sides[which] = (side){graph, {run->program, step, operands, body}, {run->job, body}};
  sides[which].goes_on = *ready && oxr_has_turn(&sides[which].turns, NULL);
  return OXR_OK;
}

static oxr_status compare_bodies(const comparison *self, oxr_arena *arena,
                                 const oxr_step *const steps[2]) {
  tracing *tracer = self->tracer;
  side sides[2];
  bool ready = true;
  for (int which = ORIGINAL; which <= VARIANT; which++)
    OXR_TRY(open_side(self, arena, which, steps[which], sides, &ready));
  if (!ready) return OXR_OK;
  if (!oxr_equal(tracer->nests[ORIGINAL]->graphs.items[sides[ORIGINAL].graph].attribute,
                 tracer->nests[VARIANT]->graphs.items[sides[VARIANT].graph].attribute))
    return tracer->isolated ? OXR_OK : remark_on_change(tracer, sides);
  if (!oxr_is_entered(tracer->baseline, sides[ORIGINAL].graph)) return OXR_OK;
  oxr_status status = compare_turns(tracer, sides);
  for (side *each = sides; each < sides + 2; each++) {
    oxr_arena_free(&each->arenas[0]);
    oxr_arena_free(&each->arenas[1]);
    oxr_arena_free(&each->runner.arena);
  }
  return status;
}

/* Returns the float model's step with bodies that stands for one of the variant, or NULL. */
static const oxr_step *partner_of_holder(const comparison *self, const oxr_step *step) {
  if (!oxr_first_body(self->tracer->nests[VARIANT], step->node)) return NULL;
  OXR_EACH (output, step->outputs) {
    const oxr_step *other =
        oxr_producer(self->runs[ORIGINAL]->program, *output < 0 ? -1 : self->partners[*output]);
    if (other && oxr_first_body(self->tracer->nests[ORIGINAL], other->node) &&
        oxr_equal(other->node->op_type, step->node->op_type) &&
        other->node->inputs.count == step->node->inputs.count)
      return other;
  }
  return NULL;
}

/* Holds or drops all that open_side reads for two steps. */
static void for_operands(const comparison *self, const oxr_step *const steps[2],
                         void (*change)(oxr_execution *run, int value)) {
  OXR_EACH (input, steps[ORIGINAL]->inputs) change(self->runs[ORIGINAL], *input);
  OXR_EACH (input, steps[VARIANT]->inputs)
    if (*input >= 0 && self->runs[VARIANT]->cut[*input])
      change(self->runs[ORIGINAL], self->partners[*input]);
    else
      change(self->runs[VARIANT], *input);
}

static oxr_status pair_values(comparison *self, oxr_arena *arena) {
  const tracing *tracer = self->tracer;
  oxr_execution *original = self->runs[ORIGINAL], *run = self->runs[VARIANT];
  OXR_NEW(arena, self->partners, run->program->values.count);
  for (int id = 0; id < (int)run->program->values.count; id++) {
    const oxr_step *step = oxr_producer(run->program, id);
    const oxr_value *value = oxr_value_at(run->program, id);
    int in_whole = step ? oxr_map_get(tracer->partners, value->name) : -1;
    int partner = in_whole < 0
                      ? -1
                      : oxr_map_get(&original->program->by_name,
                                    oxr_value_at(&tracer->nests[ORIGINAL]->whole, in_whole)->name);
    self->partners[id] = partner;
    if (!step || partner < 0) continue;
    /* The error of a step with open bodies is that of the nodes inside. */
    run->watched[id] = !tracer->isolated || !oxr_first_body(tracer->nests[VARIANT], step->node);
    run->cut[id] = tracer->isolated && value->consumers.count;
    if (run->watched[id]) oxr_execution_hold(original, partner);
    if (run->cut[id]) oxr_execution_hold(original, partner);
  }
  return OXR_OK;
}

static oxr_status compare_graphs(comparison *self, oxr_arena *arena, const oxr_feeds feeds[2]) {
  self->tracer->compared[self->graphs[ORIGINAL]] = true;
  for (int which = ORIGINAL; which <= VARIANT; which++) {
    OXR_TRY(oxr_execution_new(arena, self->tracer->baseline->job, graph_of(self, which)->program,
                              &self->runs[which]));
    OXR_EACH (feed, feeds[which]) oxr_execution_give(self->runs[which], feed->value, feed->tensor);
  }
  oxr_execution *run = self->runs[VARIANT];
  run->stage = self->tracer->isolated ? "measuring each node" : "following the error";
  run->context = self;
  run->supply = supply;
  run->observe = compare;
  OXR_TRY(pair_values(self, arena));
  OXR_EACH (step, run->program->steps) {
    const oxr_step *steps[] = {partner_of_holder(self, step), step};
    if (steps[ORIGINAL]) for_operands(self, steps, oxr_execution_hold);
  }
  OXR_TRY(oxr_execution_start(self->runs[ORIGINAL]));
  OXR_TRY(oxr_execution_start(run));
  OXR_EACH (step, run->program->steps) {
    const oxr_step *steps[] = {partner_of_holder(self, step), step};
    if (!steps[ORIGINAL]) continue;
    OXR_TRY(compare_bodies(self, arena, steps));
    for_operands(self, steps, oxr_execution_drop);
  }
  return oxr_execution_finish(run);
}

static oxr_status trace_sample(tracing *self, oxr_arena *arena, const oxr_sample *sample) {
  oxr_feeds feeds[2] = {0};
  OXR_EACH (feed, sample->feeds) OXR_PUSH(arena, feeds[ORIGINAL], *feed);
  /* The outputs may be large, and the sample holds them already. */
  OXR_EACH (output, sample->run->program->outputs)
    OXR_PUSH(arena, feeds[ORIGINAL], (oxr_feed){*output, sample->run->values[*output]});
  OXR_TRY(oxr_feed_variant(self->baseline, arena, self->nests[VARIANT]->graphs.items->program,
                           &sample->feeds, &feeds[VARIANT]));
  return compare_graphs(&(comparison){self}, arena, feeds);
}

static oxr_status trace_samples(tracing *self, oxr_arena *arena, const oxr_model *variant) {
  oxr_program *program;
  oxr_nest *nest;
  OXR_TRY(oxr_program_of_variant(self->baseline, arena, variant, &program));
  OXR_TRY(oxr_open_nest(arena, program, &nest, self->baseline->job->error));
  OXR_NEW(arena, self->compared, self->nests[ORIGINAL]->graphs.count);
  self->nests[VARIANT] = nest;
  OXR_EACH (sample, self->baseline->samples) {
    oxr_arena scratch = {0};
    oxr_status status = trace_sample(self, &scratch, sample);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}

oxr_status oxr_trace_variant(oxr_baseline *baseline, const oxr_model *variant,
                             const oxr_map *partners, bool isolated, double *errors) {
  oxr_arena arena = {0};
  for (size_t i = 0; i < baseline->nest->whole.values.count; i++) errors[i] = NAN;
  oxr_status status = trace_samples(
      &(tracing){baseline, {baseline->nest}, partners, isolated, errors}, &arena, variant);
  oxr_arena_free(&arena);
  return status;
}
