/* Optimizations off against on. Exposing a tensor stops the fusions around it, so the model is run
 * whole; a difference is then traced in the saved graph, and proved on a part of the user's own. */
#include "check/sizes.h"
#include "check/suspects.h"
#include "diagnose/scenes.h"
#include "locate/scope.h"

enum { MOST_ROUNDS = 8, MOST_GROWTHS = 3 };

/* While steps are dropped, a difference this much below the first is rounding, not the fault. */
static const double SAME_FAULT = 1e-2;
/* Without a second opinion, no rewrite is taken to lose this much by rounding. */
static const double BEYOND_DOUBT = 1e-2;
/* At another size, the outputs may differ this much more than was found to be rounding. */
static const double AS_BEFORE = 10;
/* Outputs that rounding moves by less are not worth a note. */
static const double NOTABLE = 1e-3;

typedef struct inquiry {
  oxr_lab lab;
  const char *where; /* " with batch=1", or "" */
  oxr_claim *note;   /* on the largest difference that is no fault */
  bool found, in_doubt, in_parts;
} inquiry;

oxr_status oxr_run_whole(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                         oxr_session_settings settings, oxr_segment *whole, oxr_session *session) {
  settings.disabled = checker->disabled;
  settings.lean |= checker->lean;
  OXR_TRY(oxr_whole_segment(arena, checker->program, feeds, whole));
  return oxr_run_session(checker->engine, arena, whole, &settings, session);
}

static void describe_failure(oxr_text *text, const oxr_attempt *attempt) {
  oxr_text_failure(text, &(oxr_failure){0, attempt->outcome, attempt->cause.message, ""});
}

static oxr_status blame_steps(oxr_checker *checker, oxr_claim *claim, const oxr_ids *steps) {
  OXR_EACH (step, *steps)
    OXR_TRY(oxr_blame_too(checker, claim, checker->program->steps.items[*step].node));
  return OXR_OK;
}

static oxr_status blame_inside(const oxr_lab *lab, oxr_claim *claim, const oxr_node *node) {
  if (oxr_ids_find(&lab->inner_nodes, node->origin->index) >= 0)
    OXR_TRY(oxr_blame_too(lab->checker, claim, node));
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) OXR_TRY(blame_inside(lab, claim, inner));
  return OXR_OK;
}

/* An earlier fault on some of the same nodes, whose cure this one completes; or NULL. */
static oxr_claim *overlapping(const oxr_checker *checker, const oxr_ids *steps) {
  OXR_EACH (claim, checker->claims)
    OXR_EACH (node, (*claim)->nodes)
      OXR_EACH (step, *steps)
        if ((*claim)->finding.optimizers && *node == checker->program->steps.items[*step].node)
          return *claim;
  return NULL;
}

static oxr_status prescribe(oxr_checker *checker, oxr_claim *claim, const oxr_names *cure,
                            oxr_level level) {
  oxr_arena *arena = &checker->report->arena;
  oxr_names all = {0};
  for (const char *const *name = claim->finding.optimizers; cure->count && name && *name; name++)
    OXR_PUSH(arena, all, *name);
  OXR_EACH (name, *cure) {
    OXR_TRY(oxr_names_add_once(arena, &all, oxr_keep(checker->report, *name)));
    OXR_TRY(oxr_names_add_once(checker->arena, &checker->disabled, all.items[all.count - 1]));
  }
  checker->incurable |= !cure->count;
  const char *message = claim->finding.message, *advice = strstr(message, "\ndisabling ");
  oxr_text text = {.arena = arena};
  oxr_text_bytes(&text, message, advice ? (size_t)(advice - message) : strlen(message));
  oxr_text_cure(&text, &all, level);
  OXR_NEED(claim->finding.message = oxr_text_string(&text));
  OXR_PUSH(arena, all, NULL);
  claim->finding.optimizers = all.items;
  return OXR_OK;
}

