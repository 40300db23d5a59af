/* Looks for inputs on which the stages would fail. Each probe runs without and with optimizations
 * and on the evaluator, and the stages are repeated on one whose outputs stand out. */
#include "data/uses.h"
#include "jobs/check/checker.h"
#include "probe/prober.h"
#include "reference/reference.h"

/* The evaluator keeps each tensor in float64, in this process. */
enum { EVALUATOR_SHARE = 32 };

typedef struct search {
  oxr_checker *checker;
  oxr_prober prober;
} search;

static oxr_status adopt(oxr_checker *checker, const oxr_probe *probe, oxr_draft_finding finding) {
  finding.order = (int)checker->findings.count;
  if (*probe->account)
    OXR_NEED(finding.message = oxr_format(checker->arena, "%s\nit shows with %s", finding.message,
                                          probe->account));
  if (*probe->account)
    OXR_TRY(oxr_keep_witness(checker->job, checker->arena, checker->program, &probe->inputs.feeds,
                             &finding));
  OXR_PUSH(checker->arena, checker->findings, finding);
  checker->stages[finding.stage].failed = true;
  return *probe->account
             ? oxr_end_stage(checker, (oxr_stage)finding.stage, OXR_DONE,
                             oxr_format(checker->arena, "a fault shows with %s", probe->account))
             : OXR_OK;
}

/* Any input may give NaN or overflow, as silence does in a logarithm, but a branch must not. */
static bool counts(const oxr_probe *probe, const oxr_draft_finding *finding) {
  if (!finding->is_fault) return false;
  if (finding->stage == OXR_NUMBERS) return probe->changes_flag;
  return (finding->stage == OXR_KERNELS || finding->stage == OXR_OPTIMIZERS) &&
         !(probe->is_extreme && finding->error <= OXR_ACCUMULATED_ROUNDING);
}

static oxr_status repeat_stages(oxr_checker *checker, const oxr_probe *probe, bool *found) {
  oxr_checker *second;
  oxr_execution *plain;
  OXR_NEW(checker->arena, second, 1);
  *second = (oxr_checker){checker->arena,
                          checker->job,
                          checker->evaluator,
                          .program = checker->program,
                          .inputs = probe->inputs,
                          .reproducers = checker->reproducers,
                          .lean = checker->lean,
                          .raw_values = checker->raw_values,
                          .target = checker->target,
                          .makes_no_session = true};
  OXR_TRY(oxr_report_in(checker->arena, &second->report));
  OXR_TRY(
      oxr_execute(checker->arena, checker->job, checker->program, &probe->inputs.feeds, &plain));
  if (plain->failures.count) return OXR_OK;
  second->plain = plain;
  OXR_TRY(oxr_survey_model(second));
  OXR_TRY(checker->target.engine ? oxr_check_black_box(second, false)
                                 : oxr_check_optimizers(second));
  OXR_EACH (finding, second->findings) {
    if (!counts(probe, finding)) continue;
    *found = true;
    OXR_TRY(adopt(checker, probe, *finding));
  }
  if (*found) checker->disabled = second->disabled;
  return OXR_OK;
}

/* Measures what rounding to the declared types does to the outputs; NaN if it cannot. */
static oxr_status measure_rounding(const oxr_checker *checker, oxr_arena *arena,
                                   const oxr_feeds *feeds, double *effect) {
  oxr_execution *runs[2];
  *effect = NAN;
  for (int precise = 0; precise < 2; precise++) {
    oxr_job_context job = checker->evaluator;
    OXR_TRY(oxr_open_reference(arena, job.options, (oxr_reference_settings){precise}, &job.engine));
    oxr_status status = oxr_execute(arena, &job, checker->program, feeds, &runs[precise]);
    if (status || runs[precise]->failures.count) return status == OXR_UNAVAILABLE ? OXR_OK : status;
  }
  OXR_EACH (output, checker->program->outputs)
    *effect = fmax(*effect, oxr_output_error(runs[1]->values[*output], runs[0]->values[*output]));
  return OXR_OK;
}

/* Blames a Cast that rounds positions or lengths, if it does so on this probe and the outputs then
 * suffer. `largest` is the largest integer that it gets. */
static oxr_status blame_cast(oxr_checker *checker, const oxr_probe *probe, const oxr_goal *goal,
                             double largest, bool *found) {
  const oxr_node *cast = goal->threshold.step->node;
  double effect;
  oxr_arena scratch = {0};
  oxr_status status = measure_rounding(checker, &scratch, &probe->inputs.feeds, &effect);
  oxr_arena_free(&scratch);
  if (status || !(effect > OXR_HARMLESS)) return status;
  oxr_draft_finding finding = oxr_new_finding(
      OXR_WHY_CAST_ROUNDS, true,
      oxr_format(checker->arena,
                 "it rounds integers above %.0f to %s, and gets up to %.0f\n"
                 "keep it, and the nodes that compute with its result, in float32",
                 goal->threshold.number,
                 oxr_dtype_name((oxr_dtype)oxr_int_attribute(cast, "to", 0)), largest));
  OXR_NEED(finding.message);
  finding.stage = OXR_NUMBERS;
  finding.effect = effect;
  OXR_TRY(oxr_blame_node(checker->arena, &finding, cast));
  *found = true;
  return adopt(checker, probe, finding);
}

