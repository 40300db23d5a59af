#include "tolerance/weight_steps.h"

#include <math.h>

/* Rounding to the nearest code is off by half a step, and scales are themselves rounded. */
static const double NEAREST = 0.505;
/* Methods that correct their own error, such as GPTQ, move single elements by several steps. The
 * root mean square stays below one step, and below two in any one group. */
static const double TYPICAL_STEPS = 1, STEPS_IN_A_GROUP = 2;
/* Such methods add no offset, and truncation adds half a step. */
static const double OFFSET_STEPS = 0.7;
/* An offset or a factor is no chance if it is this many standard errors. */
static const double SIGNIFICANT = 8;
/* If no more than this share is beyond half a step, the weight was rounded to nearest. */
static const double FEW = 0.002;
enum { SAMPLES = 256, SMALLEST_GROUP = 16 };

/* Returns where the reference keeps the quantized weight's element. */
static size_t place_of(const oxr_float_weight *self, size_t index) {
  if (!self->transposed) return index;
  size_t rows = (size_t)self->tensor->dims[self->tensor->rank - 2],
         columns = (size_t)self->tensor->dims[self->tensor->rank - 1],
         within = index % (rows * columns);
  return index - within + within % rows * columns + within / rows;
}

static double factor_at(const oxr_float_weight *self, size_t place) {
  return self->factors ? self->factors[place / self->run % self->channels] : 1;
}

static double wanted_at(const oxr_float_weight *self, size_t index) {
  size_t place = place_of(self, index);
  return oxr_tensor_at(self->tensor, place) * factor_at(self, place);
}

typedef struct search {
  oxr_arena *arena;
  const oxr_quantized_weight *weight;
  const oxr_segment *reference;
  oxr_float_weight *best;
  double misfit;
} search;

static void consider(search *self, oxr_float_weight candidate) {
  size_t count = self->weight->count, samples = OXR_MIN(count, SAMPLES);
  for (int turn = 0; turn < (candidate.tensor->rank > 1 ? 2 : 1); turn++) {
    double misfit = 0;
    candidate.transposed = turn;
    for (size_t i = 0; i < samples; i++) {
      size_t at = count > SAMPLES ? oxr_mix(count, i) % count : i;
      double miss = oxr_weight_at(self->weight, at).value - wanted_at(&candidate, at);
      if (isfinite(miss)) misfit += fabs(miss);
    }
    if (self->best->tensor && misfit >= self->misfit) continue;
    *self->best = candidate;
    self->misfit = misfit;
  }
}

static const oxr_tensor *fixed_floats(const oxr_segment *segment, int value) {
  const oxr_tensor *tensor = value >= 0 && oxr_value_at(segment->program, value)->is_fixed
                                 ? oxr_segment_input(segment, value)
                                 : NULL;
  return tensor && oxr_is_float(tensor->dtype) ? tensor : NULL;
}

/* Returns what the step multiplies a channel of `input` by; NaN if it does something else. */
static double factor_of(const oxr_segment *segment, const oxr_step *step, int input, size_t channel,
                        size_t channels) {
  if (oxr_node_is(step->node, "Add Sub Identity")) return 1;
  const oxr_tensor *factors =
      fixed_floats(segment, oxr_operand(step, oxr_operand(step, 0) == input));
  if (!factors || (factors->count != 1 && factors->count != channels)) return NAN;
  double factor = oxr_tensor_at(factors, channel % factors->count);
  if (oxr_node_is(step->node, "Mul")) return factor;
  if (oxr_node_is(step->node, "Div")) return 1 / factor;
  const oxr_tensor *variances = fixed_floats(segment, oxr_operand(step, 4));
  if (!oxr_node_is(step->node, "BatchNormalization") || !variances || variances->count != channels)
    return NAN;
  const oxr_attribute *epsilon = oxr_find_attribute(&step->node->attributes, "epsilon");
  return factor / sqrt(oxr_tensor_at(variances, channel) + (epsilon ? epsilon->f : 1e-5));
}

/* Considers the weight of a product with the scaling nodes after it folded in, one after another.
 */
