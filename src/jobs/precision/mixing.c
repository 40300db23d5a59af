/* Builds the model with all but the kept nodes in a narrow type: for real, or as float32 that is
 * rounded wherever the real one would be. One walk makes both, so that what is measured is what is
 * written. */
#include "jobs/precision/typing.h"

static const char EXACT[] = "Abs Concat Expand Flatten Gather GatherElements GatherND Identity Neg "
                            "Relu Reshape Slice Split Squeeze Tile Transpose Trilu Unsqueeze Where";

enum { WIDE, NARROW };

typedef struct mixer {
  const oxr_narrowing *plan;
  oxr_mixture mixture;
  oxr_model_builder *builder;
  oxr_typing types;
  const char *(*names)[2]; /* of each value in either type, once it exists */
  const char *suffix;
} mixer;

bool oxr_only_moves_elements(const oxr_node *node) { return oxr_node_is(node, EXACT); }

/* Rounds a tensor to the narrow type. The result stays in float32 unless the mixture is real. */
static oxr_status narrow_tensor(const oxr_narrowing *plan, oxr_mixture mixture, oxr_arena *arena,
                                const oxr_tensor **tensor) {
  oxr_tensor *narrow = oxr_tensor_convert(*tensor, plan->to);
  OXR_TRY(oxr_tensor_keep(arena, narrow));
  if (mixture != OXR_REAL)
    OXR_TRY(oxr_tensor_keep(arena, narrow = oxr_tensor_convert(narrow, OXR_FLOAT32)));
  *tensor = narrow;
  return OXR_OK;
}

oxr_status oxr_narrow_attributes(const oxr_narrowing *plan, oxr_mixture mixture, oxr_arena *arena,
                                 oxr_node *copy) {
  OXR_EACH (attribute, copy->attributes) {
    if (oxr_among(attribute->name, "to dtype") && attribute->i == OXR_FLOAT32 &&
        mixture == OXR_REAL)
      attribute->i = plan->to;
    if (!attribute->t || attribute->t->dtype != OXR_FLOAT32) continue;
    oxr_tensor *wide;
    OXR_TRY(oxr_model_tensor(plan->program->flat->model, attribute->t, &wide,
                             plan->baseline->job->error));
    OXR_TRY(oxr_tensor_keep(arena, wide));
    const oxr_tensor *tensor = wide;
    const char *name = attribute->t->name;
    OXR_TRY(narrow_tensor(plan, mixture, arena, &tensor));
    OXR_NEW(arena, attribute->t, 1);
    OXR_TRY(oxr_make_initializer(arena, name, tensor, attribute->t));
  }
  return OXR_OK;
}

static oxr_status add_rounding(mixer *self, const char *input, const char *output) {
  const char *between;
  OXR_TRY(oxr_builder_name(self->builder, output, "#narrow", &between));
  OXR_TRY(oxr_builder_cast(self->builder, input, self->plan->to, between));
  return oxr_builder_cast(self->builder, between, OXR_FLOAT32, output);
}

static oxr_status add_narrow_weight(mixer *self, int id) {
  const oxr_value *value = oxr_value_at(self->plan->program, id);
  const oxr_tensor *tensor = value->constant;
  const char **name = &self->names[id][NARROW], *exact;
  *name = value->name;
  if (!oxr_is_stored_narrow_only(&self->types, id))
    OXR_TRY(oxr_builder_name(self->builder, value->name, self->suffix, name));
  /* The runtime rounds much faster, but would turn a mask into an infinity. */
  if (self->mixture == OXR_REAL || tensor->size <= OXR_INLINE_BYTES ||
      self->plan->ranges[id].has_masks) {
    OXR_TRY(narrow_tensor(self->plan, self->mixture, self->builder->arena, &tensor));
    return oxr_builder_constant(self->builder, *name, tensor);
  }
  OXR_TRY(oxr_builder_name(self->builder, value->name, "#exact", &exact));
  OXR_TRY(oxr_builder_constant(self->builder, exact, tensor));
  if (!self->builder->target)
    OXR_PUSH(self->builder->arena, self->builder->reusable, (oxr_reusable){id, *name});
  return add_rounding(self, exact, *name);
}

