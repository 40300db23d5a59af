/* Finds the nodes that an ordinary session breaks. The graph that the runtime saves only says where
 * to look; a fault must also show when those nodes of the user's graph run alone. */
#include "data/inputs.h"
#include "locate/explain.h"
#include "locate/session.h"
#include "reduce/reducer.h"
#include "tolerance/segment.h"

/* A rewrite may depend on nodes beside those that it changes. */
enum { MOST_REGIONS = 8, MOST_GROWTHS = 3 };

/* A difference below this share of the one in the outputs is not its cause. */
static const double SAME_FAULT = 1e-2;
/* The saved graph is what the session ran if it leaves at most this share of the difference. */
static const double FAITHFUL = 0.1;

typedef struct search {
  const oxr_deployment *deployment;
  oxr_reducer reducer;
  double least_error;
} search;

static oxr_status start_search(const oxr_deployment *deployment, search *self) {
  const oxr_side *side = &deployment->scope->candidate;
  *self = (search){deployment,
                   {deployment->arena, deployment->job, side->program, &side->feeds, side->sizes}};
  return oxr_start_reducer(&self->reducer);
}

static oxr_status run_part(const search *self, oxr_arena *scratch, const oxr_segment *segment,
                           oxr_attempt *attempt) {
  oxr_compiled *compiled;
  OXR_NEW(scratch, compiled, 1);
  OXR_TRY(oxr_compile_and_run(self->deployment->job, scratch, segment, &self->deployment->settings,
                              compiled));
  *attempt = compiled->attempt;
  return OXR_OK;
}

static oxr_status add_fault(const oxr_deployment *self, oxr_draft_finding finding,
                            const oxr_ids *steps) {
  oxr_arena *lasting = &self->scope->locator->report->arena;
  const oxr_program *program = self->whole.program;
  const oxr_model *model = program->flat->model;
  oxr_text text = {.arena = lasting};
  oxr_text_add(&text, "\nto find the optimizer to disable, run on these inputs: onnxray check ");
  oxr_text_safe(&text, model->path ? model->label : "CANDIDATE.onnx");
  OXR_NEED(finding.message && (finding.advice = oxr_text_string(&text)));
  for (size_t i = steps->count; i-- > 0;)
    OXR_TRY(oxr_blame_node(lasting, &finding, program->steps.items[steps->items[i]].node));
  OXR_PUSH(lasting, self->scope->findings, finding);
  return OXR_OK;
}

static oxr_status shrink_whole(search *self, oxr_subgraph_predicate holds, oxr_ids *steps) {
  *steps = (oxr_ids){0};
  OXR_EACH (step, self->deployment->whole.steps) OXR_PUSH(self->reducer.arena, *steps, *step);
  return oxr_shrink_subgraph(&self->reducer, steps, holds, self);
}

static oxr_status fails_alike(void *context, oxr_arena *scratch, const oxr_segment *segment,
                              bool *fails) {
  const search *self = context;
  oxr_attempt attempt;
  OXR_TRY(run_part(self, scratch, segment, &attempt));
  *fails = attempt.outcome == self->deployment->attempt.outcome;
  if (!*fails) return OXR_OK;
  /* A cut can make a failure of its own. */
  OXR_TRY(oxr_run_segment(self->deployment->job, scratch, segment, 0, &attempt));
  *fails = !attempt.outcome;
  return OXR_OK;
}

oxr_status oxr_blame_failing_nodes(const oxr_deployment *deployment, const char *symptom) {
  search self;
  oxr_ids steps;
  OXR_TRY(start_search(deployment, &self));
  OXR_TRY(shrink_whole(&self, fails_alike, &steps));
  oxr_draft_finding finding =
      oxr_new_finding(OXR_WHY_OPTIMIZER_FAILS, true,
                      oxr_format(&deployment->scope->locator->report->arena,
                                 "each node is right, but an ordinary session %s", symptom));
  finding.stops_the_model = true;
  return add_fault(deployment, finding, &steps);
}

/* Judges the segment in an ordinary session against the same nodes as the locator runs them. */
static oxr_status judge_part(const search *self, oxr_arena *scratch, const oxr_segment *segment,
                             oxr_attempt *attempt, oxr_segment_ruling *worst) {
  *worst = (oxr_segment_ruling){{OXR_NOT_JUDGED}};
  OXR_TRY(run_part(self, scratch, segment, attempt));
  if (attempt->outcome) return OXR_OK;
  return oxr_ask_evaluator(self->deployment->job, scratch, segment, attempt->results, worst);
}

