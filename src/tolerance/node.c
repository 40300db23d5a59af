#include "tolerance/node.h"

#include "tolerance/rules.h"
#include "tolerance/sensitivity.h"

#include <math.h>

/* This close to a type's largest value, one rounding decides between a number and infinity. */
static const double NEAR_TYPE_LIMIT = 0.99;
/* Beyond this error, rounding has wiped a result out. */
static const double WIPED_OUT = 0.25;
/* The share of an integer result that near-ties between rounded floats may flip. */
static const double TIES = 0.02;
static const double SMALLEST_FLOAT16 = 0x1p-24;

static bool has_floats(const oxr_tensor *tensor) {
  int family = oxr_dtype_of(tensor->dtype)->family;
  return family == OXR_FAMILY_FLOAT || family == OXR_FAMILY_COMPLEX || oxr_is_sequence(tensor);
}

/* Compares the two tensors. Returns false if their shapes or types rule that out. */
static bool measure(const oxr_evidence *evidence, oxr_ruling *ruling) {
  const oxr_tensor *expected = evidence->expected, *got = evidence->got;
  *ruling = (oxr_ruling){OXR_WRONG, OXR_WHY_SHAPE_DIFFERS, INFINITY};
  if (!oxr_comparable(expected, got) ||
      (!evidence->reshaped && !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got))))
    return false;
  ruling->sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
  bool mismatch = ruling->sums.nan_mismatches || ruling->sums.infinity_mismatches;
  ruling->at = mismatch ? ruling->sums.first_mismatch : ruling->sums.worst;
  ruling->error = oxr_relative_error(&ruling->sums);
  ruling->reason = OXR_WHY_VALUE_DIFFERS;
  if (!mismatch && ruling->sums.largest_difference == 0)
    oxr_rule(ruling, OXR_ACCURATE, OXR_NO_REASON);
  return true;
}

/* Returns the first NaN or infinity on one side only that is a fault, or the count. */
static size_t first_wrong_special(const oxr_tensor *expected, const oxr_tensor *got,
                                  bool must_keep_nan) {
  double brink = NEAR_TYPE_LIMIT * oxr_largest(expected->dtype);
  for (size_t i = 0; i < expected->count; i++) {
    double right = oxr_tensor_at(expected, i), own = oxr_tensor_at(got, i);
    bool at_brink = fmin(right, own) >= brink || fmax(right, own) <= -brink;
    if (isnan(right) ? must_keep_nan && !isnan(own)
                     : isnan(own) || ((isinf(right) || isinf(own)) && !at_brink &&
                                      !oxr_both_masked(right, own)))
      return i;
  }
  return expected->count;
}

/* Judges NaNs and infinities that are on one side only. Returns true if one decides the ruling;
 * otherwise the finite elements do. */
static bool judge_specials(const oxr_evidence *evidence, const oxr_limits *limits,
                           oxr_ruling *ruling) {
  oxr_comparison *sums = &ruling->sums;
  if (!sums->nan_mismatches && !sums->infinity_mismatches) return false;
  if (sums->nan_mismatches) ruling->reason = OXR_WHY_ONE_SIDED_NAN;
  if (!oxr_is_real(evidence->expected->dtype) || !oxr_is_real(evidence->got->dtype)) return true;
  /* Where the exact result is 0/0, a kernel that fuses several steps may give any number. */
  bool must_keep_nan = evidence->relation != OXR_SAME_NODES || limits->exact || limits->elementwise;
  ruling->at = first_wrong_special(evidence->expected, evidence->got, must_keep_nan);
  if (ruling->at < sums->count) {
    if (oxr_is_narrow(limits->roundoff) && isinf(oxr_tensor_at(evidence->got, ruling->at)))
      ruling->reason = OXR_WHY_OVERFLOW;
    return true;
  }
  sums->nan_mismatches = sums->infinity_mismatches = 0;
  ruling->at = sums->worst;
  ruling->error = oxr_relative_error(sums);
  ruling->reason = OXR_WHY_VALUE_DIFFERS;
  return false;
}

