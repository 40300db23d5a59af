/* One run without optimizations, in which every node is visited. */
#include "jobs/check/survey.h"

#include "tensor/describe.h"

static const oxr_column COLUMNS[] = {{"status"}, {"error", true}, {"max_abs", true}, {"op_type"},
                                     {"type"},   {"tensor"},      {"node"},          {"module"}};
static const char *const STATUSES[] = {"unchecked", "undefined", "ok",
                                       "unchecked", "note",      "fault"};

typedef struct walk {
  oxr_checker *checker;
  oxr_execution *run;
  oxr_taint *taints;
  oxr_tensor **waiting; /* for each value: a result held until its node's other results arrive */
} walk;

static oxr_status add_rows(const oxr_visit *visit, const oxr_segment_ruling *judged) {
  oxr_report *report = visit->checker->report;
  const oxr_node *node = visit->step->node;
  oxr_provenance provenance = {0};
  OXR_TRY(oxr_read_provenance(&report->arena, node->origin->written, &provenance));
  oxr_text text = {.arena = visit->scratch};
  for (size_t i = 0; i < visit->segment.wanted.count; i++) {
    bool is_live = oxr_value_at(visit->program, visit->segment.wanted.items[i])->is_live;
    bool measured = is_live && judged->expected && judged->ruling.grade != OXR_NO_RIGHT_ANSWER &&
                    (i == judged->result || judged->ruling.error == 0);
    oxr_text_type(&text, visit->results[i]);
    const oxr_cell cells[] = {
        {is_live ? STATUSES[visit->checker->statuses[node->origin->index]] : "unused"},
        {.number = measured ? judged->ruling.error : NAN},
        {.number = measured ? judged->ruling.sums.largest_difference : NAN},
        {oxr_keep(report, node->op_type)},
        {oxr_keep_text(report, &text)},
        {oxr_keep(report, oxr_value_at(visit->program, visit->segment.wanted.items[i])->name)},
        {oxr_keep(report, oxr_node_label(node))},
        {provenance.module}};
    OXR_TRY(oxr_add_row(report, &report->rows, cells));
  }
  return OXR_OK;
}

/* Judges a control-flow node. An If is judged by its branch. A loop is judged whole, and its body
 * is surveyed to find the cause. */
static oxr_status examine_control_flow(oxr_visit *visit, oxr_segment_ruling *judged) {
  bool is_loop = !oxr_node_is(visit->step->node, "If"), complete, finite = true;
  if (is_loop) OXR_TRY(oxr_examine_kernel(visit, judged));
  for (size_t i = 0; i < visit->segment.wanted.count; i++)
    finite &= oxr_is_finite(visit->results[i]);
  OXR_TRY(oxr_survey_bodies(visit, !finite || judged->ruling.grade >= OXR_NOT_JUDGED, &complete));
  if (visit->is_wrong || (complete && judged->ruling.grade == OXR_NOT_JUDGED))
    *judged = (oxr_segment_ruling){0};
  else if (!is_loop && !complete)
    OXR_TRY(oxr_examine_kernel(visit, judged));
  else if (judged->ruling.grade == OXR_WRONG && judged->ruling.error <= OXR_BEYOND_ROUNDING) {
    judged->ruling.grade = OXR_EXPECTED_LOSS;
    judged->ruling.reason = OXR_WHY_LOOP_ROUNDING;
  }
  return OXR_OK;
}

