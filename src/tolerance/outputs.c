#include "tolerance/outputs.h"

#include "tensor/describe.h"

#include <float.h>
#include <math.h>

/* Two float implementations may each lose what the reference does, in other places. */
static const double NOISE_FACTOR = 8;
/* Sums of other lengths round differently, in every layer. */
static const double LAYERS_MARGIN = 10;

/* Every result of a model passes through here, so the usual type has a loop that vectorizes. */
static bool has_only_finite_singles(const oxr_tensor *tensor) {
  const uint32_t exponent = 0x7F800000;
  uint32_t special = 0;
  for (size_t i = 0; i < tensor->count; i++) {
    uint32_t bits;
    memcpy(&bits, tensor->data + i * sizeof bits, sizeof bits);
    special |= (bits & exponent) == exponent;
  }
  return !special;
}

bool oxr_is_finite(const oxr_tensor *tensor) {
  bool finite = true;
  for (size_t i = 0; oxr_is_sequence(tensor) && i < tensor->count; i++)
    finite &= oxr_is_finite(tensor->items[i]);
  if (!oxr_is_float(tensor->dtype)) return finite;
  if (tensor->dtype == OXR_FLOAT32) return has_only_finite_singles(tensor);
  oxr_summary summary = oxr_summarize(tensor);
  return !summary.nans && !summary.infinities;
}

bool oxr_all_nan(const oxr_tensor *tensor) {
  return tensor->count && oxr_is_float(tensor->dtype) && isnan(oxr_tensor_at(tensor, 0)) &&
         oxr_summarize(tensor).nans == tensor->count;
}

double oxr_output_error(const oxr_tensor *expected, const oxr_tensor *got) {
  if (!got || !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)) ||
      !oxr_comparable(expected, got))
    return INFINITY;
  oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
  return oxr_relative_error(&sums);
}

double oxr_path_limit(double roundoff) { return LAYERS_MARGIN * oxr_rounding_limit(roundoff); }

double oxr_limit_for_outputs(double noise) {
  if (isnan(noise)) return OXR_ACCUMULATED_ROUNDING;
  return fmin(fmax(oxr_path_limit(oxr_roundoff(OXR_FLOAT32)), NOISE_FACTOR * noise), OXR_HARMLESS);
}

/* The power of two above the median magnitude, zeros and masks aside; 1 if no element is left. */
static double typical_size(const oxr_tensor *tensor) {
  enum { LOWEST = DBL_MIN_EXP - DBL_MANT_DIG };
  size_t counts[DBL_MAX_EXP - LOWEST + 1] = {0}, total = 0;
  for (size_t first = 0; first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) {
      if (numbers[i] == 0 || !isfinite(numbers[i]) || oxr_both_masked(numbers[i], numbers[i]))
        continue;
      counts[ilogb(numbers[i]) - LOWEST]++;
      total++;
    }
  }
  size_t exponent = 0;
  for (size_t below = counts[0]; 2 * below < total;) below += counts[++exponent];
  return total ? ldexp(1, (int)exponent + LOWEST + 1) : 1;
}

/* The largest difference of an element, relative to its own size plus the typical one. */
static double worst_element(const oxr_tensor *expected, const oxr_tensor *got) {
  double typical = typical_size(expected), worst = 0;
  for (size_t first = 0; first < expected->count; first += OXR_BLOCK) {
    double right[OXR_BLOCK], own[OXR_BLOCK];
    size_t count = OXR_MIN(expected->count - first, OXR_BLOCK);
    oxr_decode(expected->dtype, expected->data, first, count, right);
    oxr_decode(got->dtype, got->data, first, count, own);
    for (size_t i = 0; i < count; i++)
      if (isfinite(right[i]) && !oxr_both_masked(right[i], own[i]))
        worst = fmax(worst, fabs(own[i] - right[i]) / (fabs(right[i]) + typical));
  }
  return worst;
}

/* Whether all of its numbers are zeros; it may also have NaNs. */
static bool has_only_zeros(const oxr_summary *summary) {
  return !summary->infinities && summary->min == 0 && summary->max == 0;
}

/* Against an output of zeros, the smallest rounding gives an infinite relative error. */
static bool lacks_scale(const oxr_tensor *expected, const oxr_tensor *got) {
  if (!got || !oxr_is_real(expected->dtype) || !oxr_is_real(got->dtype) ||
      !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)))
    return false;
  oxr_summary summary = oxr_summarize(expected);
  return !summary.nans && has_only_zeros(&summary) && oxr_is_finite(got);
}

