/* What quantization explains. The reference's nodes are run on the candidate's rounded weights and
 * inputs. What they then give is what the candidate must give, to within its result's step. */
#include "engine/registry.h"
#include "tensor/describe.h"
#include "tolerance/quantization_noise.h"
#include "tolerance/rules.h"
#include "tolerance/sensitivity.h"
#include "tolerance/weight_steps.h"

#include <math.h>

/* Kernels that quantize their input on the way lose about 1%. */
static const double REQUANTIZED_LIMIT = 0.05;
/* Quantization adds noise. An error of this size that is mostly a common factor, in enough elements
 * to rule out chance, is a wrong scale. */
static const double SMALLEST_SCALE_ERROR = 0.04, MOSTLY = 0.85;
enum { FEWEST_FOR_GAIN = 32 };
/* Kernels that scale in fixed point or look results up may give the code beside the nearest. */
static const double RESULT_STEPS = 1.01;
/* Rounding again is another draw of the same noise, which may by chance be the smaller one. */
static const double NOISE_MARGIN = 3;
/* Beyond these errors, a quantizer keeps only a few steps of a result, and then little of it. */
static const double COARSE = 0.25, MOST_OF_IT = 0.5;
/* A weight that takes more than this share of the memory budget is not dequantized. */
enum { WEIGHT_SHARE = 4 };

static const char SCALING[] = "Mul Div BatchNormalization";

typedef struct emulation {
  const oxr_evidence *evidence;
  oxr_arena *arena;
  oxr_feeds rounded; /* tensors of the reference, as the candidate's quantizers leave them */
  oxr_ids emulated;  /* the candidate's codes that those, or the result's range, account for */
  double low, high;  /* of the result's quantizer */
  double slack;      /* what the steps of the result and of biases explain in each element */
  double clipping;   /* the largest relative error that saturation causes in an input */
  oxr_ids
      given_codes; /* inputs that are codes of something that the reference's nodes do not read */
  /* The first weight that is not within its step, and its tensor for the reference if it has one:
   */
  const char *wrong_name;
  oxr_weight_ruling wrong;
  oxr_feed wrong_feed;
} emulation;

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

static bool reference_reads(const oxr_computation *reference, int value) {
  bool reads = value == reference->value;
  OXR_EACH (index, reference->segment->steps)
    reads |= oxr_ids_find(&reference->segment->program->steps.items[*index].inputs, value) >= 0;
  return reads;
}

static bool has_operator(const oxr_segment *segment, const char *op_types) {
  OXR_EACH (index, segment->steps)
    if (oxr_node_is(segment->program->steps.items[*index].node, op_types)) return true;
  return false;
}

/* Sums the squares of `tensor` clipped to a range minus `other`, after taking `slack` off each. */
static double squares_beyond(const oxr_tensor *tensor, double low, double high,
                             const oxr_tensor *other, double slack) {
  double squares = 0;
  for (size_t first = 0; first < tensor->count; first += OXR_BLOCK) {
    double one[OXR_BLOCK], two[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, one);
    oxr_decode(other->dtype, other->data, first, count, two);
    for (size_t i = 0; i < count; i++) {
      double clipped = OXR_MAX(low, OXR_MIN(one[i], high)), excess = fabs(clipped - two[i]) - slack;
      if (excess > 0 && isfinite(excess) && !oxr_both_masked(clipped, two[i]))
        squares += excess * excess;
    }
  }
  return squares;
}

static void range_of(oxr_dtype dtype, oxr_scale scale, double *low, double *high) {
  double one = (oxr_lowest(dtype) - scale.zero) * scale.scale,
         other = (oxr_largest(dtype) - scale.zero) * scale.scale;
  *low = fmin(one, other);
  *high = fmax(one, other);
}

/* Returns the step through which alone the region reads `value`, if that quantizes it. */
static const oxr_step *only_quantizer(const oxr_segment *segment, int value) {
  const oxr_step *found = NULL;
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &segment->program->steps.items[*index];
    if (oxr_ids_find(&step->inputs, value) < 0 || oxr_node_is(step->node, "Shape")) continue;
    if (found || !oxr_node_is(step->node, "QuantizeLinear DynamicQuantizeLinear")) return NULL;
    found = step;
  }
  return found && oxr_operand(found, 0) == value ? found : NULL;
}