/* Makes `names[id][type]` exist, in the value's own graph. So a captured value is cast once, and
 * not on each turn. */
static oxr_status provide(mixer *self, int id, int type) {
  const oxr_value *value = oxr_value_at(self->plan->program, id);
  const char **names = self->names[id];
  if (names[type]) return OXR_OK;
  self->builder->target = self->builder->nest->value_graphs.items[id];
  if (type == NARROW && oxr_is_fixed_weight(self->plan, id)) return add_narrow_weight(self, id);
  if (type == WIDE && value->producer < 0 && !self->types.made_narrow[id] &&
      !(value->constant && oxr_is_stored_narrow_only(&self->types, id))) {
    names[WIDE] = value->name;
    return value->constant ? oxr_builder_constant(self->builder, value->name, value->constant)
                           : OXR_OK;
  }
  OXR_TRY(provide(self, id, !type));
  if (type == WIDE && self->mixture != OXR_REAL) {
    names[WIDE] = names[NARROW];
    return OXR_OK;
  }
  if (type == WIDE && self->types.reads[id] & OXR_READ_BY_NAME)
    names[WIDE] = value->name;
  else
    OXR_TRY(oxr_builder_name(self->builder, value->name, type == WIDE ? "_float32" : self->suffix,
                             &names[type]));
  return self->mixture != OXR_REAL
             ? add_rounding(self, names[WIDE], names[NARROW])
             : oxr_builder_cast(self->builder, names[!type],
                                type == WIDE ? OXR_FLOAT32 : self->plan->to, names[type]);
}

/* Names a value that is made narrow. Unless it `is_rounded`, an emulation gives it another name, to
 * be rounded from. */
static oxr_status name_result(mixer *self, int id, bool is_rounded, const char **output) {
  const char *own = *output;
  if (self->mixture == OXR_REAL) {
    if (self->types.reads[id] & OXR_READ_BY_NAME)
      OXR_TRY(oxr_builder_name(self->builder, own, self->suffix, output));
    self->names[id][NARROW] = *output;
    return oxr_map_put(self->builder->arena, &self->builder->tensors, *output, (int)self->plan->to);
  }
  self->names[id][self->mixture == OXR_ISOLATED ? WIDE : NARROW] = own;
  return is_rounded ? OXR_OK : oxr_builder_name(self->builder, own, "#exact", output);
}

/* Returns the type to declare for what is narrow, or OXR_UNDEFINED if that stays as it is. */
static oxr_dtype declared_type(const mixer *self) {
  return self->mixture == OXR_REAL ? self->plan->to : OXR_UNDEFINED;
}

static oxr_status name_inputs(mixer *self, int graph) {
  const oxr_nested_graph *own = &self->builder->nest->graphs.items[graph];
  for (size_t i = 0; i < own->program->inputs.count; i++) {
    oxr_value_info *input = &self->builder->bodies[graph].graph.inputs.items[i];
    int id = own->values[own->program->inputs.items[i]];
    if (!self->types.made_narrow[id]) continue;
    OXR_TRY(name_result(self, id, true, &input->name));
    OXR_TRY(oxr_builder_redeclare(self->builder, input, input->name, declared_type(self)));
  }
  return OXR_OK;
}

static oxr_status provide_outputs(mixer *self, int graph) {
  const oxr_nested_graph *own = &self->builder->nest->graphs.items[graph];
  for (size_t i = 0; i < own->program->outputs.count; i++) {
    int id = own->values[own->program->outputs.items[i]];
    bool narrow = oxr_gives_narrow(&self->types, graph, i);
    OXR_TRY(provide(self, id, narrow ? NARROW : WIDE));
    if (narrow)
      OXR_TRY(oxr_builder_redeclare(self->builder,
                                    &self->builder->bodies[graph].graph.outputs.items[i],
                                    self->names[id][NARROW], declared_type(self)));
  }
  return OXR_OK;
}

