#include "locate/black_box/deployed.h"

#include "engine/black_box/model_file.h"
#include "engine/loading.h"
#include "engine/registry.h"
#include "locate/black_box/search.h"
#include "reference/reference.h"
#include "tensor/describe.h"
#include "tolerance/loss.h"
#include "tolerance/outputs.h"

/* Between two runs that flip steps of quantizers, the error varies by this factor. */
static const double FLIPS_VARY = 2;

typedef struct trial {
  oxr_deployed_model *model;
  oxr_arena *arena;
  oxr_job_context evaluator;
  oxr_segment whole;
  oxr_compiled compiled;
  oxr_tensor *const *expected;
  oxr_ids wrong; /* outputs */
  double error;
  bool has_gaps;
} trial;

static oxr_status run_whole(const trial *self, oxr_mode mode, oxr_compiled *compiled) {
  return oxr_compile_and_run(self->model->target, self->arena, &self->whole,
                             &(oxr_engine_settings){mode}, compiled);
}

static double worst_error(const trial *self, const oxr_attempt *attempt) {
  double error = attempt->outcome ? INFINITY : 0;
  for (size_t i = 0; !attempt->outcome && i < self->whole.wanted.count; i++)
    error = fmax(
        error, oxr_output_error(self->expected[self->whole.wanted.items[i]], attempt->results[i]));
  return error;
}

/* `noise` is what rounding does to each output, by value; NULL if that is not known. */
static oxr_status find_wrong_outputs(trial *self, const double *noise) {
  const oxr_attempt *attempt = &self->compiled.attempt;
  self->wrong.count = 0;
  for (size_t i = 0; i < self->whole.wanted.count; i++) {
    int value = self->whole.wanted.items[i];
    const oxr_output_evidence evidence = {self->expected[value],
                                          attempt->outcome ? NULL : attempt->results[i],
                                          self->model->roundoff, noise ? noise[value] : 0};
    if (oxr_judge_output(&evidence).grade != OXR_OUTPUT_AGREES)
      OXR_PUSH(self->arena, self->wrong, value);
  }
  self->error = worst_error(self, attempt);
  return OXR_OK;
}

/* Judges the outputs again by the evaluator's, and by how far the reference is from those. */
static oxr_status ask_evaluator(trial *self) {
  const oxr_program *program = self->model->program;
  oxr_execution *run;
  double *noise;
  oxr_status status = oxr_execute(self->arena, &self->evaluator, program, self->model->feeds, &run);
  if (status || run->failures.count) return status == OXR_UNAVAILABLE ? OXR_OK : status;
  OXR_NEW(self->arena, noise, program->values.count);
  OXR_EACH (value, self->whole.wanted)
    noise[*value] = oxr_output_distance(run->values[*value], self->expected[*value]);
  self->expected = run->values;
  return find_wrong_outputs(self, noise);
}

static oxr_status add_finding(const trial *self, oxr_reason reason, bool is_fault, oxr_text *text,
                              double effect) {
  oxr_draft_finding finding = oxr_new_finding(reason, is_fault, oxr_text_string(text));
  OXR_NEED(finding.message);
  finding.effect = effect;
  OXR_PUSH(self->model->lasting, self->model->findings, finding);
  return OXR_OK;
}

static oxr_status locate(trial *self) {
  oxr_deployed_model *model = self->model;
  bool fails = self->compiled.attempt.outcome != OXR_RAN;
  oxr_job_context target = *model->target;
  target.mode = self->compiled.settings.mode;
  oxr_engine_search search = {
      {self->arena, model->reference, model->program, model->feeds, model->sizes},
      &target,
      &self->evaluator,
      model->lasting,
      .reproducers = model->reproducers,
      .seeks_failures = target.mode == OXR_OPTIMIZED,
      .model_fails = fails};
  OXR_TRY(oxr_start_reducer(&search.reducer));
  OXR_TRY(oxr_search_engine(&search));
  model->is_located |= search.findings.count > 0;
  self->has_gaps = search.has_gaps;
  OXR_EACH (finding, search.findings) {
    if (search.findings.count == 1 && !fails && !model->is_random) finding->effect = self->error;
    OXR_PUSH(model->lasting, model->findings, *finding);
  }
  return OXR_OK;
}

/* Runs the model with its functions inlined, its declarations left out and these sizes fixed. */
static oxr_status run_with_fixed_sizes(const trial *self, trial *fixed) {
  *fixed = *self;
  fixed->wrong = (oxr_ids){0};
  fixed->whole.sized = true;
  OXR_TRY(run_whole(fixed, OXR_UNOPTIMIZED, &fixed->compiled));
  return find_wrong_outputs(fixed, NULL);
}

