#include "tolerance/quantization_noise.h"

#include "tensor/describe.h"

#include <math.h>

/* Each quantizer costs a run. */
enum { MOST_QUANTIZERS = 48 };

typedef struct trial {
  const oxr_noise_request *request;
  oxr_arena *arena;
  uint64_t number;
  oxr_feeds changes;
  oxr_noise *noise;
} trial;

oxr_status oxr_compute_with(oxr_arena *arena, const oxr_computation *computation,
                            const oxr_feeds *changes, int value, const oxr_tensor **result) {
  const oxr_segment *whole = computation->segment;
  oxr_segment segment = {whole->program};
  *result = oxr_segment_input(whole, value);
  OXR_EACH (change, *changes) {
    if (change->value == value) {
      *result = change->tensor;
      return OXR_OK;
    }
    OXR_PUSH(arena, segment.feeds, *change);
  }
  if (*result || !computation->job) return OXR_OK;
  OXR_EACH (feed, whole->feeds) {
    bool changed = false;
    OXR_EACH (change, *changes) changed |= change->value == feed->value;
    if (!changed) OXR_PUSH(arena, segment.feeds, *feed);
  }
  OXR_PUSH(arena, segment.wanted, value);
  OXR_TRY(oxr_choose_steps(arena, &segment));
  OXR_EACH (step, segment.steps)
    if (oxr_ids_find(&whole->steps, *step) < 0) return OXR_OK;
  oxr_attempt attempt = {0};
  oxr_status status = oxr_run_segment(computation->job, arena, &segment, 0, &attempt);
  if (attempt.lack) return OXR_OK;
  if (!status && !attempt.outcome) *result = attempt.results[0];
  return status;
}

static oxr_status fetch(trial *self, int value, const oxr_tensor **tensor) {
  *tensor = NULL;
  if (value >= 0 && self->changes.count < MOST_QUANTIZERS)
    OXR_TRY(
        oxr_compute_with(self->arena, &self->request->computation, &self->changes, value, tensor));
  if (!*tensor || !oxr_is_real((*tensor)->dtype)) {
    self->noise->outcome = OXR_NOISE_UNKNOWN;
    *tensor = NULL;
  }
  return OXR_OK;
}

static oxr_status change(trial *self, int value, const oxr_tensor *tensor) {
  OXR_EACH (known, self->changes)
    if (known->value == value) return OXR_OK;
  OXR_PUSH(self->arena, self->changes, (oxr_feed){value, tensor});
  return OXR_OK;
}

static bool goes_up(const trial *self, int value, size_t index) {
  return self->number < 2 ? self->number
                          : oxr_mix(oxr_mix(self->number, (uint64_t)value), index) & 1;
}

/* Sets or clears the last bit of each code, which moves half of them by a step. */
static oxr_status shake_codes(trial *self, int value, const oxr_tensor *codes, int bits) {
  oxr_tensor *shaken = oxr_tensor_new(codes->dtype, oxr_shape_of(codes));
  OXR_TRY(oxr_tensor_keep(self->arena, shaken));
  size_t count = codes->count * (size_t)oxr_dtype_of(codes->dtype)->bits / (size_t)bits;
  for (size_t i = 0; i < count; i++)
    oxr_store_bits(shaken->data, bits, i,
                   (oxr_load_bits(codes->data, bits, i) & ~(uint64_t)1) | goes_up(self, value, i));
  return change(self, value, shaken);
}

static oxr_status shake_activation(trial *self, int value, bool can_saturate) {
  const oxr_tensor *codes;
  if (oxr_ids_find(&self->request->exempt, value) >= 0) return OXR_OK;
  OXR_TRY(fetch(self, value, &codes));
  if (!codes) return OXR_OK;
  oxr_summary range = oxr_summarize(codes);
  bool is_relu = self->request->may_clip_at_zero &&
                 range.min == oxr_scale_of(self->request->computation.segment->program, value).zero;
  if (can_saturate && (range.max >= oxr_largest(codes->dtype) ||
                       (range.min <= oxr_lowest(codes->dtype) && !is_relu)))
    self->noise->outcome = OXR_NOISE_SATURATED;
  return shake_codes(self, value, codes, oxr_dtype_of(codes->dtype)->bits);
}

/* Moves each element by half of the step that 8 bits give the tensor's range. */
static oxr_status shake_floats(trial *self, int value) {
  const oxr_tensor *floats;
  OXR_TRY(fetch(self, value, &floats));
  if (!floats) return OXR_OK;
  oxr_summary range = oxr_summarize(floats);
  double half_step = fmax(range.max, -range.min) / UINT8_MAX;
  oxr_tensor *shaken = oxr_tensor_new(floats->dtype, oxr_shape_of(floats));
  OXR_TRY(oxr_tensor_keep(self->arena, shaken));
  for (size_t i = 0; i < floats->count; i++)
    oxr_encode(
        floats->dtype, shaken->data, i, 1,
        &(double){oxr_tensor_at(floats, i) + (goes_up(self, value, i) ? half_step : -half_step)});
  return change(self, value, shaken);
}

