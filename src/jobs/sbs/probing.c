#include "jobs/sbs/probing.h"

#include "locate/loss.h"
#include "reduce/reproducer.h"

/* Readers take an output below this for zero. */
static const double LEAST_SCALE = 0.01;

typedef struct search {
  oxr_model_comparison *first, *shown;
  oxr_prober prober;
  bool is_lossy;
} search;

static bool is_at_a_goal(const search *self, const oxr_draft_finding *finding) {
  OXR_EACH (goal, self->prober.goals) {
    const oxr_node_comparison *region = goal->owner;
    if (goal->is_dropped || !oxr_is_reached(goal)) continue;
    if (region && oxr_ids_find(&finding->values, region->value) >= 0) return true;
    OXR_EACH (node, finding->nodes)
      if (*node == goal->threshold.step->node) return true;
  }
  return false;
}

/* Whether a probe shows a defect. A model in low precision is not held to inputs of any range, so
 * on an extreme one only a node that the reference lacks can be to blame. */
static bool counts(const search *self, const oxr_probe *probe, const oxr_draft_finding *finding) {
  oxr_reason reason = finding->reason;
  if (!finding->is_fault || finding->error == 0) return false;
  if (probe->is_degenerate && isfinite(finding->error)) return false;
  if (probe->is_extreme && self->first->locator.target &&
      finding->error <= OXR_ACCUMULATED_ROUNDING)
    return false;
  if (reason == OXR_WHY_CAST_ROUNDS || reason == OXR_WHY_OVERFLOW)
    return !probe->is_extreme || !self->is_lossy;
  if (oxr_is_loss(reason) || finding->needs_harm) return false;
  return !probe->is_extreme || !self->is_lossy || oxr_is_failure(reason) ||
         reason == OXR_WHY_SHAPE_DIFFERS || is_at_a_goal(self, finding);
}

