/* The kernels' and the optimizers' stages on a black-box engine. The model runs as it is deployed,
 * and only if that is wrong are parts of it tried. */
#include "jobs/check/checker.h"
#include "locate/black_box/search.h"

enum { WARMUP = 1, TIMED_RUNS = 3 };

typedef struct deployment {
  oxr_checker *checker;
  oxr_arena *arena;
  const oxr_feeds *feeds;
  oxr_segment whole;
  oxr_tensor *const *expected; /* by value */
  oxr_compiled compiled;
  oxr_ids wrong; /* outputs */
  double error;  /* of the worst output */
} deployment;

static double worst_error(const deployment *self, const oxr_attempt *attempt) {
  double error = 0;
  for (size_t i = 0; i < self->whole.wanted.count; i++)
    error = fmax(
        error, oxr_output_error(self->expected[self->whole.wanted.items[i]], attempt->results[i]));
  return error;
}

/* `noise` is what rounding does to each output, by value; NULL if that is not known. */
static oxr_status find_wrong_outputs(deployment *self, const double *noise) {
  const oxr_attempt *attempt = &self->compiled.attempt;
  self->wrong.count = 0;
  for (size_t i = 0; i < self->whole.wanted.count; i++) {
    int value = self->whole.wanted.items[i];
    const oxr_output_evidence evidence = {self->expected[value],
                                          attempt->outcome ? NULL : attempt->results[i],
                                          self->checker->roundoff, noise ? noise[value] : 0};
    if (oxr_judge_output(&evidence).grade != OXR_OUTPUT_AGREES)
      OXR_PUSH(self->arena, self->wrong, value);
  }
  self->error = attempt->outcome ? INFINITY : worst_error(self, attempt);
  return OXR_OK;
}

/* Judges the outputs again by the evaluator's, and by how far the reference is from those. */
static oxr_status ask_evaluator(deployment *self) {
  const oxr_checker *checker = self->checker;
  oxr_execution *run;
  double *noise;
  oxr_status status =
      oxr_execute(self->arena, &checker->evaluator, checker->program, self->feeds, &run);
  if (status || run->failures.count) return status == OXR_UNAVAILABLE ? OXR_OK : status;
  OXR_NEW(self->arena, noise, checker->program->values.count);
  OXR_EACH (value, self->whole.wanted)
    noise[*value] = oxr_output_distance(run->values[*value], self->expected[*value]);
  self->expected = run->values;
  return find_wrong_outputs(self, noise);
}

static oxr_status locate(const deployment *self, size_t *found) {
  oxr_checker *checker = self->checker;
  oxr_engine_search search = {
      {self->arena, checker->job, checker->program, self->feeds, checker->sizes},
      &checker->target,
      &checker->evaluator,
      checker->arena,
      .reproducers = checker->reproducers,
      .model_fails = self->compiled.attempt.outcome != OXR_RAN};
  OXR_TRY(oxr_start_reducer(&search.reducer));
  OXR_TRY(oxr_search_engine(&search, &self->wrong));
  checker->reproducers = search.reproducers;
  *found = search.findings.count;
  OXR_EACH (finding, search.findings) {
    bool is_fused =
        finding->reason == OXR_WHY_WRONG_FUSION || finding->reason == OXR_WHY_OPTIMIZER_FAILS;
    finding->stage = is_fused ? OXR_OPTIMIZERS : OXR_KERNELS;
    finding->order = (int)checker->findings.count;
    if (*found == 1 && !self->compiled.attempt.outcome) finding->effect = self->error;
    checker->stages[finding->stage].failed = true;
    OXR_PUSH(checker->arena, checker->findings, *finding);
  }
  return OXR_OK;
}

/* Says whether the model is right with the sizes of these inputs written into it. */
static oxr_status text_with_fixed_sizes(deployment *self, oxr_text *text) {
  self->whole.sized = true;
  OXR_TRY(oxr_compile_and_run(&self->checker->target, self->arena, &self->whole,
                              &(oxr_engine_settings){OXR_OPTIMIZED}, &self->compiled));
  OXR_TRY(find_wrong_outputs(self, NULL));
  oxr_text_add(text, self->wrong.count ? "\nno smaller part of it shows this"
                                       : "\nit is right with its functions inlined, its "
                                         "declarations left out and its sizes fixed");
  return OXR_OK;
}

/* Reports a model that is wrong although none of its parts is. `*is_settled` is cleared if that
 * may be rounding. */