/* Finds the codes that the region makes of an input, or is given for it. Leaves NULL for none. */
static oxr_status find_codes(emulation *self, int input, int *value, const oxr_tensor **codes,
                             oxr_scale *scale) {
  const oxr_computation *own = &self->evidence->own;
  const oxr_step *step = only_quantizer(own->segment, input);
  *codes = NULL;
  *value = step && step->outputs.count ? step->outputs.items[0] : input;
  if (*value < 0 || (step && oxr_ids_find(&self->emulated, *value) >= 0)) return OXR_OK;
  *scale = oxr_scale_of(own->segment->program, *value);
  if (!step || !oxr_node_is(step->node, "DynamicQuantizeLinear"))
    return scale->scale == 0 ? OXR_OK
                             : oxr_compute_with(self->arena, own, &(oxr_feeds){0}, *value, codes);
  oxr_segment alone = {own->segment->program, .wanted = step->outputs};
  oxr_attempt attempt;
  oxr_feed feed = {input, oxr_segment_input(own->segment, input)};
  if (!own->job || !feed.tensor || step->outputs.count != 3 ||
      oxr_ids_find(&step->outputs, -1) >= 0)
    return OXR_OK;
  OXR_PUSH(self->arena, alone.steps, oxr_value_at(alone.program, *value)->producer);
  OXR_PUSH(self->arena, alone.feeds, feed);
  OXR_TRY(oxr_run_segment(own->job, self->arena, &alone, 0, &attempt));
  if (attempt.outcome) return OXR_OK;
  *codes = attempt.results[0];
  *scale = (oxr_scale){oxr_tensor_at(attempt.results[1], 0), oxr_tensor_at(attempt.results[2], 0)};
  return OXR_OK;
}

static oxr_status emulate_input(emulation *self, const oxr_paired_input *input) {
  const oxr_tensor *codes, *original = input->original;
  oxr_scale scale;
  int value;
  if (!oxr_is_float(original->dtype)) return OXR_OK;
  OXR_TRY(find_codes(self, input->value, &value, &codes, &scale));
  if (!codes || !oxr_is_integer(codes->dtype) || codes->count != original->count) return OXR_OK;
  double low, high, squares = oxr_compare(original, original, OXR_FOR_JUDGEMENT).reference_squares;
  range_of(codes->dtype, scale, &low, &high);
  if (squares > 0)
    self->clipping =
        fmax(self->clipping,
             sqrt(squares_beyond(original, low, high, original, fabs(scale.scale) / 2) / squares));
  bool usable = reference_reads(&self->evidence->reference, input->partner);
  OXR_EACH (feed, self->rounded) usable &= feed->value != input->partner;
  if (!usable) {
    if (value == input->value) OXR_PUSH(self->arena, self->given_codes, value);
    return OXR_OK;
  }
  oxr_tensor *real = oxr_dequantize(codes, scale);
  OXR_TRY(oxr_tensor_keep(self->arena, real));
  OXR_TRY(oxr_tensor_keep(self->arena, real = oxr_tensor_convert(real, original->dtype)));
  OXR_TRY(oxr_tensor_keep(self->arena, real = oxr_tensor_reshape(real, oxr_shape_of(original))));
  OXR_PUSH(self->arena, self->rounded, (oxr_feed){input->partner, real});
  OXR_PUSH(self->arena, self->emulated, value);
  return OXR_OK;
}

/* Whether the reference's value was itself dequantized, and so is not what was quantized. */
static bool is_dequantized(const oxr_program *program, int value) {
  return oxr_codes_behind(program, value) != value;
}

