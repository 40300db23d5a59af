/* Finds out whether two runs of the candidate differ, and at which node. */
#include "locate/session.h"
#include "tolerance/indices.h"

/* A race may go the same way twice. */
enum { REPEATS = 2, RACE_TRIALS = 4 };

static const char RANDOM[] = OXR_RANDOM_OPERATORS;

static bool is_zero(const oxr_program *program, const char *name) {
  int value = oxr_map_get(&program->by_name, name);
  const oxr_tensor *constant = value < 0 ? NULL : oxr_value_at(program, value)->constant;
  return constant && constant->count == 1 && oxr_is_real(constant->dtype) &&
         oxr_tensor_at(constant, 0) == 0;
}

/* A Dropout's second input is its ratio, and its third turns it on. */
static bool may_draw(const oxr_program *program, const oxr_node *node) {
  const oxr_names *inputs = &node->inputs;
  return oxr_node_is(node, RANDOM) ||
         (oxr_node_is(node, "Dropout") && inputs->count > 2 && !oxr_blank(inputs->items[2]) &&
          !is_zero(program, inputs->items[1]) && !is_zero(program, inputs->items[2]));
}

static oxr_status add_random_nodes(oxr_arena *arena, const oxr_program *program,
                                   const oxr_node *node, oxr_node_list *nodes) {
  if (may_draw(program, node)) OXR_PUSH(arena, *nodes, node);
  const oxr_graph *body;
  for (size_t k = 0; (body = oxr_subgraph(node, k)); k++)
    OXR_EACH (inner, body->nodes) OXR_TRY(add_random_nodes(arena, program, inner, nodes));
  return OXR_OK;
}

static oxr_status list_random_nodes(oxr_arena *arena, const oxr_program *program,
                                    oxr_node_list *nodes) {
  *nodes = (oxr_node_list){0};
  OXR_EACH (step, program->steps)
    if (step->is_live) OXR_TRY(add_random_nodes(arena, program, step->node, nodes));
  return OXR_OK;
}

static const char *account_of(const oxr_node *node) {
  return oxr_node_is(node, "Dropout")
             ? "Dropout is on, so two runs differ: export in evaluation mode"
             : "it draws random numbers, so two runs differ";
}

oxr_status oxr_explain_random_faults(oxr_scope *scope) {
  oxr_arena *lasting = &scope->locator->report->arena;
  OXR_EACH (finding, scope->findings) {
    if (!finding->is_fault || finding->advice || oxr_is_failure(finding->reason)) continue;
    OXR_EACH (node, finding->nodes) {
      if (finding->advice || !may_draw(scope->candidate.program, *node)) continue;
      oxr_text text = {.arena = lasting};
      oxr_text_add(&text, "\n");
      if (node != finding->nodes.items) oxr_text_node(&text, *node);
      oxr_text_add(&text, "%s%s", node != finding->nodes.items ? ": " : "", account_of(*node));
      OXR_NEED(finding->advice = oxr_text_string(&text));
    }
  }
  return OXR_OK;
}

/* Runs one session several times. `*spread` is the largest relative error between the first run's
 * outputs and a later one's. */
static oxr_status measure_spread(const oxr_deployment *self, oxr_arena *scratch, double *spread) {
  oxr_engine_settings settings = self->settings;
  oxr_compiled *compiled;
  settings.reuse = OXR_MANY_RUNS;
  OXR_NEW(scratch, compiled, 1);
  OXR_TRY(oxr_compile_and_run(self->job, scratch, &self->whole, &settings, compiled));
  oxr_tensor **first = compiled->attempt.results;
  for (int run = 0; run < REPEATS && !compiled->attempt.outcome; run++) {
    OXR_TRY(oxr_run_compiled(compiled, scratch, &self->whole.feeds, self->job->error));
    for (size_t i = 0; !compiled->attempt.outcome && i < self->whole.wanted.count; i++)
      *spread = fmax(*spread, oxr_output_error(first[i], compiled->attempt.results[i]));
  }
  return OXR_OK;
}