/* Keeps the faults that count, says in each which input shows it, and drops the probe's notes. */
static oxr_status adopt(const search *self, const oxr_probe *probe, oxr_model_comparison *second) {
  oxr_report *report = second->locator.report;
  oxr_draft_findings *findings = &second->scope->findings;
  size_t kept = 0;
  OXR_EACH (finding, *findings) {
    bool shows = counts(self, probe, finding);
    if (shows)
      OXR_NEED(finding->message = oxr_format(&report->arena, "%s\nit shows with %s",
                                             finding->message, probe->account));
    finding->needs_harm = false;
    if (shows || (finding->is_fault && finding->error == 0)) findings->items[kept++] = *finding;
  }
  findings->count = kept;
  const oxr_names *lines = &probe->inputs.assumptions;
  for (size_t i = 0; !probe->inputs.given && i < lines->count; i++)
    OXR_PUSH(&report->arena, report->assumptions, oxr_keep(report, lines->items[i]));
  if (probe->inputs.given || !probe->is_resized) {
    const char *line = oxr_format(&report->arena, "this report is on %s inputs, but with %s",
                                  probe->inputs.given ? "your" : "those", probe->account);
    OXR_NEED(line);
    OXR_PUSH(&report->arena, report->assumptions, line);
  }
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

static oxr_status examine(void *context, const oxr_probe *passing, bool *found) {
  search *self = context;
  oxr_locator *locator = &self->first->locator;
  oxr_arena *arena;
  oxr_probe probe;
  oxr_model_comparison *second;
  OXR_TRY(oxr_arena_in(locator->arena, &arena));
  OXR_NEW(arena, second, 1);
  OXR_TRY(oxr_keep_probe(arena, passing, &probe));
  const oxr_report aside = oxr_set_report_aside(locator->report);
  OXR_TRY(oxr_repeat_comparison(arena, self->first, &probe.inputs, second));
  OXR_EACH (finding, second->scope->findings) *found |= counts(self, &probe, finding);
  if (*found) {
    self->shown = second;
    return adopt(self, &probe, second);
  }
  oxr_put_report_back(locator->report, &aside);
  oxr_arena_free(arena);
  return OXR_OK;
}

static oxr_status add_sides(search *self) {
  const oxr_model_comparison *first = self->first;
  const oxr_scope *scope = first->scope;
  oxr_prober *prober = &self->prober;
  oxr_probe_side *side;
  OXR_TRY(oxr_add_side(prober, first->locator.reference_job, first->reference,
                       (oxr_engine_settings){0}, &side));
  OXR_TRY(
      oxr_add_side(prober, first->locator.job, first->candidate, (oxr_engine_settings){0}, &side));
  side->outputs = scope->outputs;
  OXR_EACH (feed, first->inputs.feeds) {
    int input = -1;
    OXR_EACH (own, scope->candidate.feeds)
      if (scope->links[own->value].partner == feed->value) input = own->value;
    OXR_PUSH(prober->arena, side->inputs, input);
  }
  for (size_t value = 0; value < first->candidate->values.count; value++) {
    const oxr_node_comparison *comparison = scope->links[value].comparison;
    self->is_lossy |= comparison && comparison->is_narrow;
  }
  OXR_EACH (finding, scope->findings) self->is_lossy |= oxr_is_quantization(finding->reason);
  side->is_lossy = self->is_lossy;
  if (!first->locator.target) return OXR_OK;
  const oxr_probe_side candidate = *side;
  OXR_TRY(oxr_add_side(prober, first->locator.target, first->candidate,
                       (oxr_engine_settings){OXR_UNOPTIMIZED}, &side));
  side->inputs = candidate.inputs;
  side->outputs = candidate.outputs;
  side->is_lossy = self->is_lossy;
  side->is_strict = true;
  return OXR_OK;
}

bool oxr_has_defect(const oxr_scope *scope) {
  OXR_EACH (finding, scope->findings)
    if (finding->is_fault && !finding->needs_harm && !oxr_is_loss(finding->reason)) return true;
  return false;
}

/* Whether the first inputs leave something to search for: a fault, or an input on which the outputs
 * show one that was seen only in the nodes. */
static oxr_status needs_a_witness(const oxr_scope *scope, bool *needs) {
  *needs = !scope->reference.run->failures.count && !scope->candidate.run->failures.count;
  for (size_t i = 0; *needs && oxr_has_defect(scope) && i < scope->outputs.count; i++) {
    oxr_loss loss;
    OXR_TRY(oxr_loss_in_output(scope, i, &loss));
    *needs = !(loss.error > OXR_ACCUMULATED_ROUNDING);
  }
  return OXR_OK;
}

static oxr_status probe(search *self, const oxr_proof *proof) {
  oxr_scope *scope = self->first->scope;
  oxr_prober *prober = &self->prober;
  OXR_TRY(oxr_open_prober(prober));
  bool needs = false;
  const oxr_locator *locator = &self->first->locator;
  if (locator->target ? !locator->blames_target : !proof->is_whole)
    OXR_TRY(needs_a_witness(scope, &needs));
  if (needs) {
    OXR_TRY(add_sides(self));
    OXR_TRY(oxr_aim_at_differences(scope, proof, prober));
    if (!self->is_lossy && !oxr_has_defect(scope))
      OXR_TRY(oxr_watch_unproved(scope, proof, prober));
    if (prober->budget > 0) OXR_TRY(oxr_try_every_id(scope, proof, prober));
    prober->least_scale = LEAST_SCALE;
    prober->tries_long_sizes = !self->is_lossy;
    if (prober->budget > 0 || prober->goals.count) OXR_TRY(oxr_start_probing(prober));
    if (prober->is_ready) OXR_TRY(oxr_drop_harmless_goals(scope, prober));
    prober->skips_extremes = self->is_lossy;
    OXR_EACH (goal, prober->goals) prober->skips_extremes &= goal->is_dropped;
    OXR_TRY(oxr_run_probes(prober));
    if (!prober->found) OXR_TRY(oxr_note_unreached(scope, prober));
  }
  return prober->found || scope->reference.run->failures.count
             ? OXR_OK
             : oxr_check_narrowed_inputs(self->first, prober);
}

oxr_status oxr_prove_and_probe(oxr_model_comparison *first, oxr_model_comparison **shown) {
  oxr_locator *locator = &first->locator;
  *shown = first;
  if (oxr_is_foreign(first->reference)) return OXR_OK;
  oxr_proof proof;
  OXR_TRY(oxr_prove(first->scope, &proof));
  search self = {first,
                 first,
                 {locator->arena, locator->reference_job, &first->inputs,
                  first->scope->reference.sizes, examine, &self}};
  OXR_TRY(probe(&self, &proof));
  *shown = self.shown;
  locator->report->proved = locator->target ? 0 : proof.nodes;
  locator->report->inputs_tried = 1 + self.prober.tried;
  return OXR_OK;
}

oxr_status oxr_keep_witnesses(const oxr_model_comparison *first,
                              const oxr_model_comparison *shown) {
  if (oxr_is_foreign(first->reference) ||
      (first->inputs.given && !first->inputs.is_prepared && shown == first))
    return OXR_OK;
  OXR_EACH (finding, shown->scope->findings)
    OXR_TRY(oxr_keep_witness(first->locator.job, first->locator.arena, first->reference,
                             &shown->inputs.feeds, finding));
  return OXR_OK;
}