static oxr_status is_wrong(void *context, oxr_arena *scratch, const oxr_segment *segment,
                           bool *wrong) {
  const search *self = context;
  oxr_attempt attempt;
  oxr_segment_ruling worst;
  OXR_TRY(judge_part(self, scratch, segment, &attempt, &worst));
  *wrong = worst.ruling.grade == OXR_WRONG && worst.ruling.error >= self->least_error;
  return OXR_OK;
}

/* Runs `steps` alone, and adds a fault at `blamed` if that goes wrong. */
static oxr_status try_steps(search *self, oxr_arena *scratch, const oxr_ids *steps,
                            const oxr_ids *blamed, oxr_grade *grade) {
  const oxr_deployment *deployment = self->deployment;
  oxr_segment segment;
  oxr_attempt attempt;
  oxr_segment_ruling worst = {{OXR_NOT_JUDGED}};
  bool complete;
  OXR_TRY(oxr_cut_subgraph(&self->reducer, scratch, steps, &segment, &complete));
  if (complete) OXR_TRY(judge_part(self, scratch, &segment, &attempt, &worst));
  *grade = worst.ruling.grade;
  if (!complete || *grade != OXR_WRONG) return OXR_OK;
  oxr_text text = {.arena = &deployment->scope->locator->report->arena};
  oxr_text_add(&text, "each node is right, but an ordinary session changes the result\n");
  oxr_text_worst(&text, &worst, attempt.results, "where without optimizations it is");
  oxr_draft_finding finding =
      oxr_new_finding(OXR_WHY_DEPLOYED_DIFFERS, true, oxr_text_string(&text));
  finding.error = worst.ruling.error;
  finding.effect = deployment->change;
  return add_fault(deployment, finding, blamed);
}