static oxr_status visit_step(const walk *self, oxr_arena *scratch, const oxr_step *step) {
  oxr_checker *checker = self->checker;
  const oxr_program *program = self->run->program;
  oxr_visit visit = {checker, scratch, program, step, self->run->values, self->taints};
  oxr_node_status *status = &checker->statuses[step->node->origin->index];
  bool complete, first = *status == OXR_NODE_NOT_REACHED;
  OXR_TRY(oxr_step_segment(scratch, program, step, visit.values, &visit.segment, &complete));
  OXR_NEW(scratch, visit.results, visit.segment.wanted.count);
  for (size_t i = 0; i < visit.segment.wanted.count; i++) {
    int value = visit.segment.wanted.items[i];
    const oxr_tensor *result = visit.results[i] = self->waiting[value];
    complete &= result != NULL;
    if (!result) continue;
    if (program == checker->program) checker->sizes[value] = oxr_tensor_footprint(result);
    if (oxr_is_float(result->dtype) && oxr_dtype_of(result->dtype)->bits >= 16)
      checker->roundoff = fmax(checker->roundoff, oxr_roundoff(result->dtype));
    if (first) OXR_TRY(oxr_check_declaration(checker, program, value, result));
  }
  if (!complete) {
    *status = OXR_MAX(*status, OXR_NODE_UNCHECKED);
    return OXR_OK;
  }
  checker->quantizes |= oxr_mentions(step->node->op_type, "dynamicquantize") ||
                        oxr_node_is(step->node, "QuantizeLinear MatMulNBits");
  oxr_segment_ruling judged = {0};
  OXR_TRY(oxr_examine_repeatability(&visit, &visit.is_wrong));
  if (visit.is_wrong) {
    *status = OXR_NODE_WRONG;
  } else if (!checker->target.engine) {
    OXR_TRY(oxr_node_is(step->node, "If Loop Scan") ? examine_control_flow(&visit, &judged)
                                                    : oxr_examine_kernel(&visit, &judged));
    bool lost_tail;
    OXR_TRY(oxr_examine_tail(&visit, &judged, &lost_tail));
    if (!lost_tail) OXR_TRY(oxr_report_kernel(&visit, &judged));
  }
  OXR_TRY(oxr_examine_numbers(&visit));
  return first && !checker->target.engine ? add_rows(&visit, &judged) : OXR_OK;
}

static oxr_status observe(void *context, int value, const oxr_tensor *tensor) {
  const walk *self = context;
  const oxr_step *step = oxr_producer(self->run->program, value);
  self->waiting[value] = oxr_tensor_retain(tensor);
  for (size_t i = (size_t)oxr_value_at(self->run->program, value)->slot + 1;
       i < step->outputs.count; i++)
    if (step->outputs.items[i] >= 0) return OXR_OK;
  oxr_arena scratch = {0};
  oxr_status status = visit_step(self, &scratch, step);
  oxr_arena_free(&scratch);
  OXR_EACH (output, step->outputs) {
    if (*output < 0) continue;
    oxr_tensor_release(self->waiting[*output]);
    self->waiting[*output] = NULL;
  }
  return status;
}

oxr_status oxr_survey_program(oxr_checker *checker, oxr_arena *arena, const oxr_program *program,
                              const oxr_feeds *feeds, oxr_taint *taints, oxr_execution **run) {
  OXR_TRY(oxr_execution_new(arena, checker->job, program, run));
  walk self = {checker, *run, taints};
  OXR_NEW(arena, self.waiting, program->values.count);
  self.run->stage = program == checker->program ? "checking each kernel" : NULL;
  if (program == checker->program && checker->report->total) self.run->sizes = checker->sizes;
  self.run->context = &self;
  self.run->observe = observe;
  OXR_EACH (feed, *feeds) oxr_execution_give(self.run, feed->value, feed->tensor);
  OXR_EACH (step, program->steps)
    OXR_EACH (output, step->outputs)
      if (*output >= 0) self.run->watched[*output] = step->is_live;
  OXR_EACH (output, program->outputs) oxr_execution_hold(self.run, *output);
  OXR_TRY(oxr_execution_start(self.run));
  oxr_status status = oxr_execution_finish(self.run);
  self.run->context = NULL;
  return status;
}

typedef struct node_counts {
  size_t counts[OXR_NODE_WRONG + 1], total;
} node_counts;

