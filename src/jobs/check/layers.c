#include "jobs/check/layers.h"

#include "base/sort.h"
#include "tolerance/quantizers.h"

typedef struct cutter {
  oxr_arena *arena;
  const oxr_program *program;
  oxr_segment layer;
  size_t number;            /* of that layer, from 1 */
  size_t *step_in, *fed_to; /* the latest layer that has each step, or is fed each value */
} cutter;

static const oxr_step *step_at(const cutter *self, int index) {
  return &self->program->steps.items[index];
}

static int first_result(const oxr_step *step) {
  return step->outputs.count ? step->outputs.items[0] : -1;
}

static bool is_made_by(const oxr_program *program, int value, const char *op_type) {
  const oxr_step *step = oxr_producer(program, value);
  return step && !oxr_value_at(program, value)->is_fixed && oxr_node_is(step->node, op_type);
}

const oxr_step *oxr_quantizer_behind(const oxr_program *program, int value) {
  if (is_made_by(program, value, "DequantizeLinear"))
    value = oxr_operand(oxr_producer(program, value), 0);
  return is_made_by(program, value, "QuantizeLinear") ? oxr_producer(program, value) : NULL;
}

static bool starts_layer(const oxr_step *step) {
  return oxr_rounds_result(step) || oxr_quantizes_inside(step->node);
}

/* Work on weights alone belongs to each layer that reads it, and to none otherwise. */
static bool only_prepares_weights(const oxr_program *program, const oxr_step *step) {
  OXR_EACH (output, step->outputs)
    if (*output >= 0 &&
        (!oxr_value_at(program, *output)->is_fixed || oxr_value_at(program, *output)->is_output))
      return false;
  return true;
}

/* Groups the steps by the largest number of quantizers on a path to them. */
static oxr_status group_by_depth(const cutter *self, oxr_layers *groups) {
  const oxr_program *program = self->program;
  size_t *depths;
  OXR_NEW(self->arena, depths, program->steps.count);
  for (int i = 0; i < (int)program->steps.count; i++) {
    const oxr_step *step = step_at(self, i);
    if (!step->is_live || only_prepares_weights(program, step)) continue;
    OXR_EACH (input, step->inputs)
      if (oxr_producer(program, *input))
        depths[i] = OXR_MAX(depths[i], depths[oxr_value_at(program, *input)->producer]);
    depths[i] += starts_layer(step);
    while (groups->count <= depths[i]) OXR_PUSH(self->arena, *groups, (oxr_segment){program});
    OXR_PUSH(self->arena, groups->items[depths[i]].steps, i);
  }
  return OXR_OK;
}

static oxr_status add_step(cutter *self, int index) {
  if (self->step_in[index] == self->number) return OXR_OK;
  self->step_in[index] = self->number;
  OXR_PUSH(self->arena, self->layer.steps, index);
  return OXR_OK;
}

static oxr_status add_quantizer_before(cutter *self, int value) {
  const oxr_step *quantizer = oxr_quantizer_behind(self->program, value);
  if (!quantizer) return OXR_OK;
  OXR_TRY(add_step(self, oxr_value_at(self->program, value)->producer));
  return add_step(self, (int)(quantizer - self->program->steps.items));
}

/* Adds a QuantizeLinear that alone reads the value, if its codes are only dequantized again. */
static oxr_status add_quantizer_after(cutter *self, int value) {
  const oxr_value *own = oxr_value_at(self->program, value);
  if (own->consumers.count != 1 || own->is_output) return OXR_OK;
  const oxr_step *quantizer = step_at(self, own->consumers.items[0]);
  if (!is_made_by(self->program, first_result(quantizer), "QuantizeLinear") ||
      oxr_operand(quantizer, 0) != value)
    return OXR_OK;
  const oxr_value *codes = oxr_value_at(self->program, first_result(quantizer));
  bool is_undone = codes->is_live && !codes->is_output;
  size_t readers = 0;
  OXR_EACH (consumer, codes->consumers) {
    int result = first_result(step_at(self, *consumer));
    if (!is_made_by(self->program, result, "DequantizeLinear")) return OXR_OK;
    const oxr_value *real = oxr_value_at(self->program, result);
    readers += real->consumers.count + real->is_output;
  }
  if (!is_undone) return OXR_OK;
  OXR_TRY(add_step(self, own->consumers.items[0]));
  OXR_EACH (consumer, codes->consumers) OXR_TRY(add_step(self, *consumer));
  /* That several nodes read the codes decides which fusions apply, so they leave the layer too. */
  if (readers > 1) OXR_PUSH(self->arena, self->layer.wanted, first_result(quantizer));
  return OXR_OK;
}

static oxr_status add_context(cutter *self, const oxr_ids *own) {
  OXR_EACH (index, *own) {
    const oxr_step *step = step_at(self, *index);
    if (!starts_layer(step))
      OXR_EACH (input, step->inputs) OXR_TRY(add_quantizer_before(self, *input));
    OXR_EACH (output, step->outputs)
      if (*output >= 0) OXR_TRY(add_quantizer_after(self, *output));
  }
  for (size_t i = 0; i < self->layer.steps.count; i++)
    OXR_EACH (input, step_at(self, self->layer.steps.items[i])->inputs)
      if (oxr_producer(self->program, *input) && oxr_value_at(self->program, *input)->is_fixed)
        OXR_TRY(add_step(self, oxr_value_at(self->program, *input)->producer));
  return OXR_OK;
}

static oxr_status add_borders(cutter *self, const oxr_step *step) {
  OXR_EACH (input, step->inputs) {
    const oxr_value *value = *input < 0 ? NULL : oxr_value_at(self->program, *input);
    if (!value || self->fed_to[*input] == self->number ||
        (value->producer >= 0 && self->step_in[value->producer] == self->number))
      continue;
    self->fed_to[*input] = self->number;
    OXR_PUSH(self->arena, self->layer.feeds, (oxr_feed){*input});
  }
  if (only_prepares_weights(self->program, step)) return OXR_OK;
  OXR_EACH (output, step->outputs) {
    if (*output < 0) continue;
    const oxr_value *value = oxr_value_at(self->program, *output);
    bool leaves = value->is_output;
    OXR_EACH (consumer, value->consumers) leaves |= self->step_in[*consumer] != self->number;
    if (leaves) OXR_PUSH(self->arena, self->layer.wanted, *output);
  }
  return OXR_OK;
}

oxr_status oxr_cut_into_layers(oxr_arena *arena, const oxr_program *program, oxr_layers *layers) {
  cutter self = {arena, program};
  oxr_layers groups = {0};
  *layers = (oxr_layers){0};
  OXR_NEW(arena, self.step_in, program->steps.count);
  OXR_NEW(arena, self.fed_to, program->values.count);
  OXR_TRY(group_by_depth(&self, &groups));
  OXR_EACH (group, groups) {
    self.layer = (oxr_segment){program};
    self.number++;
    OXR_EACH (index, group->steps) OXR_TRY(add_step(&self, *index));
    OXR_TRY(add_context(&self, &group->steps));
    if (!self.layer.steps.count) continue;
    oxr_sort_ints(self.layer.steps.items, self.layer.steps.count);
    OXR_EACH (index, self.layer.steps) OXR_TRY(add_borders(&self, step_at(&self, *index)));
    OXR_PUSH(arena, *layers, self.layer);
  }
  return OXR_OK;
}