static oxr_status examine(void *context, const oxr_probe *passing, bool *found) {
  search *self = context;
  oxr_probe probe;
  OXR_TRY(oxr_keep_probe(self->checker->arena, passing, &probe));
  OXR_EACH (goal, self->prober.goals)
    if (!*found && !goal->is_dropped && goal->latest > goal->threshold.number)
      OXR_TRY(blame_cast(self->checker, &probe, goal, goal->latest, found));
  return *found ? OXR_OK : repeat_stages(self->checker, &probe, found);
}

/* Whether the step casts positions to a 16-bit float. Other integers that we make could be any
 * size, so their rounding would prove nothing. */
static bool narrows_positions(const search *self, const oxr_threshold *threshold) {
  const oxr_program *program = self->checker->program;
  const oxr_node *node = threshold->step->node;
  if (!oxr_node_is(node, "Cast") ||
      !oxr_is_narrow(oxr_roundoff((oxr_dtype)oxr_int_attribute(node, "to", 0))))
    return false;
  int source = oxr_source_of(program, threshold->value);
  const oxr_step *maker = oxr_producer(program, source);
  if (maker) return oxr_node_is(maker->node, "Range");
  const oxr_feeds *feeds = &self->checker->inputs.feeds;
  for (size_t i = 0; i < feeds->count; i++)
    if (feeds->items[i].value == source) return self->prober.domains[i].kind == OXR_POSITIONS;
  return false;
}

static oxr_status aim(search *self) {
  oxr_prober *prober = &self->prober;
  const oxr_program *program = self->checker->program;
  oxr_thresholds thresholds = {0};
  OXR_EACH (step, program->steps)
    if (step->is_live)
      OXR_TRY(oxr_add_thresholds(prober->arena, program, step, &thresholds, prober->job->error));
  OXR_EACH (each, thresholds) {
    if (narrows_positions(self, each)) OXR_PUSH(prober->arena, prober->goals, (oxr_goal){*each});
    if (!oxr_node_is(each->step->node, "Cast")) OXR_TRY(oxr_aim_at(prober, 0, each));
  }
  return OXR_OK;
}

static oxr_status add_sides(search *self) {
  oxr_checker *checker = self->checker;
  oxr_prober *prober = &self->prober;
  oxr_probe_side *side;
  bool is_lossy = checker->quantizes || oxr_is_narrow(checker->roundoff);
  OXR_TRY(oxr_add_side(prober, checker->job, checker->program, (oxr_engine_settings){0}, &side));
  /* If rounding alone moves the outputs this much, no fault could stand out in them. */
  if (checker->benign_error > OXR_HARMLESS) return OXR_OK;
  if (checker->target.engine) {
    OXR_TRY(oxr_add_side(prober, &checker->target, checker->program,
                         (oxr_engine_settings){OXR_UNOPTIMIZED}, &side));
    side->is_lossy = is_lossy;
    side->is_strict = true;
    return OXR_OK;
  }
  if (checker->stages[OXR_OPTIMIZERS].progress == OXR_DONE) {
    OXR_TRY(oxr_add_side(prober, checker->job, checker->program,
                         (oxr_engine_settings){OXR_OPTIMIZED, .lean = checker->lean}, &side));
    side->trial.held = checker->session;
    side->is_lossy = is_lossy;
  }
  /* The evaluator draws other random numbers, so it could never agree on the outputs. Nothing
   * bounds its time in a loop. */
  if (checker->stages[OXR_KERNELS].progress == OXR_DONE && !prober->has_loop &&
      !checker->evaluator.engine->trust.count &&
      prober->largest * EVALUATOR_SHARE <= (double)checker->job->options->memory) {
    OXR_TRY(oxr_add_side(prober, &checker->evaluator, checker->program, (oxr_engine_settings){0},
                         &side));
    side->is_lossy = is_lossy;
    side->is_strict = true;
  }
  return OXR_OK;
}

static oxr_status probe(search *self) {
  oxr_checker *checker = self->checker;
  oxr_prober *prober = &self->prober;
  OXR_TRY(oxr_open_prober(prober));
  OXR_TRY(add_sides(self));
  OXR_TRY(aim(self));
  if (prober->budget == 0 && !prober->goals.count) return OXR_OK;
  OXR_TRY(oxr_start_probing(prober));
  if (!prober->is_ready && prober->budget > 0)
    return oxr_add_remark(checker->report, OXR_WHY_NOT_PROBED,
                          "no probes were tried, as a run passes half of --memory; raise that, or "
                          "give smaller inputs");
  OXR_EACH (side, prober->sides) side->is_lossy |= side->usual > OXR_ACCUMULATED_ROUNDING;
  OXR_EACH (goal, prober->goals)
    if (prober->is_ready && !prober->found && goal->direction > 0 &&
        goal->first > goal->threshold.number)
      OXR_TRY(blame_cast(self->checker, &(oxr_probe){self->checker->inputs, ""}, goal, goal->first,
                         &prober->found));
  return oxr_run_probes(prober);
}

oxr_status oxr_probe_model(oxr_checker *checker) {
  bool has_fault = false, known;
  OXR_EACH (finding, checker->findings) has_fault |= finding->is_fault;
  checker->report->inputs_tried++;
  if (has_fault) return OXR_OK;
  /* What is learnt about the dimensions must outlast the prober. */
  OXR_TRY(oxr_learn_dims(checker->arena, checker->job, &checker->inputs, &known));
  oxr_arena arena = {0};
  search self = {checker,
                 {&arena, checker->job, &checker->inputs, checker->sizes, examine, &self, true}};
  oxr_status status = probe(&self);
  oxr_arena_free(&arena);
  checker->report->inputs_tried += self.prober.tried;
  return status;
}