static oxr_status report_whole(deployment *self, bool *is_settled) {
  const oxr_attempt attempt = self->compiled.attempt;
  oxr_text text = {.arena = self->arena};
  if (!attempt.outcome) OXR_TRY(ask_evaluator(self));
  if (!self->wrong.count) return OXR_OK;
  double error = self->error;
  if (attempt.outcome) {
    oxr_text_add(&text, "the whole model ");
    oxr_text_attempt(&text, &attempt);
  } else {
    oxr_text_add(&text,
                 isfinite(error) ? "the outputs are off by %.3g%%"
                                 : "the outputs differ in shape, or in what is finite",
                 100 * error);
  }
  if (!attempt.hangs) OXR_TRY(text_with_fixed_sizes(self, &text));
  /* A large model may only be slow, and one that amplifies rounding may be right. */
  bool is_fault = !attempt.hangs &&
                  (attempt.outcome || (!self->wrong.count && error > OXR_ACCUMULATED_ROUNDING));
  *is_settled = is_fault;
  if (attempt.hangs)
    oxr_text_add(&text, "\nno part of it does; if it is only slow, raise --timeout");
  oxr_reason reason = !attempt.outcome                 ? OXR_WHY_OUTPUT_DIFFERS
                      : attempt.outcome == OXR_REFUSED ? OXR_WHY_DOES_NOT_LOAD
                                                       : oxr_failure_reason(attempt.outcome);
  return oxr_add_to_stage(self->checker, OXR_OPTIMIZERS, is_fault, reason, NULL, &text, NULL);
}

/* Times the model under the engine's defaults, and notes what a lower precision there loses. */
static oxr_status try_defaults(deployment *self) {
  oxr_checker *checker = self->checker;
  const char *setting = checker->target.engine->exact_setting;
  oxr_compiled own, *timed = &self->compiled;
  if (!oxr_blank(setting)) {
    const oxr_engine_settings settings = {OXR_OPTIMIZED, .warmup = WARMUP, .repeat = TIMED_RUNS};
    OXR_TRY(
        oxr_compile_and_run(&checker->target, self->arena, &self->whole, &settings, timed = &own));
  }
  checker->target_seconds = NAN;
  OXR_EACH (seconds, timed->seconds)
    checker->target_seconds = fmin(checker->target_seconds, *seconds);
  if (timed == &self->compiled) return OXR_OK;
  double loss = own.attempt.outcome ? INFINITY : worst_error(self, &own.attempt);
  if (loss <= fmax(2 * self->error, oxr_path_limit(checker->roundoff))) return OXR_OK;
  oxr_text text = {.arena = self->arena};
  oxr_draft_finding *finding;
  oxr_text_add(&text, "by default the runtime computes in a lower precision, and ");
  if (own.attempt.outcome) {
    oxr_text_add(&text, "the model then ");
    oxr_text_attempt(&text, &own.attempt);
  } else {
    oxr_text_add(&text,
                 isfinite(loss) ? "the outputs are then off by %.3g%%"
                                : "the outputs are then not finite",
                 100 * loss);
  }
  oxr_text_add(&text, "\nits setting %s ends that, and the nodes were judged with it", setting);
  OXR_TRY(oxr_add_to_stage(checker, OXR_KERNELS, !isfinite(loss) && isfinite(self->error),
                           OXR_WHY_LOWER_PRECISION, NULL, &text, &finding));
  finding->effect = loss;
  return OXR_OK;
}

static oxr_status end_stages(const deployment *self, bool is_settled, size_t found) {
  oxr_checker *checker = self->checker;
  size_t compiles = checker->target.engine->compiles;
  const char *detail =
      found ? oxr_format(self->arena, "parts of the model were tried, in %zu compiles", compiles)
      : isfinite(self->error) ? oxr_format(self->arena, "as deployed, the outputs are off by %.1g",
                                           checker->target_error)
                              : "as deployed, the model gives no right result";
  OXR_TRY(oxr_end_stage(checker, OXR_KERNELS, is_settled ? OXR_DONE : OXR_NOT_DONE, detail));
  return oxr_end_stage(checker, OXR_OPTIMIZERS, is_settled ? OXR_DONE : OXR_NOT_DONE, detail);
}

static oxr_status check(deployment *self, bool is_first) {
  oxr_checker *checker = self->checker;
  bool is_timed = is_first && oxr_blank(checker->target.engine->exact_setting), is_settled = true;
  const oxr_engine_settings settings = {OXR_OPTIMIZED, .warmup = is_timed * WARMUP,
                                        .repeat = is_timed * TIMED_RUNS};
  size_t found = 0;
  OXR_TRY(oxr_whole_segment(self->arena, checker->program, self->feeds, &self->whole));
  OXR_TRY(
      oxr_compile_and_run(&checker->target, self->arena, &self->whole, &settings, &self->compiled));
  OXR_TRY(find_wrong_outputs(self, NULL));
  checker->target_error = self->error;
  if (is_first && !self->compiled.attempt.outcome) OXR_TRY(try_defaults(self));
  if (self->wrong.count) OXR_TRY(locate(self, &found));
  if (self->wrong.count && !found) OXR_TRY(report_whole(self, &is_settled));
  if (is_settled && !found) checker->benign_error = checker->target_error;
  return end_stages(self, is_settled, found);
}

oxr_status oxr_check_black_box(oxr_checker *checker, bool is_first) {
  oxr_arena arena = {0};
  deployment self = {checker, &arena, &checker->inputs.feeds, .expected = checker->plain->values};
  oxr_status status = check(&self, is_first);
  oxr_arena_free(&arena);
  return status;
}
