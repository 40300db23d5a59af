/* A node has the narrow type unless it is kept. What enters or leaves a body has it wherever that
 * changes no result: if it has been rounded already, or if all its readers would round it. */
#include "jobs/precision/typing.h"

enum { FIRST_BFLOAT16_BODIES = 16 };

/* The values that must have one type: those of a carried state, a scanned input or a result. */
typedef struct passage {
  int input, output; /* of the body and of its holder; either may be -1 */
} passage;
typedef OXR_VECTOR(passage) passages;

static bool is_float32(const oxr_narrowing *plan, int value) {
  return value >= 0 && plan->ranges[value].dtype == OXR_FLOAT32;
}

bool oxr_is_narrow_step(const oxr_narrowing *plan, int step) {
  return step >= 0 && plan->roles[step] == OXR_MAY_NARROW && !plan->kept[step];
}

bool oxr_narrows_operand(const oxr_narrowing *plan, const oxr_step *step, size_t position) {
  /* The scales and roi of a Resize are float32, whatever the type of its data. */
  return is_float32(plan, oxr_operand(step, position)) &&
         !(position && oxr_node_is(step->node, "Resize Upsample"));
}

bool oxr_is_fixed_weight(const oxr_narrowing *plan, int value) {
  return oxr_value_at(plan->program, value)->constant && !oxr_is_overridable(plan->program, value);
}

static bool is_made_narrow(const oxr_typing *self, int value) {
  return value >= 0 && self->made_narrow[value];
}

static int input_of(const oxr_nested_graph *graph, size_t position) {
  return graph->values[graph->program->inputs.items[position]];
}

static int output_of(const oxr_nested_graph *graph, size_t position) {
  return graph->values[graph->program->outputs.items[position]];
}

/* Returns the passage of one of a body's outputs. A Loop's condition has none. */
static passage passage_of_result(const oxr_nest *nest, int graph, size_t position) {
  const oxr_nested_graph *body = &nest->graphs.items[graph];
  const oxr_step *holder = &nest->whole.steps.items[body->holder];
  if (position < body->form.first_result) return (passage){-1, -1};
  position -= body->form.first_result;
  return (passage){position < body->form.states ? input_of(body, body->form.first_state + position)
                                                : -1,
                   holder->outputs.items[position]};
}

bool oxr_gives_narrow(const oxr_typing *self, int graph, size_t position) {
  if (!graph) return false;
  passage own = passage_of_result(self->plan->baseline->nest, graph, position);
  return is_made_narrow(self, own.input) || is_made_narrow(self, own.output);
}

bool oxr_reads_narrow(const oxr_typing *self, int index, size_t position) {
  const oxr_narrowing *plan = self->plan;
  const oxr_nest *nest = plan->baseline->nest;
  const oxr_step *step = &plan->program->steps.items[index];
  int value = step->inputs.items[position], body = oxr_first_body(nest, step->node);
  if (!oxr_narrows_operand(plan, step, position)) return false;
  if (body)
    return position < nest->graphs.items[body].program->inputs.count &&
           self->made_narrow[input_of(&nest->graphs.items[body], position)];
  if (plan->roles[index] == OXR_RELAYS) return self->made_narrow[step->outputs.items[0]];
  if (plan->roles[index] == OXR_FOLLOWS)
    return oxr_is_fixed_weight(plan, value) || self->made_narrow[value];
  return oxr_is_narrow_step(plan, index);
}

static void read_outputs(oxr_typing *self, int graph) {
  const oxr_narrowing *plan = self->plan;
  const oxr_nested_graph *own = &plan->baseline->nest->graphs.items[graph];
  for (size_t i = 0; i < own->program->outputs.count; i++) {
    int value = output_of(own, i), producer = oxr_value_at(plan->program, value)->producer;
    bool narrow = oxr_gives_narrow(self, graph, i);
    self->reads[value] |= narrow ? OXR_READ_NARROW : OXR_READ_WIDE | OXR_READ_BY_NAME;
    if (producer >= 0 && plan->roles[producer] == OXR_RELAYS) self->made_narrow[value] = narrow;
  }
}

static void find_reads(oxr_typing *self) {
  const oxr_narrowing *plan = self->plan;
  const oxr_nest *nest = plan->baseline->nest;
  memset(self->reads, 0, plan->program->values.count);
  for (int i = 0; i < (int)nest->graphs.count; i++) read_outputs(self, i);
  for (int index = 0; index < (int)plan->program->steps.count; index++) {
    const oxr_step *step = &plan->program->steps.items[index];
    for (size_t i = 0; step->is_live && i < step->inputs.count; i++) {
      int value = step->inputs.items[i];
      if (value < 0) continue;
      self->reads[value] |= oxr_reads_narrow(self, index, i) ? OXR_READ_NARROW : OXR_READ_WIDE;
      if (i < step->node->inputs.count && plan->roles[index] != OXR_NEVER_RUN) continue;
      self->reads[value] |= OXR_READ_BY_NAME;
      /* A weight must stay exact even if it comes as a Loop's input. */
      OXR_EACH (source, nest->sources[value])
        if (oxr_value_at(plan->program, *source)->constant)
          self->reads[*source] |= OXR_READ_WIDE | OXR_READ_BY_NAME;
    }
  }
}

