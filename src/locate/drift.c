/* Finds hidden errors, for when the outputs differ although no node does. Either the model
 * amplifies rounding, or an error is hidden by larger values, as in scores beside a mask of -1e12
 * or in the smallest probabilities. */
#include "locate/loss.h"
#include "locate/scope.h"
#include "tolerance/sensitivity.h"

/* Each trial reruns the reference up to three times. */
enum { MOST_TRIALS = 32 };

static oxr_status effect_of(const oxr_isolated_run *isolation,
                            const oxr_node_comparison *comparison, const oxr_tensor *tensor,
                            double *effect) {
  oxr_feed feed = {comparison->partner, tensor};
  return oxr_measure_effect(isolation->scope, &(oxr_feeds){&feed, 1}, effect);
}

oxr_status oxr_test_hidden_error(const oxr_isolated_run *isolation,
                                 const oxr_node_comparison *comparison,
                                 const oxr_evidence *evidence, oxr_ruling *ruling) {
  oxr_scope *scope = isolation->scope;
  oxr_report *report = scope->locator->report;
  double effect, control;
  bool found;
  OXR_TRY(oxr_find_hidden_errors(evidence, isolation->scratch, ruling, &found));
  if (!found) return OXR_OK;
  if (scope->drift_trials++ >= MOST_TRIALS) {
    OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_TOO_MANY_SUSPECTS));
    return oxr_add_remark(report, OXR_WHY_TOO_MANY_SUSPECTS,
                          "the outputs differ, and too many nodes may be the cause to try "
                          "each; the table's `accumulated` shows where the error grows");
  }
  const oxr_tensor *tensor;
  OXR_TRY(oxr_as_reference(isolation, isolation->scratch, comparison, evidence->got, &tensor));
  OXR_TRY(effect_of(isolation, comparison, tensor, &effect));
  bool harms = effect > scope->drift_limit;
  /* Nudge the right tensor both ways, so that one of the two flips a near-tie. */
  for (int sign = -1; harms && sign <= 1; sign += 2) {
    OXR_TRY(oxr_nudge(isolation->scratch, evidence->expected,
                      sign * OXR_CONTROL_ROUNDOFFS * ruling->roundoff, 0, &tensor));
    OXR_TRY(effect_of(isolation, comparison, tensor, &control));
    harms = effect > OXR_CONTROL_MARGIN * control;
  }
  if (!harms) return OXR_OK;
  ruling->grade = OXR_WRONG;
  ruling->reason = OXR_WHY_HIDDEN_ERROR;
  return OXR_OK;
}

oxr_status oxr_suspect_hidden_errors(oxr_scope *scope) {
  if (scope->locator->job->options->fixed_tolerance) return OXR_OK;
  size_t count = scope->candidate.program->values.count;
  double drift = 0, limit = OXR_ACCUMULATED_ROUNDING;
  for (const oxr_link *link = scope->links; link < scope->links + count; link++) {
    if (oxr_is_suspect(link) && !link->reconverges) return OXR_OK;
    if (link->comparison && link->comparison->status == OXR_LOSES) limit = OXR_HARMLESS;
  }
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i];
    const oxr_tensor *expected =
                         scope->reference.run->values[scope->reference.program->outputs.items[i]],
                     *got = value < 0 ? NULL : scope->candidate.run->values[value];
    if (!expected || !got) continue;
    oxr_loss loss;
    OXR_TRY(oxr_loss_in_output(scope, i, &loss));
    drift =
        fmax(drift, oxr_is_float(expected->dtype) ? loss.error : oxr_output_error(expected, got));
  }
  if (drift <= limit) return OXR_OK;
  scope->drift_limit = limit;
  for (oxr_link *link = scope->links; link < scope->links + count; link++)
    if (link->comparison && link->comparison->is_rounded) link->comparison = NULL;
  bool ran;
  return oxr_run_isolated(scope, &ran);
}