static oxr_status spread_of(const oxr_deployment *self, double *spread) {
  oxr_arena scratch = {0};
  *spread = 0;
  oxr_status status = measure_spread(self, &scratch, spread);
  oxr_arena_free(&scratch);
  return status;
}

static oxr_status remark_on(const oxr_deployment *self, const oxr_node *node, const char *account) {
  oxr_text text = {.arena = self->arena};
  oxr_text_node(&text, node);
  oxr_text_add(&text, ": %s", account);
  return oxr_add_remark(self->scope->locator->report, OXR_WHY_RANDOM, oxr_text_string(&text));
}

oxr_status oxr_check_random_nodes(const oxr_deployment *self) {
  oxr_scope *scope = self->scope;
  oxr_arena *lasting = &scope->locator->report->arena;
  oxr_node_list nodes;
  double spread = 0;
  OXR_TRY(list_random_nodes(lasting, scope->candidate.program, &nodes));
  if (nodes.count) OXR_TRY(spread_of(self, &spread));
  if (spread <= OXR_FLOAT32_LIMIT) return OXR_OK;
  /* The locator found no fault, so the reference draws the same numbers. */
  oxr_draft_finding finding = oxr_new_finding(
      OXR_WHY_NOT_REPEATABLE, false,
      oxr_format(lasting, "%s\nthe reference does the same; both were compared with one seed",
                 account_of(nodes.items[0])));
  OXR_NEED(finding.message);
  finding.nodes = nodes;
  OXR_PUSH(lasting, scope->findings, finding);
  return OXR_OK;
}

/* Two runs of the candidate in step with one another. */
typedef struct race {
  oxr_execution *runs[2];
  bool *differs; /* for each value, in any bit */
  const oxr_step *step;
  double error;
} race;

static oxr_status compare_runs(void *context, int value, const oxr_tensor *tensor) {
  race *self = context;
  oxr_execution *other = self->runs[1];
  OXR_TRY(oxr_execution_reach(other, value));
  const oxr_step *step = oxr_producer(other->program, value);
  const oxr_tensor *again = other->values[value];
  self->differs[value] = tensor && again && !oxr_tensor_identical(tensor, again);
  bool is_first = self->differs[value] && !self->step;
  OXR_EACH (input, step->inputs) is_first &= *input < 0 || !self->differs[*input];
  /* Threads may add in any order, which changes only the rounding. */
  double error = is_first ? oxr_output_error(again, tensor) : 0;
  if (error >
      (is_first && oxr_is_float(tensor->dtype) ? oxr_path_limit(oxr_roundoff(tensor->dtype)) : 0)) {
    self->step = step;
    self->error = error;
  }
  oxr_execution_drop(other, value);
  return OXR_OK;
}

static oxr_status run_twice(const oxr_deployment *self, oxr_arena *scratch, race *runs) {
  const oxr_side *side = &self->scope->candidate;
  OXR_NEW(scratch, runs->differs, side->program->values.count);
  for (int i = 0; i < 2; i++) {
    OXR_TRY(oxr_execution_new(scratch, self->job, side->program, &runs->runs[i]));
    runs->runs[i]->sizes = side->sizes;
    OXR_EACH (feed, side->feeds) oxr_execution_give(runs->runs[i], feed->value, feed->tensor);
  }
  for (int value = 0; value < (int)side->program->values.count; value++) {
    if (!oxr_producer(side->program, value) || !oxr_value_at(side->program, value)->is_live)
      continue;
    runs->runs[0]->watched[value] = true;
    oxr_execution_hold(runs->runs[1], value);
  }
  runs->runs[0]->context = runs;
  runs->runs[0]->observe = compare_runs;
  for (int i = 0; i < 2; i++) OXR_TRY(oxr_execution_start(runs->runs[i]));
  return oxr_execution_finish(runs->runs[0]);
}