/* Whether each body of the holder computes this output itself, in float32. */
static bool is_float_result(const oxr_narrowing *plan, const oxr_step *holder, size_t position) {
  const oxr_nest *nest = plan->baseline->nest;
  int first = oxr_first_body(nest, holder->node);
  for (int i = 0; oxr_subgraph(holder->node, (size_t)i); i++) {
    int value = output_of(&nest->graphs.items[first + i], position);
    if (!oxr_is_entered(plan->baseline, first + i) || !is_float32(plan, value) ||
        nest->value_graphs.items[value] != first + i ||
        oxr_value_at(plan->program, value)->constant)
      return false;
  }
  return true;
}

static oxr_status list_passages(oxr_arena *arena, const oxr_narrowing *plan, passages *list) {
  const oxr_nest *nest = plan->baseline->nest;
  OXR_EACH (step, plan->program->steps) {
    int first = oxr_first_body(nest, step->node);
    if (!first || !step->is_live || !oxr_is_entered(plan->baseline, first)) continue;
    const oxr_nested_graph *body = &nest->graphs.items[first];
    for (size_t i = body->form.first_result; i < body->program->outputs.count; i++)
      if (is_float_result(plan, step, i)) OXR_PUSH(arena, *list, passage_of_result(nest, first, i));
    for (size_t i = body->form.first_state + body->form.states; i < body->program->inputs.count;
         i++)
      if (is_float32(plan, input_of(body, i)))
        OXR_PUSH(arena, *list, (passage){input_of(body, i), -1});
  }
  return OXR_OK;
}

static bool loses_nothing_if_narrow(const oxr_typing *self, int value) {
  if (value < 0 || !(self->reads[value] & OXR_READ_WIDE)) return true;
  OXR_EACH (source, self->plan->baseline->nest->sources[value])
    if (!oxr_is_narrow_step(self->plan, oxr_value_at(self->plan->program, *source)->producer))
      return false;
  return true;
}

static void set_passage(oxr_typing *self, passage own, bool narrow) {
  if (own.input >= 0) self->made_narrow[own.input] = narrow;
  if (own.output >= 0) self->made_narrow[own.output] = narrow;
}

oxr_status oxr_choose_types(oxr_arena *arena, const oxr_narrowing *plan, bool through_bodies,
                            oxr_typing *self) {
  const oxr_program *program = plan->program;
  passages all = {0};
  *self = (oxr_typing){plan};
  OXR_NEW(arena, self->reads, program->values.count);
  OXR_NEW(arena, self->made_narrow, program->values.count);
  for (size_t i = 0; i < program->values.count; i++)
    self->made_narrow[i] =
        is_float32(plan, (int)i) && oxr_is_narrow_step(plan, program->values.items[i].producer);
  if (through_bodies && (plan->to == OXR_FLOAT16 ||
                         oxr_opset_version(&program->flat->opsets, "") >= FIRST_BFLOAT16_BODIES))
    OXR_TRY(list_passages(arena, plan, &all));
  /* A passage that has to be wide is a wide reader, which may decide another. */
  OXR_EACH (each, all) set_passage(self, *each, true);
  for (bool changed = true; changed;) {
    changed = false;
    find_reads(self);
    OXR_EACH (each, all) {
      if ((!is_made_narrow(self, each->input) && !is_made_narrow(self, each->output)) ||
          (loses_nothing_if_narrow(self, each->input) &&
           loses_nothing_if_narrow(self, each->output)))
        continue;
      set_passage(self, *each, false);
      changed = true;
    }
  }
  return OXR_OK;
}

bool oxr_is_stored_narrow_only(const oxr_typing *self, int value) {
  const oxr_narrowing *plan = self->plan;
  uint8_t reads = self->reads[value];
  bool large = oxr_value_at(plan->program, value)->constant->size > OXR_INLINE_BYTES;
  return is_float32(plan, value) && oxr_is_fixed_weight(plan, value) &&
         !(reads & OXR_READ_BY_NAME) &&
         (!(reads & OXR_READ_WIDE) ||
          (plan->narrow_kept_weights && large && oxr_fit_of(plan, value) == OXR_FITS));
}

oxr_status oxr_narrow_weight_share(const oxr_narrowing *plan, double *share) {
  oxr_typing typing;
  double narrow = 0, total = 0;
  OXR_TRY(oxr_choose_types(plan->baseline->arena, plan, true, &typing));
  for (int i = 0; i < (int)plan->program->values.count; i++) {
    const oxr_tensor *weight = oxr_value_at(plan->program, i)->constant;
    if (!weight || !is_float32(plan, i)) continue;
    /* Count bytes as in the written file, where a weight may be stored in both types. */
    bool only = oxr_is_stored_narrow_only(&typing, i);
    double half = only || (typing.reads[i] & OXR_READ_NARROW && oxr_is_fixed_weight(plan, i))
                      ? (double)weight->size / 2
                      : 0;
    narrow += half;
    total += half + (only ? 0 : (double)weight->size);
  }
  *share = total ? narrow / total : 1;
  return OXR_OK;
}