static oxr_status convict(inquiry *self, oxr_arena *arena, const oxr_trial *first, oxr_ids steps,
                          double whole_error) {
  oxr_lab *lab = &self->lab;
  oxr_checker *checker = lab->checker;
  oxr_names cure;
  oxr_level level;
  oxr_trial trial;
  oxr_effect effect;
  OXR_TRY(oxr_find_cure(lab, first, &cure, &level));
  OXR_TRY(oxr_shrink(lab, &cure, &steps));
  OXR_TRY(oxr_open_trial(lab, arena, &steps, &trial));
  OXR_TRY(oxr_optimize_trial(lab, arena, &trial, (oxr_session_settings){OXR_LEVEL_ALL}, &effect));
  self->found = effect.shows;
  self->in_doubt |= !effect.shows;
  if (!effect.shows) return OXR_OK;
  oxr_claim *claim = overlapping(checker, &steps);
  if (claim) {
    OXR_TRY(blame_steps(checker, claim, &steps));
    return prescribe(checker, claim, &cure, level);
  }
  const oxr_attempt *attempt = &effect.session.attempt;
  oxr_text text = {.arena = arena};
  if (attempt->outcome) {
    oxr_text_add(&text, "it runs without the runtime's optimizations%s, but with them it ",
                 self->where);
    describe_failure(&text, attempt);
  } else {
    oxr_text_add(&text, "the runtime's optimizations change the result%s\n", self->where);
    oxr_text_opinion(&text, &effect.opinion, attempt->results, "where without them it is");
  }
  OXR_TRY(oxr_claim_that(checker, OXR_OPTIMIZERS, true, "optimizer", NULL, &text, &claim));
  OXR_EACH (step, steps)
    OXR_TRY(blame_inside(lab, claim, checker->program->steps.items[*step].node));
  OXR_TRY(blame_steps(checker, claim, &steps));
  if (!attempt->outcome) {
    size_t worst = effect.opinion.result;
    claim->finding.error = effect.opinion.error;
    claim->finding.effect = whole_error;
    OXR_TRY(oxr_add_error_map(
        checker->report, oxr_value_at(checker->program, trial.segment.wanted.items[worst])->name,
        trial.plain[worst], attempt->results[worst]));
  }
  OXR_TRY(prescribe(checker, claim, &cure, level));
  return oxr_attach_exhibit(checker, claim,
                            (oxr_exhibit){OXR_OFF_UNOPTIMIZED, trial.segment,
                                          (const oxr_tensor *const *)trial.plain,
                                          effect.opinion.sums.largest_difference / 2});
}

/* `accuracy` is that of the optimized results. */
static oxr_status acquit(inquiry *self, const oxr_trial *trial, const oxr_effect *effect,
                         oxr_accuracy accuracy) {
  oxr_checker *checker = self->lab.checker;
  if (*self->where || (self->note && self->note->finding.error >= effect->opinion.error))
    return OXR_OK;
  bool quantized = accuracy == OXR_QUANTIZED;
  oxr_text text = {.arena = self->lab.arena};
  oxr_text_add(&text, "the runtime's optimizations change the result by %s\n",
               quantized                  ? "what quantization explains, a step or so"
               : accuracy == OXR_ACCURATE ? "making it more accurate"
                                          : "no more than rounding its inputs does");
  oxr_text_opinion(&text, &effect->opinion, effect->session.attempt.results,
                   "where without them it is");
  OXR_NEW(checker->arena, self->note, 1);
  self->note->finding = (oxr_finding){.kind = quantized ? "quantization" : "rounding",
                                      .message = oxr_keep_text(checker->report, &text),
                                      .error = effect->opinion.error};
  OXR_NEED(self->note->finding.message);
  return blame_steps(checker, self->note, &trial->segment.steps);
}

static oxr_status try_steps(inquiry *self, oxr_arena *arena, const oxr_ids *steps,
                            double whole_error, bool *differs);

/* What follows a quantizer may make much of one step, so the parts between them are judged on their
 * own. Some are rewritten only behind another, and then the first that differs decides. */
static oxr_status try_parts(inquiry *self, oxr_arena *arena, const oxr_trial *trial,
                            double whole_error, bool *explained) {
  self->in_parts = true;
  for (int from_the_start = 0; from_the_start < 2 && !*explained; from_the_start++) {
    oxr_regions parts;
    OXR_TRY(oxr_cut_at_quantizers(arena, trial, from_the_start, &parts));
    OXR_EACH (part, parts) {
      bool differs = false;
      if (!self->found && !(from_the_start && *explained))
        OXR_TRY(try_steps(self, arena, part, whole_error, &differs));
      *explained |= differs;
    }
  }
  self->in_parts = false;
  return OXR_OK;
}