static oxr_status consider_folded(search *self, const oxr_step *product, oxr_float_weight folded) {
  const oxr_segment *segment = self->reference;
  const oxr_tensor *tensor = folded.tensor;
  const oxr_node *node = product->node;
  if (!oxr_node_is(node, "Conv ConvTranspose Gemm MatMul") || tensor->rank < 2) return OXR_OK;
  size_t axis = oxr_node_is(node, "Conv") || oxr_int_attribute(node, "transB", 0) ? 0
                : oxr_node_is(node, "MatMul")                                     ? tensor->rank - 1
                                                                                  : 1;
  folded.channels = (size_t)tensor->dims[axis];
  folded.run = 1;
  for (size_t i = axis + 1; i < tensor->rank; i++) folded.run *= (size_t)tensor->dims[i];
  const oxr_step *last = product;
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &segment->program->steps.items[*index];
    if (!last->outputs.count || oxr_ids_find(&step->inputs, last->outputs.items[0]) < 0) continue;
    double *factors;
    OXR_NEW(self->arena, factors, folded.channels);
    for (size_t i = 0; i < folded.channels; i++) {
      factors[i] = factor_of(segment, step, last->outputs.items[0], i, folded.channels) *
                   (folded.factors ? folded.factors[i] : 1);
      if (!isfinite(factors[i])) return OXR_OK;
    }
    folded.factors = factors;
    consider(self, folded);
    last = step;
  }
  return OXR_OK;
}

oxr_status oxr_find_float_weight(oxr_arena *arena, const oxr_quantized_weight *weight,
                                 const oxr_segment *reference, const oxr_feeds *taken,
                                 oxr_float_weight *found) {
  search self = {arena, weight, reference, found};
  *found = (oxr_float_weight){0};
  OXR_EACH (index, reference->steps) {
    const oxr_step *step = &reference->program->steps.items[*index];
    OXR_EACH (input, step->inputs) {
      oxr_float_weight plain = {*input, fixed_floats(reference, *input)};
      bool fits = plain.tensor && plain.tensor->count == weight->count;
      OXR_EACH (feed, *taken) fits &= feed->value != *input;
      if (!fits) continue;
      consider(&self, plain);
      if (*input == oxr_operand(step, 1)) OXR_TRY(consider_folded(&self, step, plain));
    }
  }
  return OXR_OK;
}

/* Sums over elements, in steps: w is the reference's element, and d the quantized one minus w. */
typedef struct sums {
  double n, d, dd, dw, ww, largest;
} sums;

static void add(sums *self, double d, double w) {
  *self = (sums){self->n + 1,      self->d + d,      self->dd + d * d,
                 self->dw + d * w, self->ww + w * w, fmax(self->largest, fabs(w))};
}

/* Looks for an offset, a factor, or noise of more than `steps`. Returns false if there is none. */
static bool find_error(const sums *self, double steps, oxr_weight_ruling *ruling) {
  double offset = self->d / self->n, gain = self->ww > 0 ? self->dw / self->ww : 0,
         by_offset = offset * self->d, by_gain = gain * self->dw,
         typical = sqrt(self->dd / self->n);
  double explained = fmax(by_offset, by_gain), rest = self->dd - explained;
  bool is_systematic = explained * self->n >= SIGNIFICANT * SIGNIFICANT * rest;
  if (is_systematic && by_offset > by_gain && fabs(offset) > OFFSET_STEPS)
    *ruling = (oxr_weight_ruling){OXR_WHY_WRONG_ZERO_POINT, .amount = offset};
  /* A weight that has nothing to do with the reference's has the gain -1. */
  else if (is_systematic && by_gain >= by_offset && fabs(gain) * self->largest > NEAREST &&
           (1 + gain) * (1 + gain) * self->ww > fmax(rest, self->n))
    *ruling = (oxr_weight_ruling){OXR_WHY_WRONG_SCALE, .amount = 1 + gain};
  else if (typical > steps)
    *ruling = (oxr_weight_ruling){OXR_WHY_WEIGHT_OFF_STEP, .amount = typical};
  return ruling->reason;
}