/* Nothing says that a custom operator should repeat itself, so the model is then only unchecked. */
static oxr_status add_race(const oxr_deployment *self, const oxr_node *node, double error) {
  oxr_scope *scope = self->scope;
  oxr_report *report = scope->locator->report;
  bool is_custom = *node->domain && !oxr_among(node->domain, "com.microsoft ai.onnx.ml");
  oxr_draft_finding finding = oxr_new_finding(
      OXR_WHY_NOT_REPEATABLE, !is_custom,
      "two runs give other results for the same inputs\nif threads race, --threads 1 stops it");
  finding.error = error;
  OXR_TRY(oxr_blame_node(&report->arena, &finding, node));
  size_t kept = 0;
  OXR_EACH (other, scope->findings)
    if (other->reason != OXR_WHY_AMPLIFIED) scope->findings.items[kept++] = *other;
  scope->findings.count = kept;
  OXR_PUSH(&report->arena, scope->findings, finding);
  if (!is_custom) return OXR_OK;
  OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_RANDOM_MODEL));
  return remark_on(self, node, "two runs give other results for the same inputs");
}

oxr_status oxr_find_race(const oxr_deployment *self, bool *found) {
  oxr_node_list random;
  double spread = 0;
  race runs = {0};
  OXR_TRY(list_random_nodes(self->arena, self->scope->candidate.program, &random));
  if (!random.count) OXR_TRY(spread_of(self, &spread));
  for (int trial = 0; spread > OXR_FLOAT32_LIMIT && trial < RACE_TRIALS && !runs.step; trial++) {
    oxr_arena scratch = {0};
    oxr_status status = run_twice(self, &scratch, &runs);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  *found = runs.step != NULL;
  if (!*found)
    return spread <= OXR_ACCUMULATED_ROUNDING
               ? OXR_OK
               : oxr_add_remark(
                     self->scope->locator->report, OXR_WHY_RANDOM,
                     oxr_format(self->arena,
                                "two runs of the candidate differ by %.2g%%, and no node "
                                "was found that differs by more than rounding",
                                100 * spread));
  return add_race(self, runs.step->node, runs.error);
}

static oxr_status count_repeats(const oxr_deployment *self, oxr_arena *scratch,
                                const oxr_step *step, size_t *repeats) {
  const oxr_side *side = &self->scope->candidate;
  oxr_execution *run;
  oxr_segment segment;
  bool complete;
  OXR_TRY(oxr_fetch(scratch, self->job, side->program, &side->feeds, &step->inputs, &run));
  OXR_TRY(oxr_step_segment(scratch, side->program, step, run->values, &segment, &complete));
  return complete ? oxr_count_repeated_indices(scratch, &segment, step, repeats) : OXR_OK;
}

oxr_status oxr_find_racing_indices(const oxr_deployment *self, bool *found) {
  oxr_scope *scope = self->scope;
  oxr_arena *lasting = &scope->locator->report->arena;
  size_t least = self->job->engine->racing_updates, repeats = 0;
  *found = false;
  if (!least || self->job->options->threads == 1) return OXR_OK;
  OXR_EACH (step, scope->candidate.program->steps) {
    if (!step->is_live || *step->node->domain || !oxr_node_is(step->node, "ScatterND") ||
        !oxr_scatter_combines(step->node) || oxr_operand(step, 2) < 0 ||
        scope->links[oxr_operand(step, 2)].natural.count < least)
      continue;
    oxr_arena scratch = {0};
    oxr_status status = count_repeats(self, &scratch, step, &repeats);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
    if (!repeats) continue;
    oxr_draft_finding finding = oxr_new_finding(
        OXR_WHY_RACING_INDICES, true,
        oxr_format(lasting,
                   "two runs may differ: %zu of its indices repeat, and threads race for those "
                   "elements\nset intra_op_num_threads to 1, or use ScatterElements",
                   repeats));
    OXR_NEED(finding.message);
    OXR_TRY(oxr_blame_node(lasting, &finding, step->node));
    OXR_PUSH(lasting, scope->findings, finding);
    *found = true;
    break;
  }
  return OXR_OK;
}