static void count_node(const oxr_checker *checker, const oxr_node *node, node_counts *tally) {
  if (oxr_is_constant_node(node)) return;
  tally->counts[checker->statuses[node->origin->index]]++;
  tally->total++;
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) count_node(checker, inner, tally);
}

static oxr_status conclude_kernels(oxr_checker *checker) {
  node_counts tally = {0};
  OXR_EACH (step, checker->program->steps)
    if (step->is_live) count_node(checker, step->node, &tally);
  const size_t *counts = tally.counts, agreeing = counts[OXR_NODE_RIGHT] + counts[OXR_NODE_NOTED];
  checker->report->total = tally.total;
  checker->report->compared = agreeing + counts[OXR_NODE_WRONG];
  oxr_text text = {.arena = checker->arena};
  oxr_text_add(&text, "%zu of %zu node%s with float64", agreeing, tally.total,
               tally.total == 1 ? " agrees" : "s agree");
  if (checker->worst_kernel_error > 0)
    oxr_text_add(&text, ", within %.1g", checker->worst_kernel_error);
  if (counts[OXR_NODE_UNCHECKED])
    oxr_text_add(&text, "; %zu had no second opinion", counts[OXR_NODE_UNCHECKED]);
  if (counts[OXR_NODE_UNDEFINED])
    oxr_text_add(&text, "; %zu random or undefined", counts[OXR_NODE_UNDEFINED]);
  if (counts[OXR_NODE_NOT_REACHED])
    oxr_text_add(&text, "; %zu in bodies that did not run", counts[OXR_NODE_NOT_REACHED]);
  return oxr_end_stage(checker, OXR_KERNELS, counts[OXR_NODE_UNCHECKED] ? OXR_NOT_DONE : OXR_DONE,
                       oxr_text_string(&text));
}

static oxr_status survey(oxr_checker *checker, oxr_arena *arena) {
  const oxr_program *program = checker->program;
  oxr_taint *taints;
  oxr_execution *run;
  OXR_NEW(arena, taints, program->values.count);
  OXR_TRY(oxr_survey_program(checker, arena, program, &checker->inputs.feeds, taints, &run));
  if (run->failures.count && !checker->plain->failures.count) {
    oxr_text text = {.arena = arena};
    oxr_text_add(&text, "the model runs as a whole but not in parts, so nothing is checked from ");
    oxr_text_node(&text, program->steps.items[run->failures.items[0].step].node);
    oxr_text_add(&text, " on");
    OXR_TRY(oxr_add_remark(checker->report, OXR_WHY_RUNS_ONLY_WHOLE, oxr_text_string(&text)));
  }
  if (!checker->target.engine) OXR_TRY(conclude_kernels(checker));
  return oxr_conclude_numbers(checker, taints, !run->failures.count);
}

oxr_status oxr_survey_model(oxr_checker *checker) {
  OXR_NEW(checker->arena, checker->sizes, checker->program->values.count);
  OXR_NEW(checker->arena, checker->statuses, (size_t)checker->program->flat->node_count);
  checker->report->rows = OXR_TABLE(COLUMNS);
  oxr_arena arena = {0};
  oxr_status status = survey(checker, &arena);
  oxr_arena_free(&arena);
  return status;
}

oxr_status oxr_survey_prepacked(oxr_checker *checker) {
  const oxr_job_context *usual = checker->job;
  oxr_job_context job = *usual;
  job.mode = OXR_UNOPTIMIZED;
  oxr_arena arena = {0};
  oxr_execution *run;
  oxr_taint *taints = oxr_allocate(&arena, checker->program->values.count, sizeof *taints);
  checker->job = &job;
  oxr_status status = taints ? oxr_survey_program(checker, &arena, checker->program,
                                                  &checker->inputs.feeds, taints, &run)
                             : OXR_NO_MEMORY;
  checker->job = usual;
  oxr_arena_free(&arena);
  return status ? status : conclude_kernels(checker);
}