/* Returns by how many steps the element is off, less what the rounding of floats explains. */
static double steps_off(oxr_weight_element element, double wanted, double roundoff) {
  double miss = element.value - wanted, excess = fabs(miss) - roundoff * fabs(wanted);
  if (!isfinite(wanted) || excess <= 0 || oxr_both_masked(wanted, -INFINITY)) return 0;
  /* A group with the scale 0 is wrong by as much as a code can be. */
  return copysign(fmin(excess / element.step, UINT32_MAX), miss);
}

oxr_status oxr_judge_weight(oxr_arena *arena, const oxr_quantized_weight *weight,
                            const oxr_float_weight *original, oxr_weight_ruling *ruling) {
  double roundoff = fmax(OXR_FLOAT32_LIMIT, 2 * fmax(oxr_roundoff(weight->scales->dtype),
                                                     oxr_roundoff(original->tensor->dtype)));
  double lowest = INFINITY, highest = -INFINITY, worst = 0;
  size_t beyond = 0, clipped = 0, strays = 0;
  *ruling = (oxr_weight_ruling){0};
  for (size_t i = 0; i < weight->count; i++) {
    oxr_weight_element element = oxr_weight_at(weight, i);
    lowest = OXR_MIN(lowest, element.code);
    highest = OXR_MAX(highest, element.code);
    beyond += fabs(steps_off(element, wanted_at(original, i), roundoff)) > NEAREST;
  }
  if (!beyond) return OXR_OK;
  /* A quantizer may clip outliers, but not most of a weight that has a range of its own. */
  bool may_clip = weight->shares_scale || weight->codes->dtype == OXR_INT32
                      ? lowest < highest || highest != 0
                      : lowest < highest;
  sums all = {0}, *groups;
  OXR_NEW(arena, groups, weight->scales->count);
  for (size_t i = 0; i < weight->count; i++) {
    oxr_weight_element element = oxr_weight_at(weight, i);
    double wanted = wanted_at(original, i), off = steps_off(element, wanted, roundoff);
    bool at_end = element.code == highest || element.code == lowest;
    if (may_clip && at_end && fabs(off) > NEAREST && off * wanted < 0 &&
        element.value * wanted >= 0) {
      clipped++;
      continue;
    }
    double size = element.step > 0 && isfinite(wanted) ? wanted / element.step : 0;
    add(&all, off, size);
    add(&groups[element.group], off, size);
    strays += fabs(off) > 2 * NEAREST;
    worst = fmax(worst, fabs(off));
  }
  if (beyond == clipped && (2 * clipped <= weight->count || weight->shares_scale)) return OXR_OK;
  if (beyond == clipped) {
    *ruling = (oxr_weight_ruling){OXR_WHY_WEIGHT_OFF_STEP, .amount = NAN};
    return OXR_OK;
  }
  if (strays && weight->count >= SMALLEST_GROUP &&
      (double)(beyond - clipped) <= fmax(1, FEW * (double)weight->count)) {
    *ruling = (oxr_weight_ruling){OXR_WHY_WEIGHT_OFF_STEP, true, worst};
    return OXR_OK;
  }
  if (find_error(&all, TYPICAL_STEPS, ruling)) return OXR_OK;
  for (const sums *group = groups; group < groups + weight->scales->count; group++)
    if (group->n >= SMALLEST_GROUP && group->dd > TYPICAL_STEPS * TYPICAL_STEPS * group->n &&
        find_error(group, STEPS_IN_A_GROUP, ruling))
      break;
  return OXR_OK;
}

oxr_tensor *oxr_as_float_weight(const oxr_quantized_weight *weight,
                                const oxr_float_weight *original) {
  oxr_tensor *result = oxr_tensor_new(original->tensor->dtype, oxr_shape_of(original->tensor));
  for (size_t i = 0; result && i < weight->count; i++) {
    size_t place = place_of(original, i);
    double factor = factor_at(original, place),
           value = factor == 0 ? 0 : oxr_weight_at(weight, i).value / factor;
    if (result->dtype == OXR_FLOAT32)
      memcpy(result->data + place * sizeof(float), &(float){(float)value}, sizeof(float));
    else
      oxr_encode(result->dtype, result->data, place, 1, &value);
  }
  return result;
}