/* `*differs` is set if the optimizers change what these steps give. */
static oxr_status try_steps(inquiry *self, oxr_arena *arena, const oxr_ids *steps,
                            double whole_error, bool *differs) {
  oxr_lab *lab = &self->lab;
  oxr_trial trial;
  oxr_effect effect;
  lab->threshold = 0;
  OXR_TRY(oxr_open_trial(lab, arena, steps, &trial));
  OXR_TRY(oxr_optimize_trial(lab, arena, &trial, (oxr_session_settings){OXR_LEVEL_ALL}, &effect));
  const oxr_attempt *attempt = &effect.session.attempt;
  *differs = attempt->outcome || effect.opinion.accuracy != OXR_ACCURATE;
  if (!*differs) return OXR_OK;
  bool explained = false;
  if (!attempt->outcome && !self->in_parts)
    OXR_TRY(try_parts(self, arena, &trial, whole_error, &explained));
  if (explained) return OXR_OK;
  if (!effect.shows) return acquit(self, &trial, &effect, effect.opinion.accuracy);
  oxr_opinion second = {OXR_INACCURATE};
  if (!attempt->outcome)
    OXR_TRY(oxr_ask_evaluator(lab->checker, arena, &trial.segment, attempt->results, &second));
  bool unknown = second.accuracy == OXR_UNKNOWN_ACCURACY || second.accuracy == OXR_UNDEFINED_RESULT;
  if (!unknown && second.accuracy != OXR_INACCURATE)
    return acquit(self, &trial, &effect, second.accuracy);
  if (unknown && effect.opinion.error < BEYOND_DOUBT) {
    self->in_doubt = true;
    return OXR_OK;
  }
  if (!attempt->outcome) lab->threshold = fmin(effect.opinion.error, 1) * SAME_FAULT;
  oxr_ids copy = {0};
  OXR_EACH (step, *steps) OXR_PUSH(arena, copy, *step);
  return convict(self, arena, &trial, copy, whole_error);
}