/* To agree on NaNs shows nothing, and neither do the zeros that a mask leaves among them. */
static bool shows_nothing(const oxr_tensor *expected) {
  if (!oxr_is_float(expected->dtype)) return false;
  oxr_summary summary = oxr_summarize(expected);
  return summary.nans && (summary.nans == expected->count || has_only_zeros(&summary));
}

double oxr_output_distance(const oxr_tensor *expected, const oxr_tensor *got) {
  double error = oxr_output_error(expected, got);
  if (isinf(error) && lacks_scale(expected, got))
    return worst_element(expected, got) / OXR_PEAK_FACTOR;
  if (error == 0 || isinf(error) || !oxr_is_real(expected->dtype) || !oxr_is_real(got->dtype))
    return error;
  return fmax(error, worst_element(expected, got) / OXR_PEAK_FACTOR);
}

static double limit_for(const oxr_output_evidence *evidence) {
  const oxr_tensor *expected = evidence->expected;
  if (oxr_is_integer(expected->dtype) || expected->dtype == OXR_BOOL ||
      expected->dtype == OXR_STRING)
    return 0;
  double roundoff = fmax(evidence->roundoff, oxr_roundoff(OXR_FLOAT32));
  return oxr_rounding_limit(
      fmax(roundoff, fmax(oxr_roundoff(expected->dtype), oxr_roundoff(evidence->got->dtype))));
}

oxr_output_ruling oxr_judge_output(const oxr_output_evidence *evidence) {
  const oxr_tensor *expected = evidence->expected, *got = evidence->got;
  double error = oxr_output_error(expected, got);
  if (!got || !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)))
    return (oxr_output_ruling){OXR_OUTPUT_WRONG, OXR_WHY_SHAPE_DIFFERS, error};
  if (oxr_is_float(expected->dtype) != oxr_is_float(got->dtype))
    return (oxr_output_ruling){OXR_OUTPUT_WRONG, OXR_WHY_OUTPUT_TYPE, error};
  if (isinf(error) && !lacks_scale(expected, got))
    return (oxr_output_ruling){OXR_OUTPUT_WRONG, OXR_WHY_OUTPUT_DIFFERS, error};
  if (shows_nothing(expected))
    return (oxr_output_ruling){OXR_OUTPUT_UNCHECKED, OXR_WHY_NO_FINITE_OUTPUT, NAN};
  const oxr_output_ruling agrees = {OXR_OUTPUT_AGREES, OXR_NO_REASON, error};
  if (error == 0) return agrees;
  if (evidence->has_tolerance)
    return !oxr_is_real(got->dtype) ||
                   oxr_count_beyond(expected, got, evidence->atol, evidence->rtol).count
               ? (oxr_output_ruling){OXR_OUTPUT_WRONG, OXR_WHY_BEYOND_TOLERANCE, error}
               : agrees;
  bool is_discrete = limit_for(evidence) == 0;
  if (is_discrete && evidence->reads_no_floats)
    return (oxr_output_ruling){OXR_OUTPUT_WRONG, OXR_WHY_OUTPUT_DIFFERS, error};
  /* An index or a count that is a little off is as wrong as any, unless rounding broke a tie. */
  if (is_discrete && evidence->nodes_agree)
    return (oxr_output_ruling){OXR_OUTPUT_UNCHECKED, OXR_WHY_OUTPUTS_DRIFT, error};
  if (evidence->nodes_agree)
    return error <= OXR_ACCUMULATED_ROUNDING ? agrees
           : error <= OXR_HARMLESS
               ? (oxr_output_ruling){OXR_OUTPUT_AMPLIFIED, OXR_WHY_AMPLIFIED, error}
               : (oxr_output_ruling){OXR_OUTPUT_UNCHECKED, OXR_WHY_OUTPUTS_DRIFT, error};
  double excess = oxr_output_distance(expected, got) - limit_for(evidence);
  if (excess <= 0) return agrees;
  if (excess > NOISE_FACTOR * evidence->noise)
    return (oxr_output_ruling){OXR_OUTPUT_SUSPECT, OXR_WHY_OUTPUT_DIFFERS, error};
  return evidence->noise > OXR_HARMLESS
             ? (oxr_output_ruling){OXR_OUTPUT_UNCHECKED, OXR_WHY_OUTPUTS_DRIFT, error}
             : agrees;
}

oxr_output_grade oxr_grade_output(const oxr_output_evidence *evidence, const char **reason) {
  oxr_output_ruling ruling = oxr_judge_output(evidence);
  *reason = oxr_reason_code(ruling.reason);
  return ruling.grade;
}