static oxr_status emulate_weight(emulation *self, const oxr_quantized_weight *weight) {
  const oxr_evidence *evidence = self->evidence;
  const oxr_program *program = evidence->own.segment->program;
  const oxr_step *last = oxr_producer(program, evidence->own.value);
  oxr_float_weight original = {evidence->reference.value, evidence->expected};
  oxr_weight_ruling ruling;
  if (!weight->scales) return OXR_OK;
  bool is_result = oxr_node_is(last->node, "DequantizeLinear") &&
                   oxr_operand(last, 0) == weight->value && weight->count == original.tensor->count;
  if (!is_result)
    OXR_TRY(oxr_find_float_weight(self->arena, weight, evidence->reference.segment, &self->rounded,
                                  &original));
  if (!original.tensor) return OXR_OK;
  OXR_TRY(oxr_judge_weight(self->arena, weight, &original, &ruling));
  if (is_dequantized(evidence->reference.segment->program, original.value) && !ruling.sparse)
    ruling.reason = OXR_NO_REASON;
  oxr_tensor *real = NULL;
  if (!is_result && evidence->reference.job &&
      original.tensor->size <= evidence->reference.job->options->memory / WEIGHT_SHARE)
    OXR_TRY(oxr_tensor_keep(self->arena, real = oxr_as_float_weight(weight, &original)));
  oxr_feed feed = {original.value, is_result ? evidence->got : real};
  oxr_storage_evict(weight->codes->storage, weight->codes->data, weight->codes->size);
  oxr_storage_evict(original.tensor->storage, original.tensor->data, original.tensor->size);
  if (ruling.reason && !self->wrong.reason) {
    self->wrong = ruling;
    self->wrong_name = oxr_value_at(program, weight->value)->name;
    self->wrong_feed = feed;
  } else if (!ruling.reason && feed.tensor) {
    OXR_PUSH(self->arena, self->rounded, feed);
    OXR_PUSH(self->arena, self->emulated, weight->value);
  }
  return OXR_OK;
}

/* Takes the range and the step of the quantizer that gives the result, if the region has it. */
static oxr_status emulate_result(emulation *self) {
  const oxr_segment *segment = self->evidence->own.segment;
  const oxr_program *program = segment->program;
  int codes = oxr_origin_of_codes(program, oxr_codes_behind(program, self->evidence->own.value));
  const oxr_step *step = oxr_producer(program, codes);
  oxr_scale scale = oxr_scale_of(program, codes);
  OXR_EACH (index, segment->steps)
    self->slack += oxr_bias_step(program, &program->steps.items[*index]);
  if (scale.scale == 0) return OXR_OK;
  self->slack += RESULT_STEPS * fabs(scale.scale);
  if (oxr_ids_find(&segment->steps, (int)(step - program->steps.items)) < 0) return OXR_OK;
  range_of(oxr_type_of_codes(program, step), scale, &self->low, &self->high);
  OXR_PUSH(self->arena, self->emulated, codes);
  return OXR_OK;
}

static oxr_status prepare(emulation *self) {
  oxr_quantized_weights weights;
  OXR_TRY(emulate_result(self));
  OXR_EACH (input, self->evidence->inputs) OXR_TRY(emulate_input(self, input));
  OXR_TRY(oxr_list_quantized_weights(self->arena, self->evidence->own.segment, &weights));
  OXR_EACH (weight, weights) OXR_TRY(emulate_weight(self, weight));
  return OXR_OK;
}

/* Runs the reference on the rounded tensors. Leaves NULL if it cannot. */
static oxr_status emulate(const emulation *self, const oxr_tensor **result) {
  const oxr_evidence *evidence = self->evidence;
  *result = evidence->expected;
  if (!self->rounded.count) return OXR_OK;
  OXR_TRY(oxr_compute_with(self->arena, &evidence->reference, &self->rounded,
                           evidence->reference.value, result));
  if (*result && !oxr_comparable(*result, evidence->got)) *result = NULL;
  return OXR_OK;
}

/* Returns the root of the sum of squares that neither the steps nor the rounding of floats explain.
 */
static double unexplained(const emulation *self, const oxr_tensor *emulated, const oxr_tensor *got,
                          const oxr_ruling *ruling) {
  double limit = fmax(OXR_ACCUMULATED_ROUNDING, oxr_rounding_limit(ruling->roundoff)),
         size = sqrt(ruling->sums.reference_squares + ruling->sums.difference_squares);
  return sqrt(squares_beyond(emulated, self->low, self->high, got, self->slack)) - limit * size;
}

/* Whether the float64 evaluator gives a result that `allowed` explains. The candidate's nodes are
 * then right, and the engine's integer kernel is lossy. */