/* A rewrite may depend on nodes beside those that it changes. */
static oxr_status try_region(inquiry *self, oxr_ids steps, int growths, double whole_error,
                             bool *differs) {
  *differs = false;
  for (int growth = 0; growth <= growths && !*differs; growth++) {
    oxr_arena scratch = {0};
    oxr_status status = oxr_grow(&self->lab, false, &steps);
    for (int i = 0; !status && i < growth; i++) status = oxr_grow(&self->lab, true, &steps);
    if (!status) status = try_steps(self, &scratch, &steps, whole_error, differs);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}

static oxr_status investigate(inquiry *self, const oxr_segment *whole, const oxr_attempt *attempt,
                              double error) {
  oxr_lab *lab = &self->lab;
  oxr_regions regions = {0};
  bool settled = false, differs = false, any = !lab->checker->quantizes;
  lab->threshold = fmin(error, 1) * SAME_FAULT;
  if (!attempt->outcome) OXR_TRY(oxr_find_suspects(lab, attempt->results, &regions, &settled));
  OXR_EACH (region, regions) {
    if (!self->found) OXR_TRY(try_region(self, *region, MOST_GROWTHS, error, &differs));
    any |= differs;
  }
  /* The locator allows quantization far more than a rewrite should add. */
  if (self->found || (settled && (any || !regions.count))) return OXR_OK;
  oxr_ids steps = {0};
  OXR_EACH (step, whole->steps) OXR_PUSH(lab->arena, steps, *step);
  lab->threshold = fmin(error, 1) * SAME_FAULT;
  OXR_TRY(oxr_shrink(lab, &(oxr_names){0}, &steps));
  OXR_TRY(try_region(self, steps, 0, error, &differs));
  self->in_doubt |= attempt->outcome && !self->found;
  return OXR_OK;
}

/* The largest relative error of an output. */
static double output_error(size_t count, oxr_tensor *const *expected, oxr_tensor *const *got) {
  double error = 0;
  for (size_t i = 0; i < count; i++) error = fmax(error, oxr_output_error(expected[i], got[i]));
  return error;
}

static oxr_status repeats_itself(const inquiry *self, oxr_arena *arena, oxr_tensor *const *expected,
                                 bool *repeats) {
  oxr_segment whole;
  oxr_session again;
  OXR_TRY(oxr_run_whole(self->lab.checker, arena, self->lab.feeds,
                        (oxr_session_settings){OXR_LEVEL_NONE}, &whole, &again));
  *repeats = !again.attempt.outcome &&
             oxr_weigh_results(&whole, expected, again.attempt.results).accuracy == OXR_ACCURATE;
  return OXR_OK;
}

static oxr_status add_note(const inquiry *self, double error) {
  oxr_checker *checker = self->lab.checker;
  if (*self->where ||
      (error < NOTABLE && !(self->note && oxr_equal(self->note->finding.kind, "quantization"))))
    return OXR_OK;
  oxr_text text = {.arena = self->lab.arena};
  if (self->note)
    oxr_text_add(&text, "%s", self->note->finding.message);
  else
    oxr_text_add(&text,
                 "each of the runtime's rewrites is right, but the model amplifies their rounding");
  oxr_text_add(&text,
               isfinite(error) ? "\nin all, the outputs move by %.3g%%"
                               : "\nin all, the outputs change in shape or in what is finite",
               100 * error);
  oxr_claim *claim;
  OXR_TRY(oxr_claim_that(checker, OXR_OPTIMIZERS, false,
                         self->note ? self->note->finding.kind : "rounding", NULL, &text, &claim));
  claim->finding.effect = error;
  if (!self->note) return OXR_OK;
  claim->finding.error = self->note->finding.error;
  claim->nodes = self->note->nodes;
  return OXR_OK;
}

/* One run with the cures so far. Sets `found` if it shows a further fault, and `in_doubt` with a
 * reason if it cannot be judged. */
static oxr_status run_round(inquiry *self, oxr_arena *arena, oxr_tensor *const *expected,
                            const char **detail) {
  oxr_checker *checker = self->lab.checker;
  oxr_segment whole;
  oxr_session session;
  oxr_names applied = {0};
  OXR_TRY(oxr_run_whole(checker, arena, self->lab.feeds,
                        (oxr_session_settings){OXR_LEVEL_ALL, .keep_log = true}, &whole, &session));
  OXR_TRY(oxr_logged_optimizers(arena, session.log, true, &applied));
  const oxr_attempt *attempt = &session.attempt;
  double error =
      attempt->outcome ? INFINITY : output_error(whole.wanted.count, expected, attempt->results);
  bool agrees = !attempt->outcome &&
                ((*self->where && error <= AS_BEFORE * checker->benign_error) ||
                 oxr_weigh_results(&whole, expected, attempt->results).accuracy == OXR_ACCURATE);
  bool repeats = true, stale = false;
  if (!agrees && !attempt->outcome) OXR_TRY(repeats_itself(self, arena, expected, &repeats));
  if (!agrees) OXR_TRY(oxr_find_stale_declaration(checker, self->lab.feeds, self->where, &stale));
  if (!agrees && repeats && !stale) OXR_TRY(investigate(self, &whole, attempt, error));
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
    oxr_text_add(&text, "%zu changed the graph; the outputs ", applied.count);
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
  if (*where && (checker->incurable || checker->stages[OXR_OPTIMIZERS].progress == OXR_NOT_DONE))
    return OXR_OK;
  inquiry self = {.found = true};
  const char *detail = NULL;
  size_t cures = checker->disabled.count;
  for (int round = 0; round < MOST_ROUNDS && self.found && !checker->incurable; round++) {
    oxr_arena scratch = {0};
    self = (inquiry){.where = where};
    oxr_status status = oxr_open_lab(checker, &scratch, feeds, &self.lab);
    if (!status) status = run_round(&self, &scratch, expected, &detail);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  if (self.found) detail = "further faults may lie behind those that are listed";
  bool open = self.found || self.in_doubt;
  if (*where && !open && cures == checker->disabled.count) return OXR_OK;
  return oxr_end_stage(checker, OXR_OPTIMIZERS, open ? OXR_NOT_DONE : OXR_DONE, detail);
}

/* An ordinary session prepacks weights and reuses buffers by the declared shapes, which the survey
 * did not do. Leaves NULL if it does not run. */
static oxr_status run_unoptimized(oxr_checker *checker, oxr_arena *arena, oxr_tensor ***results) {
  oxr_segment whole;
  oxr_session session;
  OXR_TRY(oxr_run_whole(checker, arena, &checker->inputs.feeds,
                        (oxr_session_settings){OXR_LEVEL_NONE}, &whole, &session));
  oxr_text text = {.arena = arena};
  *results = session.attempt.outcome ? NULL : session.attempt.results;
  if (!*results) {
    oxr_text_add(&text, "each node runs, but an ordinary session of the model ");
    describe_failure(&text, &session.attempt);
    bool is_new = !checker->stages[OXR_FILE].failed;
    return is_new ? oxr_claim_that(checker, OXR_FILE, true,
                                   oxr_failure_kind(session.attempt.outcome), NULL, &text, NULL)
                  : OXR_OK;
  }
  double error = 0;
  for (size_t i = 0; i < whole.wanted.count; i++)
    error =
        fmax(error, oxr_output_error(checker->plain->values[whole.wanted.items[i]], (*results)[i]));
  return error > oxr_rounding_limit(checker->roundoff) && !checker->lean
             ? oxr_survey_prepacked(checker)
             : OXR_OK;
}

oxr_status oxr_check_optimizers(oxr_checker *checker) {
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
                   checker->report,
                   "the weights pass half of --memory, so sessions ran without prepacking them")
             : OXR_OK;
}
