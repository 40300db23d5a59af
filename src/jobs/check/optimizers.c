/* Compares the model with optimizations off and on. Fetching an inner tensor stops the fusions
 * around it, so the model runs whole. A difference is then traced in the saved graph, and
 * reproduced on a part of the user's own. */
#include "jobs/check/optimizer_search.h"
#include "jobs/check/sizes.h"
#include "reduce/declarations.h"

enum { MOST_ROUNDS = 8 };

/* At another size, the outputs may differ this much more than was found to be rounding. */
static const double AS_BEFORE = 10;

/* Returns the largest relative error of an output. */
static double output_error(size_t count, oxr_tensor *const *expected, oxr_tensor *const *got) {
  double error = 0;
  for (size_t i = 0; i < count; i++) error = fmax(error, oxr_output_error(expected[i], got[i]));
  return error;
}

static oxr_status agree(const oxr_segment *whole, oxr_tensor *const *expected,
                        const oxr_attempt *attempt, bool *agrees) {
  oxr_segment_ruling worst = {{OXR_WRONG}};
  if (!attempt->outcome) OXR_TRY(oxr_judge_results(whole, expected, attempt->results, &worst));
  *agrees = worst.ruling.grade == OXR_ACCURATE;
  return OXR_OK;
}

static oxr_status repeats_itself(const oxr_optimizer_search *self, oxr_arena *arena,
                                 oxr_tensor *const *expected, bool *repeats) {
  oxr_segment whole;
  oxr_compiled again;
  OXR_TRY(oxr_run_whole(self->checker, arena, self->reducer.feeds,
                        (oxr_engine_settings){OXR_UNOPTIMIZED}, &whole, &again));
  return agree(&whole, expected, &again.attempt, repeats);
}

static oxr_status add_note(const oxr_optimizer_search *self, double error) {
  oxr_checker *checker = self->checker;
  if (*self->where || (error < OXR_ACCUMULATED_ROUNDING && !oxr_is_quantization(self->note.reason)))
    return OXR_OK;
  oxr_text text = {.arena = self->reducer.arena};
  if (self->note.message)
    oxr_text_add(&text, "%s", self->note.message);
  else
    oxr_text_add(&text,
                 "each of the runtime's rewrites is right, but the model amplifies their rounding");
  oxr_text_add(&text,
               isfinite(error) ? "\nin all, the outputs move by %.3g%%"
                               : "\nin all, the outputs change in shape or in what is finite",
               100 * error);
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(checker, OXR_OPTIMIZERS, false,
                           self->note.message ? self->note.reason : OXR_WHY_OPTIMIZER_ROUNDING,
                           NULL, &text, &finding));
  finding->effect = error;
  if (!self->note.message) return OXR_OK;
  finding->error = self->note.error;
  finding->nodes = self->note.nodes;
  return OXR_OK;
}

/* Runs the model once with the cures found so far. Sets `found` if that shows another fault, and
 * `in_doubt`, with a reason, if it cannot be judged. */