static oxr_status ask_evaluator(const emulation *self, const oxr_tensor *emulated, double allowed,
                                const oxr_ruling *ruling, bool *explains) {
  oxr_computation exact = self->evidence->own;
  const oxr_tensor *result;
  *explains = false;
  if (!exact.job ||
      !has_operator(exact.segment, "MatMulInteger ConvInteger QLinearConv QLinearMatMul QGemm "
                                   "MatMulIntegerToFloat DynamicQuantizeMatMul"))
    return OXR_OK;
  oxr_job_context job = *exact.job;
  OXR_TRY(oxr_open_engine(self->arena, job.options, "ref", &job.engine, job.error));
  exact.job = &job;
  OXR_TRY(oxr_compute_with(self->arena, &exact, &(oxr_feeds){0}, exact.value, &result));
  if (!result || !oxr_comparable(emulated, result)) return OXR_OK;
  if (oxr_is_integer(result->dtype)) {
    oxr_tensor *real = oxr_dequantize(result, oxr_scale_of(exact.segment->program, exact.value));
    OXR_TRY(oxr_tensor_keep(self->arena, real));
    result = real;
  }
  *explains = unexplained(self, emulated, result, ruling) <= allowed;
  return OXR_OK;
}

/* Measures what the quantizers that were not emulated add on both sides, until that is `enough`. */
static oxr_status measure_rest(const emulation *self, double enough, oxr_noise *total) {
  const oxr_evidence *evidence = self->evidence;
  const oxr_noise_request requests[] = {{evidence->own, evidence->got, self->emulated,
                                         has_operator(evidence->reference.segment, "Relu Clip"),
                                         self->given_codes},
                                        {evidence->reference,
                                         evidence->expected,
                                         {0},
                                         has_operator(evidence->own.segment, "Relu Clip")}};
  *total = (oxr_noise){0};
  for (uint64_t trial = 0; trial < OXR_NOISE_TRIALS; trial++) {
    double size = 0;
    for (size_t side = 0; side < OXR_COUNT(requests); side++) {
      oxr_noise noise;
      OXR_TRY(oxr_measure_noise(&requests[side], trial, &noise));
      total->outcome = OXR_MAX(total->outcome, noise.outcome);
      total->has_quantizers |= noise.has_quantizers;
      size += NOISE_MARGIN * noise.size;
    }
    total->size = fmax(total->size, size);
    if (total->outcome || !total->has_quantizers || total->size >= enough) break;
  }
  return OXR_OK;
}

static void blame_weight(const emulation *self, oxr_ruling *ruling) {
  oxr_rule(ruling, OXR_WRONG, self->wrong.reason);
  ruling->weight = self->wrong_name;
  ruling->gain = self->wrong.amount;
}

/* A weight that is off may be so by design, as when a scale has moved into it. It is wrong if the
 * reference gives the candidate's result with that weight, and not without it. Where the inputs
 * cannot tell, as when they are all zero, it is wrong if there is no scale that could have moved.
 */
static oxr_status test_wrong_weight(emulation *self, double excess, const oxr_ruling *ruling,
                                    bool *is_wrong) {
  const oxr_tensor *emulated;
  *is_wrong = self->wrong.sparse ||
              (self->wrong.reason && self->evidence->reference.segment->steps.count <= 1 &&
               self->wrong.reason != OXR_WHY_WEIGHT_OFF_STEP && excess > 0);
  bool may_scale = has_operator(self->evidence->own.segment, SCALING) ||
                   has_operator(self->evidence->reference.segment, SCALING);
  if (*is_wrong || !self->wrong_feed.tensor || (excess <= 0 && may_scale)) return OXR_OK;
  OXR_PUSH(self->arena, self->rounded, self->wrong_feed);
  OXR_TRY(emulate(self, &emulated));
  self->rounded.count--;
  *is_wrong = emulated && unexplained(self, emulated, self->evidence->got, ruling) <= 0;
  if (*is_wrong || !emulated || excess <= 0) return OXR_OK;
  return ask_evaluator(self, emulated, 0, ruling, is_wrong);
}

/* Rules on a difference that the quantizers explain, and says which of their effects that is. */
static void explain(const emulation *self, const oxr_tensor *emulated, oxr_ruling *ruling) {
  double clipped = squares_beyond(emulated, self->low, self->high, emulated, self->slack / 2);
  bool saturates =
      2 * clipped > ruling->sums.difference_squares || 2 * self->clipping > ruling->error;
  bool is_coarse = ruling->error > COARSE && isfinite(self->low) && !self->rounded.count;
  oxr_rule(ruling, OXR_EXPECTED_LOSS,
           saturates   ? OXR_WHY_SATURATION
           : is_coarse ? OXR_WHY_QUANTIZATION_RANGE
                       : OXR_WHY_QUANTIZATION);
}