static oxr_status try_region(search *self, const oxr_ids *region, oxr_grade *grade) {
  oxr_ids steps = *region;
  *grade = OXR_ACCURATE;
  for (int growth = 0; growth <= MOST_GROWTHS && *grade == OXR_ACCURATE; growth++) {
    oxr_arena scratch = {0};
    OXR_TRY(oxr_grow_subgraph(&self->reducer, growth > 0, &steps));
    oxr_status status = try_steps(self, &scratch, &steps, region, grade);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}

/* Runs the locator with the candidate as the reference, and `graph` as the candidate. */
static oxr_status locate_in(const oxr_deployment *self, const oxr_model *graph, oxr_scope **scope) {
  oxr_arena *arena = self->arena;
  const oxr_program *plain = self->whole.program;
  oxr_program *optimized;
  oxr_locator *locator;
  OXR_TRY(oxr_program_of_model(arena, graph, &optimized, self->job->error));
  OXR_NEW(arena, locator, 1);
  *locator = (oxr_locator){self->job, self->job, arena};
  size_t nodes = (size_t)optimized->flat->node_count;
  OXR_NEW(arena, locator->compared, nodes);
  OXR_NEW(arena, locator->listed, nodes);
  OXR_NEW(arena, locator->bodies[0], 2 * (size_t)plain->flat->node_count);
  OXR_NEW(arena, locator->bodies[1], 2 * nodes);
  OXR_TRY(oxr_report_in(arena, &locator->report));
  OXR_TRY(oxr_scope_new(arena, locator, plain, optimized, scope));
  (*scope)->reference.feeds = self->whole.feeds;
  OXR_EACH (feed, self->whole.feeds) {
    int value = oxr_map_get(&optimized->by_name, oxr_value_at(plain, feed->value)->name);
    if (value < 0) continue;
    OXR_PUSH(arena, (*scope)->candidate.feeds, (oxr_feed){value, feed->tensor});
    (*scope)->links[value].partner = feed->value;
    (*scope)->links[value].pinned = true;
  }
  OXR_EACH (output, plain->outputs)
    OXR_PUSH(arena, (*scope)->outputs,
             oxr_map_get(&optimized->by_name, oxr_value_at(plain, *output)->name));
  OXR_TRY(oxr_run_reference(*scope));
  return oxr_locate(*scope);
}

/* Compares the candidate with the graph that the runtime makes of it. Leaves NULL if there is none.
 */
static oxr_status compare_with_saved(const oxr_deployment *self, oxr_scope **scope) {
  const oxr_engine_settings settings = {OXR_OPTIMIZED, OXR_NO_RUN, .lean = true,
                                        .keep_graph = true};
  oxr_compiled *compiled;
  *scope = NULL;
  if (!oxr_engine_has(self->job->engine, OXR_CAN_SAVE_GRAPH)) return OXR_OK;
  OXR_NEW(self->arena, compiled, 1);
  oxr_status status = oxr_compile(self->job, self->arena, &self->whole, &settings, compiled);
  if (!status && compiled->graph) status = locate_in(self, compiled->graph, scope);
  if (status) *scope = NULL;
  return oxr_ends_job(status) ? status : OXR_OK;
}

static bool is_faithful(const oxr_deployment *self, const oxr_scope *saved) {
  for (size_t i = 0; i < saved->outputs.count; i++) {
    int value = saved->outputs.items[i],
        position = oxr_ids_find(&self->whole.wanted, self->whole.program->outputs.items[i]);
    if (value < 0 ||
        oxr_output_error(self->attempt.results[position], saved->candidate.run->values[value]) >
            FAITHFUL * fmin(self->change, 1))
      return false;
  }
  return true;
}

/* Tries the regions in which the saved graph differs. `*settled` tells whether that explains the
 * outputs, by a fault or by rounding. */
static oxr_status try_saved_graph(search *self, bool *found, bool *settled) {
  oxr_scope *saved;
  size_t regions = 0;
  OXR_TRY(compare_with_saved(self->deployment, &saved));
  if (!saved) return OXR_OK;
  *settled = is_faithful(self->deployment, saved);
  OXR_EACH (finding, saved->findings) {
    if (!finding->is_fault || oxr_is_rounding(finding->reason) ||
        oxr_is_quantization(finding->reason))
      continue;
    const oxr_node_comparison *comparison =
        finding->values.count ? saved->links[finding->values.items[0]].comparison : NULL;
    oxr_grade grade = OXR_NOT_JUDGED;
    if (comparison && comparison->reference.steps.count && regions++ < MOST_REGIONS)
      OXR_TRY(try_region(self, &comparison->reference.steps, &grade));
    *found |= grade == OXR_WRONG;
    *settled &= grade == OXR_EXPECTED_LOSS;
  }
  return OXR_OK;
}

oxr_status oxr_blame_changed_nodes(const oxr_deployment *deployment) {
  oxr_report *report = deployment->scope->locator->report;
  search self;
  bool found = false, settled = false,
       quantized =
           oxr_quantization_bits(deployment->whole.program, &(oxr_region){deployment->whole.steps});
  OXR_TRY(start_search(deployment, &self));
  OXR_TRY(try_saved_graph(&self, &found, &settled));
  /* In low precision, a difference of one step grows until any long part seems wrong. */
  if (!found && !settled && !quantized && !oxr_is_narrow(deployment->roundoff) &&
      deployment->change > OXR_BEYOND_ROUNDING) {
    oxr_ids steps;
    oxr_grade grade;
    self.least_error = SAME_FAULT * fmin(deployment->change, 1);
    OXR_TRY(shrink_whole(&self, is_wrong, &steps));
    OXR_TRY(try_steps(&self, deployment->arena, &steps, &steps, &grade));
    found = grade == OXR_WRONG;
    settled = grade == OXR_EXPECTED_LOSS;
  }
  if (found || deployment->change <= OXR_ACCUMULATED_ROUNDING) return OXR_OK;
  oxr_text text = {.arena = deployment->arena};
  oxr_text_add(&text,
               isfinite(deployment->change) ? "an ordinary session moves the outputs by %.2g%%"
                                            : "an ordinary session changes the outputs",
               100 * deployment->change);
  if (!settled && deployment->change > OXR_HARMLESS) {
    oxr_text_add(&text, ", and no cause was found; `onnxray check` searches further");
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_NOT_DEPLOYED));
    return oxr_add_remark(report, OXR_WHY_NOT_DEPLOYED, oxr_text_string(&text));
  }
  oxr_text_add(&text, ", as its kernels %s in other places", quantized ? "quantize" : "round");
  return oxr_add_remark(report,
                        quantized ? OXR_WHY_OPTIMIZER_QUANTIZATION : OXR_WHY_OPTIMIZER_ROUNDING,
                        oxr_text_string(&text));
}