static bool is_within(const oxr_evidence *evidence, const oxr_limits *limits, oxr_ruling *ruling) {
  double worst = ruling->sums.largest_difference;
  if (limits->exact || limits->relative == 0) return worst == 0;
  if (worst <= limits->floor) return true;
  if (limits->elementwise && oxr_is_real(evidence->expected->dtype)) {
    oxr_excess excess =
        oxr_count_beyond(evidence->expected, evidence->got, limits->floor, limits->relative);
    if (excess.count && excess.worst < ruling->sums.count) ruling->at = excess.worst;
    if (excess.count) return false;
  }
  return ruling->error <= limits->relative &&
         oxr_peak_error(&ruling->sums) <= OXR_PEAK_FACTOR * limits->relative;
}

static oxr_status judge_same_nodes(const oxr_evidence *evidence, oxr_arena *arena,
                                   const oxr_limits *limits, oxr_ruling *ruling) {
  const oxr_segment *segment = evidence->own.segment;
  oxr_excuse_requantization(limits, ruling);
  if (ruling->grade == OXR_WRONG && limits->relative > 0 &&
      ruling->sums.largest_difference <= limits->absolute)
    oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_NEAR_ZERO);
  if (!evidence->reference.job) return OXR_OK;
  oxr_excuse_undefined(evidence, ruling);
  if (ruling->grade == OXR_WRONG)
    OXR_TRY(oxr_excuse_open_elements(evidence, arena, limits, ruling));
  if (ruling->grade == OXR_WRONG)
    OXR_TRY(oxr_excuse_within_bounds(evidence, arena, limits, ruling));
  /* Some operators round their exact result once, so no input can make them ill-conditioned. */
  const oxr_node *first = segment->program->steps.items[segment->steps.items[0]].node;
  bool rounds_once = (segment->steps.count == 1 && oxr_is_exact(first)) ||
                     (limits->elementwise && !oxr_node_is(first, "Exp Pow"));
  bool sensitive = false;
  if (ruling->grade == OXR_WRONG && !rounds_once)
    OXR_TRY(oxr_test_sensitivity(evidence, ruling, &sensitive));
  if (sensitive) oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_ILL_CONDITIONED);
  return OXR_OK;
}

/* Judges an integer result. One computed from floats, as by ArgMax or a comparison, may flip at a
 * near-tie. */
static oxr_status judge_integers(const oxr_evidence *evidence, oxr_ruling *ruling) {
  bool reads_floats = false, narrow = oxr_is_narrow(ruling->roundoff);
  OXR_EACH (feed, evidence->own.segment->feeds) reads_floats |= oxr_is_float(feed->tensor->dtype);
  if (!reads_floats || !oxr_is_real(evidence->got->dtype) || evidence->relation == OXR_EDITED ||
      evidence->relation == OXR_OTHER_OPERATOR)
    return OXR_OK;
  size_t flipped = oxr_count_beyond(evidence->expected, evidence->got, 0, 0).count;
  bool explained =
      (narrow && evidence->relation == OXR_RETYPED) ||
      ((narrow || evidence->bits) && (double)flipped <= TIES * (double)evidence->got->count);
  if (!explained) OXR_TRY(oxr_test_sensitivity(evidence, ruling, &explained));
  if (explained) oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_NEAR_TIES);
  return OXR_OK;
}

static oxr_status judge_floats(const oxr_evidence *evidence, oxr_ruling *ruling) {
  const oxr_node *last = oxr_producer(evidence->own.segment->program, evidence->own.value)->node;
  bool ruined = ruling->error > WIPED_OUT, sensitive;
  if (evidence->relation == OXR_EDITED) return OXR_OK;
  if (evidence->relation == OXR_RETYPED && oxr_is_narrow(ruling->roundoff) &&
      !oxr_subgraph(last, 0)) {
    oxr_rule(ruling, ruined ? OXR_HEAVY_LOSS : OXR_EXPECTED_LOSS,
             ruined ? OXR_WHY_TYPE_TOO_NARROW : OXR_WHY_ROUNDING);
    return OXR_OK;
  }
  OXR_TRY(oxr_test_sensitivity(evidence, ruling, &sensitive));
  if (sensitive)
    oxr_rule(ruling, ruined ? OXR_HEAVY_LOSS : OXR_EXPECTED_LOSS, OXR_WHY_ILL_CONDITIONED);
  return OXR_OK;
}