/* Rules on a difference of which the scales do not tell how much they explain. */
static void leave_open(const emulation *self, bool saturates, oxr_ruling *ruling) {
  oxr_rule(ruling, ruling->error > MOST_OF_IT ? OXR_HEAVY_LOSS : OXR_EXPECTED_LOSS,
           ruling->error <= OXR_HARMLESS ? OXR_WHY_QUANTIZATION : OXR_WHY_QUANTIZATION_EXCESS);
  if (!saturates && has_wrong_scale(self->evidence, ruling))
    oxr_rule(ruling, OXR_WRONG, OXR_WHY_WRONG_SCALE);
}

static oxr_status judge_floats(emulation *self, oxr_ruling *ruling) {
  const oxr_evidence *evidence = self->evidence;
  const oxr_tensor *emulated;
  oxr_noise rest = {0};
  bool is_wrong, explained;
  OXR_TRY(prepare(self));
  OXR_TRY(emulate(self, &emulated));
  double excess = emulated ? unexplained(self, emulated, evidence->got, ruling) : INFINITY;
  OXR_TRY(test_wrong_weight(self, excess, ruling, &is_wrong));
  if (is_wrong) {
    blame_weight(self, ruling);
    return OXR_OK;
  }
  if (emulated && excess > 0) OXR_TRY(measure_rest(self, excess, &rest));
  if (!emulated || rest.outcome) {
    leave_open(self, rest.outcome == OXR_NOISE_SATURATED || self->clipping > 0, ruling);
    return OXR_OK;
  }
  explained = excess <= rest.size;
  if (!explained) {
    oxr_ruling residue = *ruling;
    residue.sums.difference_squares = excess * excess;
    residue.sums.largest_difference = 0;
    OXR_TRY(oxr_test_sensitivity(evidence, &residue, &explained));
  }
  if (explained) {
    explain(self, emulated, ruling);
    return OXR_OK;
  }
  OXR_TRY(ask_evaluator(self, emulated, rest.size, ruling, &explained));
  if (explained)
    oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_INTEGER_KERNEL);
  else if (self->wrong.reason)
    blame_weight(self, ruling);
  else if (evidence->relation == OXR_EDITED)
    oxr_rule(ruling, OXR_WRONG, OXR_WHY_VALUE_DIFFERS);
  else
    oxr_rule(ruling, OXR_WRONG,
             has_wrong_scale(evidence, ruling) ? OXR_WHY_WRONG_SCALE : OXR_WHY_BEYOND_QUANTIZATION);
  return OXR_OK;
}

/* A right result says nothing of the weights if they were multiplied by zeros. */
static oxr_status judge_weights_alone(emulation *self, oxr_ruling *ruling) {
  oxr_quantized_weights weights;
  bool is_wrong;
  OXR_TRY(oxr_list_quantized_weights(self->arena, self->evidence->own.segment, &weights));
  OXR_EACH (weight, weights) OXR_TRY(emulate_weight(self, weight));
  OXR_TRY(test_wrong_weight(self, 0, ruling, &is_wrong));
  if (is_wrong) blame_weight(self, ruling);
  return OXR_OK;
}

oxr_status oxr_judge_quantization(const oxr_evidence *evidence, oxr_arena *arena,
                                  oxr_ruling *ruling) {
  emulation self = {evidence, arena, .low = -INFINITY, .high = INFINITY};
  bool has_floats = oxr_is_float(evidence->expected->dtype) && oxr_is_real(evidence->got->dtype);
  if (ruling->error <= OXR_FLOAT32_LIMIT) {
    oxr_rule(ruling, OXR_ACCURATE, OXR_NO_REASON);
    return has_floats ? judge_weights_alone(&self, ruling) : OXR_OK;
  }
  if (has_floats) return judge_floats(&self, ruling);
  if (ruling->sums.largest_difference <= 1)
    oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_QUANTIZATION_STEP);
  return OXR_OK;
}