static oxr_status add_step(mixer *self, int index) {
  const oxr_narrowing *plan = self->plan;
  const oxr_step *step = &plan->program->steps.items[index];
  oxr_node node;
  int body = oxr_first_body(self->builder->nest, step->node);
  for (int i = 0; body && oxr_subgraph(step->node, (size_t)i); i++)
    OXR_TRY(provide_outputs(self, body + i));
  OXR_TRY(oxr_builder_copy(self->builder, step->node, &node));
  for (size_t i = 0; i < step->inputs.count; i++) {
    int value = step->inputs.items[i],
        type = oxr_reads_narrow(&self->types, index, i) ? NARROW : WIDE;
    if (value < 0) continue;
    OXR_TRY(provide(self, value, type));
    if (i < node.inputs.count) node.inputs.items[i] = self->names[value][type];
  }
  self->builder->target = self->builder->nest->step_graphs.items[index];
  if (oxr_is_narrow_step(plan, index))
    OXR_TRY(oxr_narrow_attributes(plan, self->mixture, self->builder->arena, &node));
  for (size_t i = 0; i < node.outputs.count; i++) {
    int value = step->outputs.items[i];
    if (value >= 0 && self->types.made_narrow[value])
      OXR_TRY(
          name_result(self, value, body || oxr_only_moves_elements(&node), &node.outputs.items[i]));
    else if (value >= 0)
      self->names[value][WIDE] = node.outputs.items[i];
  }
  OXR_TRY(oxr_builder_add(self->builder, node));
  for (size_t i = 0; self->mixture != OXR_REAL && i < node.outputs.count; i++)
    if (node.outputs.items[i] != step->node->outputs.items[i])
      OXR_TRY(add_rounding(self, node.outputs.items[i], step->node->outputs.items[i]));
  return OXR_OK;
}

/* Drops the declared types of unused results. They were never observed, so the types may now be
 * wrong. */
static oxr_status forget_unread(mixer *self) {
  OXR_EACH (value, self->plan->program->values)
    if (!value->is_live && oxr_is_narrow_step(self->plan, value->producer))
      OXR_TRY(oxr_map_put(self->builder->arena, &self->builder->tensors, value->name, -1));
  return OXR_OK;
}

oxr_status oxr_mix_model(const oxr_narrowing *plan, oxr_mixture mixture, oxr_arena *arena,
                         oxr_model_builder *builder) {
  const oxr_program *program = plan->program;
  mixer self = {plan, mixture, builder};
  OXR_TRY(oxr_open_builder(arena, plan->baseline->nest, builder));
  OXR_NEED(self.suffix = oxr_format(builder->arena, "_%s", oxr_dtype_name(plan->to)));
  OXR_NEW(builder->arena, self.names, program->values.count);
  /* An isolated body is fed with the float model's tensors, which it has to round itself. */
  OXR_TRY(oxr_choose_types(arena, plan, mixture != OXR_ISOLATED, &self.types));
  for (int i = 1; i < (int)builder->nest->graphs.count; i++) OXR_TRY(name_inputs(&self, i));
  OXR_EACH (input, program->inputs)
    if (oxr_is_overridable(program, *input)) OXR_TRY(provide(&self, *input, WIDE));
  for (int i = 0; i < (int)program->steps.count; i++)
    if (program->steps.items[i].is_live) OXR_TRY(add_step(&self, i));
  OXR_TRY(provide_outputs(&self, 0));
  return forget_unread(&self);
}

oxr_status oxr_build_mixed_model(const oxr_narrowing *plan, oxr_mixture mixture, oxr_arena *arena,
                                 oxr_model **model) {
  oxr_model_builder builder;
  OXR_TRY(oxr_mix_model(plan, mixture, arena, &builder));
  return oxr_build_model(&builder, model);
}
