/* What quantization explains. */
#include "tensor/describe.h"
#include "tolerance/rules.h"

#include <math.h>

/* Kernels that quantize their input on the way lose about 1%. */
static const double REQUANTIZED_LIMIT = 0.05;
/* Real 8-bit layers lose 1% to 20%, and 4-bit ones a little more. Beyond these the signal is gone.
 */
static const double EIGHT_BIT_LIMIT = 0.35, NARROWER_LIMIT = 0.6;
/* Quantization adds noise. An error of this size that is mostly a common factor, in enough elements
 * to rule out chance, is a wrong scale. */
static const double SMALLEST_SCALE_ERROR = 0.04, MOSTLY = 0.85;
enum { FEWEST_FOR_GAIN = 32 };
/* Rounding a weight is off by half a step, and methods that correct its error by one or two. */
static const double WEIGHT_STEPS = 2;

void oxr_excuse_requantization(const oxr_limits *limits, oxr_ruling *ruling) {
  if ((limits->step > 0 && ruling->sums.largest_difference <= limits->step) ||
      (limits->requantizes && limits->relative > 0 && ruling->error <= REQUANTIZED_LIMIT))
    oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_QUANTIZATION_STEP);
}

static bool has_wrong_scale(const oxr_evidence *evidence, oxr_ruling *ruling) {
  if (ruling->error < SMALLEST_SCALE_ERROR || ruling->sums.count < FEWEST_FOR_GAIN) return false;
  double excess = oxr_gain(evidence->expected, evidence->got);
  ruling->gain = 1 + excess;
  return fabs(excess) >= SMALLEST_SCALE_ERROR &&
         excess * excess >= MOSTLY * ruling->error * ruling->error;
}

/* Whether the result is a dequantized weight that is off by more than its step. */
static bool is_off_step(const oxr_evidence *evidence, const oxr_step *step,
                        const oxr_ruling *ruling) {
  const oxr_segment *segment = evidence->own.segment;
  if (!oxr_node_is(step->node, "DequantizeLinear") ||
      !oxr_value_at(segment->program, evidence->own.value)->is_fixed)
    return false;
  const oxr_tensor *whole = oxr_segment_input(segment, oxr_operand(step, 0)),
                   *scales = oxr_constant_operand(segment->program, step, 1);
  double typical_difference = sqrt(ruling->sums.difference_squares / (double)ruling->sums.count);
  return whole && scales && oxr_is_integer(whole->dtype) && ruling->error >= SMALLEST_SCALE_ERROR &&
         typical_difference > WEIGHT_STEPS * fmax(oxr_summarize(scales).max, 0);
}

void oxr_judge_quantization(const oxr_evidence *evidence, oxr_ruling *ruling) {
  const oxr_segment *segment = evidence->own.segment;
  const oxr_step *step = oxr_producer(segment->program, evidence->own.value);
  /* A lone QuantizeLinear is right by definition; only its range can be badly chosen. */
  bool only_rounds = oxr_node_is(step->node, "QuantizeLinear") && segment->steps.count == 1;
  if (ruling->error <= OXR_FLOAT32_LIMIT) {
    oxr_rule(ruling, OXR_ACCURATE, OXR_NO_REASON);
  } else if (!oxr_is_float(evidence->expected->dtype)) {
    if (ruling->sums.largest_difference <= 1)
      oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_QUANTIZATION_STEP);
  } else if (!only_rounds && has_wrong_scale(evidence, ruling)) {
    oxr_rule(ruling, OXR_WRONG, OXR_WHY_WRONG_SCALE);
  } else if (is_off_step(evidence, step, ruling)) {
    oxr_rule(ruling, OXR_WRONG, OXR_WHY_WEIGHT_OFF_STEP);
  } else if (ruling->error > (evidence->bits >= 8 ? EIGHT_BIT_LIMIT : NARROWER_LIMIT)) {
    oxr_rule(ruling, OXR_HEAVY_LOSS,
             only_rounds ? OXR_WHY_QUANTIZATION_RANGE : OXR_WHY_QUANTIZATION_EXCESS);
  } else {
    oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_QUANTIZATION);
  }
}
