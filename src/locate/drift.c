/* Outputs that differ although no node does. Either the model amplifies rounding, or an error hides
 * beside larger values, as in scores beside a mask of -1e12 or in the smallest probabilities. */
#include "locate/rounding.h"

enum {
  /* One nudge can leave an element where it was, by chance. */
  NUDGES = 3,
  /* Each reruns the reference up to three times. */
  MOST_TRIALS = 32
};

/* An element strays if it is off by this much more than nudges or its own last bit move it. */
static const double STRAY_MARGIN = 32;
/* Rounding makes a few elements in 100,000 stray, and not far. */
static const double FEWEST_STRAYS = 0.01, FAR_STRAY = 1000;
/* The control is a tensor that is off by this many roundoffs, and a fault does much more harm. */
static const double CONTROL_ROUNDOFFS = 8, CONTROL_MARGIN = 4;

/* Sets `*suspect`, and the comparison's `worst` to the element that strays the furthest. */
static oxr_status find_strays(oxr_evidence *evidence, double roundoff, bool *suspect) {
  const oxr_tensor *expected = evidence->expected, *nudged[NUDGES];
  for (uint64_t round = 0; round < NUDGES; round++)
    OXR_TRY(oxr_probe(evidence, roundoff, round, &nudged[round]));
  double smallest = ldexp(1, 1 - oxr_dtype_of(evidence->got->dtype)->bias), furthest = 1;
  size_t strays = 0;
  for (size_t i = 0; i < expected->count; i++) {
    double right = oxr_tensor_at(expected, i), own = oxr_tensor_at(evidence->got, i),
           noise = roundoff * (fabs(right) + smallest);
    if (!(fabs(own - right) > STRAY_MARGIN * noise) || oxr_both_masked(right, own)) continue;
    for (size_t round = 0; round < NUDGES; round++)
      if (nudged[round]) noise = fmax(noise, fabs(oxr_tensor_at(nudged[round], i) - right));
    double excess = fabs(own - right) / (STRAY_MARGIN * noise);
    strays += excess > 1;
    if (excess > furthest) evidence->sums.worst = i;
    furthest = fmax(furthest, excess);
  }
  *suspect = furthest > FAR_STRAY || (double)strays >= FEWEST_STRAYS * (double)expected->count;
  return OXR_OK;
}

static oxr_status effect_of(const oxr_evidence *evidence, const oxr_tensor *tensor,
                            double *effect) {
  oxr_feed feed = {evidence->check->partner, tensor};
  return oxr_measure_effect(evidence->bench->scope, &(oxr_feeds){&feed, 1}, effect);
}

oxr_status oxr_weigh_drift(oxr_evidence *evidence, oxr_ruling *ruling) {
  oxr_scope *scope = evidence->bench->scope;
  oxr_arena *scratch = evidence->bench->scratch;
  double roundoff = oxr_roundoff_in(evidence), effect, control;
  bool suspect;
  OXR_TRY(find_strays(evidence, roundoff, &suspect));
  if (!suspect) return OXR_OK;
  if (scope->drift_trials++ >= MOST_TRIALS) {
    scope->locator->has_blind_spots = true;
    return oxr_add_remark(scope->locator->report,
                          "the outputs differ, and too many nodes may be the cause to try "
                          "each; the table's `accumulated` shows where the error grows");
  }
  const oxr_tensor *tensor;
  OXR_TRY(oxr_as_reference(evidence->bench, scratch, evidence->check, evidence->got, &tensor));
  OXR_TRY(effect_of(evidence, tensor, &effect));
  bool harms = effect > scope->drift_limit;
  /* In both directions, so that one of the two tips a near-tie. */
  for (int sign = -1; harms && sign <= 1; sign += 2) {
    OXR_TRY(
        oxr_nudge(scratch, evidence->expected, sign * CONTROL_ROUNDOFFS * roundoff, 0, &tensor));
    OXR_TRY(effect_of(evidence, tensor, &control));
    harms = effect > CONTROL_MARGIN * control;
  }
  if (harms)
    *ruling = (oxr_ruling){OXR_DIFFERS, "value",
                           "larger values beside it hide the difference, but the outputs suffer"};
  return OXR_OK;
}

oxr_status oxr_explain_drift(oxr_scope *scope) {
  if (scope->locator->job->options->fixed_tolerance) return OXR_OK;
  size_t count = scope->candidate.program->values.count;
  double drift = 0, limit = OXR_ACCUMULATED_ROUNDING;
  for (const oxr_link *link = scope->links; link < scope->links + count; link++) {
    if (oxr_is_suspect(link) && !link->healed) return OXR_OK;
    if (link->check && link->check->judgement == OXR_LOSES) limit = OXR_HARMLESS;
  }
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i];
    const oxr_tensor *expected =
                         scope->reference.run->values[scope->reference.program->outputs.items[i]],
                     *got = value < 0 ? NULL : scope->candidate.run->values[value];
    if (expected && got) drift = fmax(drift, oxr_output_error(expected, got));
  }
  if (drift <= limit) return OXR_OK;
  scope->drift_limit = limit;
  for (oxr_link *link = scope->links; link < scope->links + count; link++)
    if (link->check && link->check->is_rounded) link->check = NULL;
  bool ran;
  return oxr_run_isolated(scope, &ran);
}
