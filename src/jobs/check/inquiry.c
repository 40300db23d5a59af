#include "jobs/check/inquiry.h"

#include "findings/page_data.h"
#include "jobs/check/suspects.h"

enum { MOST_GROWTHS = 3 };

/* While steps are dropped, a difference this much below the first is rounding, not the fault. */
static const double SAME_FAULT = 1e-2;
/* Without a second opinion, no rewrite is taken to lose this much by rounding. */
static const double BEYOND_DOUBT = 1e-2;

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

static oxr_status write_cure(oxr_checker *checker, oxr_claim *claim, const oxr_names *cure,
                             oxr_level level) {
  const char *message = claim->finding.message, *advice = strstr(message, "\ndisabling ");
  oxr_text text = {.arena = &checker->report->arena};
  oxr_text_bytes(&text, message, advice ? (size_t)(advice - message) : strlen(message));
  oxr_text_cure(&text, cure, &checker->disabled, level);
  OXR_NEED(claim->finding.message = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_join_cures(oxr_checker *checker) {
  size_t cured = 0;
  OXR_EACH (claim, checker->claims) {
    oxr_names cure = {(const char **)(*claim)->finding.optimizers};
    while (cure.items && cure.items[cure.count]) cure.count++;
    if (cure.count) OXR_TRY(write_cure(checker, *claim, &cure, OXR_LEVEL_ALL));
    cured += cure.count > 0;
  }
  return cured < 2
             ? OXR_OK
             : oxr_add_remark(checker->report,
                              "the setting holds one list, so each line above has the cures of "
                              "all the faults; paste one of them");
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
  OXR_TRY(write_cure(checker, claim, &all, level));
  OXR_PUSH(arena, all, NULL);
  claim->finding.optimizers = all.items;
  return OXR_OK;
}

/* Several optimizers may take turns at one pattern, or each have a fault of its own. If the steps
 * hold two faults side by side, only one is kept, and the next round comes to the other. */
static oxr_status keep_one_fault(oxr_lab *lab, oxr_arena *arena, oxr_ids *steps, bool *narrowed) {
  oxr_ids one = {0}, rest = {0};
  oxr_trial trial;
  OXR_EACH (step, *steps) OXR_PUSH(arena, one, *step);
  OXR_TRY(oxr_shrink(lab, &(oxr_names){0}, &one));
  OXR_EACH (step, *steps)
    if (oxr_ids_find(&one, *step) < 0) OXR_PUSH(arena, rest, *step);
  OXR_TRY(oxr_open_trial(lab, arena, &rest, &trial));
  OXR_TRY(oxr_trial_shows(lab, &trial, OXR_LEVEL_ALL, (oxr_names){0}, narrowed));
  if (*narrowed) *steps = one;
  return OXR_OK;
}

static oxr_status convict(oxr_inquiry *self, oxr_arena *arena, const oxr_trial *first,
                          oxr_ids steps, double whole_error) {
  oxr_lab *lab = &self->lab;
  oxr_checker *checker = lab->checker;
  oxr_names cure;
  oxr_level level;
  oxr_trial trial;
  oxr_effect effect;
  OXR_TRY(oxr_find_cure(lab, first, &cure, &level));
  OXR_TRY(oxr_shrink(lab, &cure, &steps));
  bool narrowed = false;
  if (cure.count > 1) OXR_TRY(keep_one_fault(lab, arena, &steps, &narrowed));
  OXR_TRY(oxr_open_trial(lab, arena, &steps, &trial));
  if (narrowed) return convict(self, arena, &trial, steps, whole_error);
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
    oxr_text_attempt(&text, attempt);
  } else {
    oxr_text_add(&text, "the runtime's optimizations change the result%s\n", self->where);
    oxr_text_opinion(&text, &effect.opinion, attempt->results, "where without them it is");
  }
  /* What the outputs showed then was this fault's doing too. */
  OXR_EACH (earlier, checker->claims)
    if ((*earlier)->finding.optimizers) (*earlier)->finding.effect = NAN;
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
static oxr_status acquit(oxr_inquiry *self, const oxr_trial *trial, const oxr_effect *effect,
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

static oxr_status try_steps(oxr_inquiry *self, oxr_arena *arena, const oxr_ids *steps,
                            double whole_error, bool *differs);

/* What follows a quantizer may make much of one step, so the parts between them are judged on their
 * own. Some are rewritten only behind another, and then the first that differs decides. */
static oxr_status try_parts(oxr_inquiry *self, oxr_arena *arena, const oxr_trial *trial,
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
static oxr_status try_steps(oxr_inquiry *self, oxr_arena *arena, const oxr_ids *steps,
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
static oxr_status try_region(oxr_inquiry *self, oxr_ids steps, int growths, double whole_error,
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

oxr_status oxr_investigate(oxr_inquiry *self, const oxr_segment *whole, const oxr_attempt *attempt,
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