/* Whether each reader of a QuantizeLinear's codes only undoes it, with the same scale. */
static bool is_round_trip(const oxr_segment *segment, const oxr_step *step) {
  const oxr_program *program = segment->program;
  bool undone = step && oxr_node_is(step->node, "QuantizeLinear") && step->outputs.items[0] >= 0 &&
                oxr_ids_find(&segment->steps, (int)(step - program->steps.items)) >= 0;
  if (!undone) return false;
  OXR_EACH (index, oxr_value_at(program, step->outputs.items[0])->consumers) {
    const oxr_step *reader = &program->steps.items[*index];
    if (oxr_ids_find(&segment->steps, *index) < 0) continue;
    undone &= oxr_node_is(reader->node, "DequantizeLinear");
    for (size_t i = 1; i <= 2; i++) {
      const oxr_tensor *one = oxr_constant_operand(program, step, i),
                       *other = oxr_constant_operand(program, reader, i);
      undone &= oxr_operand(step, i) == oxr_operand(reader, i) ||
                (one && other && oxr_tensor_identical(one, other));
    }
  }
  return undone;
}

static oxr_status visit(trial *self, const oxr_step *step) {
  const oxr_segment *segment = self->request->computation.segment;
  if (!oxr_is_quantized_node(step->node)) return OXR_OK;
  if (!oxr_has_known_quantizers(step->node) || !step->outputs.count || step->outputs.items[0] < 0) {
    self->noise->outcome = OXR_NOISE_UNKNOWN;
    return OXR_OK;
  }
  int input = oxr_operand(step, 0), result = step->outputs.items[0];
  const oxr_step *before = oxr_producer(segment->program, input);
  if (oxr_quantizes_inside(step->node)) return shake_floats(self, input);
  if (oxr_rounds_result(step) && !is_round_trip(segment, step))
    return shake_activation(self, result, !oxr_node_is(step->node, "DynamicQuantizeLinear"));
  if (!is_round_trip(segment, before) || oxr_ids_find(&self->request->exempt, input) >= 0)
    return OXR_OK;
  const oxr_tensor *unrounded;
  OXR_TRY(fetch(self, oxr_operand(before, 0), &unrounded));
  return unrounded ? change(self, result, unrounded) : OXR_OK;
}

static oxr_status shake_inputs(trial *self) {
  const oxr_segment *segment = self->request->computation.segment;
  oxr_quantized_weights weights;
  OXR_TRY(oxr_list_quantized_weights(self->arena, segment, &weights));
  OXR_EACH (weight, weights)
    if (oxr_ids_find(&self->request->exempt, weight->value) < 0)
      OXR_TRY(shake_codes(self, weight->value, weight->codes,
                          weight->packed_bits ? weight->packed_bits
                                              : oxr_dtype_of(weight->codes->dtype)->bits));
  OXR_EACH (value, self->request->given_codes) OXR_TRY(shake_activation(self, *value, true));
  return OXR_OK;
}

static oxr_status run_trial(trial *self) {
  const oxr_computation *computation = &self->request->computation;
  const oxr_program *program = computation->segment->program;
  const oxr_tensor *before = self->request->result, *after;
  oxr_noise *noise = self->noise;
  OXR_TRY(shake_inputs(self));
  OXR_EACH (index, computation->segment->steps)
    if (!noise->outcome) OXR_TRY(visit(self, &program->steps.items[*index]));
  noise->has_quantizers = self->changes.count || noise->outcome;
  if (!self->changes.count || noise->outcome) return OXR_OK;
  OXR_TRY(fetch(self, computation->value, &after));
  if (after && oxr_is_integer(after->dtype)) {
    oxr_tensor *real = oxr_dequantize(after, oxr_scale_of(program, computation->value));
    OXR_TRY(oxr_tensor_keep(self->arena, real));
    after = real;
  }
  if (after && oxr_comparable(before, after))
    noise->size = sqrt(oxr_compare(before, after, OXR_FOR_JUDGEMENT).difference_squares);
  else
    noise->outcome = OXR_NOISE_UNKNOWN;
  return OXR_OK;
}

oxr_status oxr_measure_noise(const oxr_noise_request *request, uint64_t number, oxr_noise *noise) {
  oxr_arena arena = {0};
  *noise = (oxr_noise){0};
  oxr_status status = run_trial(&(trial){request, &arena, number, .noise = noise});
  oxr_arena_free(&arena);
  return status;
}