static void text_error(oxr_text *text, double error) {
  oxr_text_add(text, isfinite(error) ? "differ by " : "differ in shape, or in what is finite");
  if (isfinite(error)) oxr_text_percent(text, error);
}

/* Returns the node whose name ends a message of the engine, or NULL. */
static const oxr_node *named_in(const trial *self, const char *message) {
  const char *last = strrchr(message, ' ');
  OXR_EACH (step, self->model->program->steps)
    if (last && last[1] && oxr_equal(step->node->name, last + 1)) return step->node;
  return NULL;
}

/* Notes the error of a quantized model whose layers are right, if it is small, or about what the
 * reference's own optimizations do. */
static oxr_status explain_by_flips(const trial *self, bool *explains) {
  const oxr_deployed_model *model = self->model;
  double limit = oxr_loss_bound(self->evaluator.options, false);
  if (self->error > limit && oxr_engine_has(model->reference->engine, OXR_CAN_OPTIMIZE)) {
    oxr_compiled *optimized;
    OXR_NEW(self->arena, optimized, 1);
    OXR_TRY(oxr_compile_and_run(model->reference, self->arena, &self->whole,
                                &(oxr_engine_settings){OXR_OPTIMIZED}, optimized));
    double varies = worst_error(self, &optimized->attempt);
    if (isfinite(varies)) limit = FLIPS_VARY * varies;
  }
  if (!(*explains = !self->has_gaps && self->error <= limit)) return OXR_OK;
  oxr_text text = {.arena = model->lasting};
  oxr_text_add(&text, "each layer is right within a step of its quantizer, and the outputs ");
  text_error(&text, self->error);
  return add_finding(self, OXR_WHY_OPTIMIZER_QUANTIZATION, false, &text, self->error);
}

/* Reports a model that is wrong although none of its parts is. */
static oxr_status report_whole(trial *self, trial *fixed) {
  const oxr_attempt attempt = self->compiled.attempt;
  oxr_text text = {.arena = self->model->lasting};
  bool quantizes = oxr_has_operator(self->model->program, OXR_QUANTIZERS " MatMulNBits"),
       are_flips = false;
  if (quantizes && !attempt.outcome) OXR_TRY(explain_by_flips(self, &are_flips));
  if (are_flips) return OXR_OK;
  if (!attempt.outcome) OXR_TRY(ask_evaluator(self));
  if (!self->wrong.count) return OXR_OK;
  /* Other sizes may get other kernels, and so flip other steps. */
  if (!attempt.outcome && !quantizes) OXR_TRY(run_with_fixed_sizes(self, fixed));
  bool is_cured = fixed->model && !fixed->wrong.count;
  oxr_text_add(&text, attempt.outcome ? "the whole model " : "the outputs ");
  if (attempt.outcome)
    oxr_text_attempt(&text, &attempt);
  else
    text_error(&text, self->error);
  if (attempt.hangs)
    oxr_text_add(&text, "\nno part of it does; if it is only slow, raise --timeout");
  else if (is_cured || (attempt.outcome && !fixed->compiled.attempt.outcome))
    oxr_text_add(&text, "\nit %s once its sizes are fixed and it has no value_info or functions",
                 is_cured ? "is right" : "runs");
  else if (!attempt.outcome)
    oxr_text_add(&text, "\nno part of it is wrong by itself, so the model may amplify rounding");
  /* A large model may only be slow, and one that amplifies rounding may be right. */
  self->model->is_settled =
      !attempt.hangs && (attempt.outcome || (is_cured && self->error > OXR_ACCUMULATED_ROUNDING));
  oxr_reason reason = !attempt.outcome                 ? OXR_WHY_OUTPUT_DIFFERS
                      : attempt.outcome == OXR_REFUSED ? OXR_WHY_DOES_NOT_LOAD
                                                       : oxr_failure_reason(attempt.outcome);
  OXR_TRY(add_finding(self, reason, self->model->is_settled, &text, NAN));
  oxr_draft_findings *findings = &self->model->findings;
  return oxr_blame_node(self->model->lasting, &findings->items[findings->count - 1],
                        attempt.outcome ? named_in(self, attempt.cause.message) : NULL);
}