static bool may_be_quantized(const oxr_evidence *evidence) {
  oxr_dtype dtype = evidence->expected->dtype;
  return evidence->bits && evidence->relation != OXR_SAME_NODES &&
         (has_floats(evidence->expected) ||
          (evidence->relation != OXR_EDITED && oxr_is_integer(dtype) &&
           oxr_dtype_of(dtype)->bits <= 16));
}

static oxr_status judge(const oxr_evidence *evidence, oxr_arena *arena, oxr_ruling *ruling) {
  bool same_nodes = evidence->relation == OXR_SAME_NODES;
  bool comparable = measure(evidence, ruling);
  if (!comparable && same_nodes && evidence->reference.job) oxr_excuse_undefined(evidence, ruling);
  if (!comparable || (ruling->grade == OXR_ACCURATE && !may_be_quantized(evidence))) return OXR_OK;
  /* The limits follow the type of `got`, unless only one of the two is a float. */
  const oxr_tensor *typed = has_floats(evidence->expected) == has_floats(evidence->got)
                                ? evidence->got
                                : evidence->expected;
  oxr_limits limits = oxr_limits_of(evidence->own.segment, evidence->own.value, typed,
                                    evidence->roundoff, same_nodes);
  /* A wide result that passed through float16 has lost what lay below that type's range. */
  if (!same_nodes && limits.roundoff == oxr_roundoff(OXR_FLOAT16))
    limits.floor = fmax(limits.floor, SMALLEST_FLOAT16);
  ruling->roundoff = limits.roundoff;
  ruling->good_error = limits.exact || limits.relative == 0 ? 0 : limits.roundoff;
  if (judge_specials(evidence, &limits, ruling)) {
    if (same_nodes && evidence->reference.job) oxr_excuse_undefined(evidence, ruling);
    if (same_nodes && ruling->grade == OXR_WRONG)
      return oxr_excuse_within_bounds(evidence, arena, &limits, ruling);
  } else if (may_be_quantized(evidence)) {
    return oxr_judge_quantization(evidence, arena, ruling);
  } else if (is_within(evidence, &limits, ruling)) {
    oxr_rule(ruling, OXR_ACCURATE, OXR_WHY_ROUNDING);
  } else if (same_nodes) {
    return judge_same_nodes(evidence, arena, &limits, ruling);
  } else if (has_floats(evidence->expected)) {
    return judge_floats(evidence, ruling);
  } else {
    OXR_TRY(oxr_excuse_within_bounds(evidence, arena, &limits, ruling));
    if (ruling->grade == OXR_WRONG) return judge_integers(evidence, ruling);
  }
  return OXR_OK;
}

oxr_status oxr_judge_node(const oxr_evidence *evidence, oxr_ruling *ruling) {
  oxr_arena arena = {0};
  oxr_status status = judge(evidence, &arena, ruling);
  oxr_arena_free(&arena);
  return status;
}

oxr_ruling oxr_judge_by_tolerance(const oxr_evidence *evidence, double atol, double rtol) {
  oxr_ruling ruling;
  if (!measure(evidence, &ruling) || ruling.grade == OXR_ACCURATE) return ruling;
  bool beyond = !oxr_is_real(evidence->got->dtype) ||
                oxr_count_beyond(evidence->expected, evidence->got, atol, rtol).count;
  oxr_rule(&ruling, beyond ? OXR_WRONG : OXR_ACCURATE,
           beyond ? OXR_WHY_BEYOND_TOLERANCE : OXR_NO_REASON);
  return ruling;
}