static oxr_status run_round(oxr_optimizer_search *self, oxr_arena *arena,
                            oxr_tensor *const *expected, const char **detail) {
  oxr_checker *checker = self->checker;
  oxr_segment whole;
  oxr_compiled compiled;
  OXR_TRY(oxr_run_optimized(checker, arena, self->reducer.feeds, &whole, &compiled));
  const oxr_attempt *attempt = &compiled.attempt;
  double error =
      attempt->outcome ? INFINITY : output_error(whole.wanted.count, expected, attempt->results);
  bool agrees = !attempt->outcome && *self->where && error <= AS_BEFORE * checker->benign_error;
  if (!agrees) OXR_TRY(agree(&whole, expected, attempt, &agrees));
  bool repeats = true, stale = false;
  if (!agrees && !attempt->outcome) OXR_TRY(repeats_itself(self, arena, expected, &repeats));
  if (!agrees)
    OXR_TRY(oxr_find_stale_declaration(checker, self->reducer.feeds, self->where, &stale));
  bool is_settled = agrees || !repeats || stale;
  if (!is_settled && !attempt->outcome && checker->quantizes)
    OXR_TRY(oxr_search_layers(self, &whole, attempt->results, error, &is_settled));
  if (!is_settled) OXR_TRY(oxr_search_optimizers(self, &whole, attempt, error));
  self->in_doubt |= !repeats || stale;
  if (!self->found && !self->in_doubt) checker->benign_error = fmax(checker->benign_error, error);
  if (!agrees && !self->found && !self->in_doubt) OXR_TRY(add_note(self, error));
  oxr_text text = {.arena = checker->arena};
  if (!repeats) {
    oxr_text_add(&text, "the model gives other results each time");
  } else if (stale) {
    oxr_text_add(&text, "they rely on a declaration that is wrong");
  } else if (self->in_doubt || self->found) {
    oxr_text_add(&text, "they change the outputs%s, and no cause was proved", self->where);
  } else {
    if (checker->disabled.count) oxr_text_add(&text, "with the cure, ");
    oxr_text_add(&text, "%zu optimizer%s changed the graph; the outputs ",
                 compiled.applied_passes.count, oxr_plural(compiled.applied_passes.count));
    oxr_text_add(&text,
                 error == 0        ? "are the same"
                 : isfinite(error) ? "move by %.1g"
                                   : "differ, from rounding",
                 error);
  }
  OXR_NEED(*detail = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_recheck_optimizers(oxr_checker *checker, const oxr_feeds *feeds,
                                  oxr_tensor *const *expected, const char *where) {
  if (*where && (checker->incurable || checker->stages[OXR_OPTIMIZERS].progress != OXR_DONE))
    return OXR_OK;
  oxr_optimizer_search self = {.found = true};
  const char *detail = NULL;
  size_t cures = checker->disabled.count, known = checker->findings.count;
  for (int round = 0; round < MOST_ROUNDS && self.found && !checker->incurable; round++) {
    oxr_arena scratch = {0};
    self = (oxr_optimizer_search){
        checker, {&scratch, checker->job, checker->program, feeds, checker->sizes}, where};
    oxr_status status = oxr_start_reducer(&self.reducer);
    if (!status) status = run_round(&self, &scratch, expected, &detail);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  for (size_t i = known; *where && i < checker->findings.count; i++)
    OXR_TRY(oxr_keep_witness(checker->job, checker->arena, checker->program, feeds,
                             &checker->findings.items[i]));
  if (self.found) detail = "further faults may lie behind those that are listed";
  bool open = self.found || self.in_doubt;
  if (*where && !open && cures == checker->disabled.count) return OXR_OK;
  return oxr_end_stage(checker, OXR_OPTIMIZERS, open ? OXR_NOT_DONE : OXR_DONE, detail);
}

/* Reports an ordinary session that fails although each node runs, at the declarations that cause
 * it. */
static oxr_status report_session(oxr_checker *checker, const oxr_segment *whole,
                                 const oxr_compiled *compiled) {
  oxr_text text = {.arena = checker->arena};
  oxr_draft_finding cause, *finding;
  oxr_text_attempt(&text, &compiled->attempt);
  const char *symptom = oxr_keep_text(checker->report, &text);
  OXR_NEED(symptom);
  OXR_TRY(oxr_blame_declarations(checker->arena,
                                 &(oxr_broken_session){checker->job, whole, compiled->settings},
                                 symptom, &cause));
  if (!cause.message) {
    oxr_text_add(&text, "each node runs, but an ordinary session of the model %s", symptom);
    return oxr_add_to_stage(checker, OXR_FILE, true, oxr_failure_reason(compiled->attempt.outcome),
                            NULL, &text, NULL);
  }
  /* The survey has noted those declarations as harmless. */
  size_t kept = 0;
  OXR_EACH (each, checker->findings)
    if (each->reason != OXR_WHY_WRONG_DECLARATION) checker->findings.items[kept++] = *each;
  checker->findings.count = kept;
  oxr_text_add(&text, "%s", cause.message);
  OXR_TRY(oxr_add_to_stage(checker, OXR_FILE, true, cause.reason, NULL, &text, &finding));
  finding->nodes = cause.nodes;
  return OXR_OK;
}

/* Runs the model in an ordinary session without optimizations. Unlike the survey, that prepacks
 * weights and reuses buffers by the declared shapes. Leaves NULL if it does not run. */
static oxr_status run_unoptimized(oxr_checker *checker, oxr_arena *arena, oxr_tensor ***results) {
  oxr_segment whole;
  oxr_compiled compiled;
  OXR_TRY(oxr_run_whole(checker, arena, &checker->inputs.feeds,
                        (oxr_engine_settings){OXR_UNOPTIMIZED}, &whole, &compiled));
  *results = compiled.attempt.outcome ? NULL : compiled.attempt.results;
  if (!*results)
    return checker->stages[OXR_FILE].failed ? OXR_OK : report_session(checker, &whole, &compiled);
  double error = 0;
  for (size_t i = 0; i < whole.wanted.count; i++)
    error =
        fmax(error, oxr_output_error(checker->plain->values[whole.wanted.items[i]], (*results)[i]));
  if (error > oxr_rounding_limit(checker->roundoff) && !checker->lean)
    OXR_TRY(oxr_survey_prepacked(checker));
  /* One copy of the outputs is enough. */
  for (size_t i = 0; i < whole.wanted.count; i++)
    oxr_execution_give(checker->plain, whole.wanted.items[i], (*results)[i]);
  return OXR_OK;
}

oxr_status oxr_check_optimizers(oxr_checker *checker) {
  if (!oxr_engine_has(checker->job->engine, OXR_CAN_OPTIMIZE))
    return oxr_end_stage(checker, OXR_OPTIMIZERS, OXR_NOTHING_TO_DO, "this runtime has none");
  if (checker->races)
    return oxr_end_stage(checker, OXR_OPTIMIZERS, OXR_NOT_DONE, "a race makes two runs differ");
  oxr_arena scratch = {0};
  oxr_tensor **expected = NULL;
  oxr_status status = run_unoptimized(checker, &scratch, &expected);
  if (!status && expected)
    status = oxr_recheck_optimizers(checker, &checker->inputs.feeds, expected, "");
  oxr_arena_free(&scratch);
  OXR_TRY(status);
  if (!expected)
    return oxr_end_stage(checker, OXR_OPTIMIZERS, OXR_NOT_DONE,
                         "the model does not run in an ordinary session");
  return checker->lean
             ? oxr_add_remark(
                   checker->report, OXR_WHY_NOT_PREPACKED,
                   "the weights pass half of --memory, so sessions ran without prepacking them")
             : OXR_OK;
}