/* Notes what the engine's default of a lower precision loses. */
static oxr_status try_defaults(const trial *self) {
  oxr_deployed_model *model = self->model;
  const char *setting = model->target->engine->exact_setting;
  oxr_compiled *usual;
  if (oxr_blank(setting)) return OXR_OK;
  OXR_NEW(self->arena, usual, 1);
  OXR_TRY(run_whole(self, OXR_OPTIMIZED, usual));
  if (usual->attempt.outcome && !self->wrong.count) {
    trial failed = *self;
    failed.compiled = *usual;
    OXR_TRY(locate(&failed));
    if (model->is_located) return OXR_OK;
  }
  double loss = worst_error(self, &usual->attempt);
  if (loss <= fmax(2 * self->error, oxr_path_limit(oxr_roundoff(OXR_FLOAT32)))) return OXR_OK;
  oxr_text text = {.arena = model->lasting};
  bool is_ruined = usual->attempt.outcome;
  for (size_t i = 0; !is_ruined && i < self->whole.wanted.count; i++)
    is_ruined = oxr_is_finite(model->results[i]) && !oxr_is_finite(usual->attempt.results[i]);
  oxr_text_add(&text, "the runtime computes in a lower precision, and ");
  if (usual->attempt.outcome) {
    oxr_text_add(&text, "the model then ");
    oxr_text_attempt(&text, &usual->attempt);
  } else {
    oxr_text_add(&text, is_ruined ? "the outputs are then not finite" : "the outputs then ");
    if (!is_ruined) text_error(&text, loss);
    if (is_ruined || isfinite(loss)) model->results = usual->attempt.results;
  }
  oxr_text_add(&text, "\nits setting %s ends that, and the nodes were judged with it", setting);
  return add_finding(self, OXR_WHY_LOWER_PRECISION, is_ruined, &text, loss);
}

oxr_status oxr_judge_deployed(oxr_deployed_model *model) {
  trial *self;
  OXR_NEW(model->arena, self, 2);
  trial *fixed = self + 1;
  *self = (trial){model, model->arena, *model->reference, .expected = model->expected};
  OXR_TRY(oxr_open_reference(self->arena, self->evaluator.options, (oxr_reference_settings){0},
                             &self->evaluator.engine));
  OXR_TRY(oxr_whole_segment(self->arena, model->program, model->feeds, &self->whole));
  OXR_EACH (value, self->whole.wanted)
    OXR_TRY(
        oxr_need_passable(model->program, *value, model->expected[*value], model->target->error));
  OXR_TRY(run_whole(self, OXR_UNOPTIMIZED, &self->compiled));
  OXR_TRY(find_wrong_outputs(self, NULL));
  model->error = self->error;
  model->is_settled = true;
  if (!self->compiled.attempt.outcome) model->results = self->compiled.attempt.results;
  model->is_random =
      model->results && self->wrong.count && oxr_has_operator(model->program, OXR_RANDOM_OPERATORS);
  if (model->is_random) model->results = NULL;
  if (model->tries_defaults && model->results) OXR_TRY(try_defaults(self));
  /* The parts have fixed sizes. If that ends a failure, none of theirs would be the model's. */
  const oxr_attempt *attempt = &self->compiled.attempt;
  if (attempt->outcome && !attempt->hangs) OXR_TRY(run_with_fixed_sizes(self, fixed));
  if (fixed->model && !fixed->compiled.attempt.outcome) {
    OXR_TRY(report_whole(self, fixed));
    return fixed->wrong.count ? locate(fixed) : OXR_OK;
  }
  if (self->wrong.count) OXR_TRY(locate(self));
  if (model->is_random) {
    model->is_settled = model->is_located || !self->has_gaps;
    return OXR_OK;
  }
  return self->wrong.count && !model->is_located ? report_whole(self, fixed) : OXR_OK;
}

oxr_status oxr_open_stand_in(oxr_arena *arena, const oxr_job_context *target,
                             const oxr_program *program, const oxr_job_context **reference) {
  oxr_job_context *job;
  oxr_options *options;
  oxr_attempt loading = {0};
  OXR_NEW(arena, job, 1);
  OXR_NEW(arena, options, 1);
  *options = *target->options;
  options->runtime = NULL;
  options->runtime_settings = (oxr_names){0};
  *job = (oxr_job_context){NULL, options, target->error};
  *reference = job;
  OXR_TRY(oxr_open_engine(arena, options, NULL, &job->engine, job->error));
  if (program) OXR_TRY(oxr_load_as_written(job, arena, program, &loading));
  if (!loading.lack) return OXR_OK;
  return oxr_open_reference(arena, options, (oxr_reference_settings){0}, &job->engine);
}
