/* Putting float layers back into a quantized model. */
#include "jobs/precision/layers.h"

/* Which layers read or write a float tensor. The quantizer rounds it if any quantized layer
 * does. */
enum { BY_EXCLUDED = 1, BY_QUANTIZED = 2 };

/* The quantizer quantizes these only if their input is quantized, and gives the result the input's
 * range. */
#define REARRANGING "Flatten Reshape Squeeze Transpose Unsqueeze"
#define SELECTING "AveragePool Gather GatherElements MaxPool Pad Resize Slice Split TopK"

typedef struct excluder {
  const oxr_layering *layering;
  const bool *excluded;
  oxr_model_builder *builder;
  /* For each value of the original: */
  uint8_t *touched;
  const char **names; /* the name of its float form, once that exists */
  bool *copied;       /* and for each of its steps */
} excluder;

static const char *name_of(const excluder *self, int value) {
  return value < 0 ? NULL : oxr_value_at(self->layering->quantized, value)->name;
}

static bool is_restored(const excluder *self, int value) {
  int layer = value < 0 ? -1 : self->layering->forms[value].layer;
  return layer >= 0 && self->excluded[layer];
}

static oxr_status provide(excluder *self, int id) {
  const oxr_value *value = oxr_value_at(self->layering->original, id);
  const oxr_quantized_form *form = &self->layering->forms[id];
  const char **name = &self->names[id];
  if (*name || (*name = name_of(self, form->real))) return OXR_OK;
  self->builder->target =
      self->layering->partners[self->layering->original_nest->value_graphs.items[id]];
  OXR_TRY(oxr_builder_name(self->builder, value->name, "", name));
  if (value->constant) return oxr_builder_constant(self->builder, *name, value->constant);
  if (form->whole < 0 || is_restored(self, id)) return OXR_OK;
  return oxr_builder_node(self->builder, "DequantizeLinear",
                          (const char *[]){name_of(self, form->whole), name_of(self, form->scale),
                                           name_of(self, form->zero), NULL},
                          *name);
}

static oxr_status restore_step(excluder *self, size_t index) {
  const oxr_step *step = &self->layering->original->steps.items[index];
  int graph = self->layering->partners[self->layering->original_nest->step_graphs.items[index]];
  const oxr_quantized_form *forms = self->layering->forms;
  oxr_node node;
  OXR_TRY(oxr_builder_copy(self->builder, step->node, &node));
  for (size_t i = 0; i < node.inputs.count; i++) {
    int value = step->inputs.items[i];
    if (value < 0) continue;
    OXR_TRY(provide(self, value));
    node.inputs.items[i] =
        forms[value].rounded >= 0 ? name_of(self, forms[value].rounded) : self->names[value];
  }
  for (size_t i = 0; i < node.outputs.count; i++) {
    int value = step->outputs.items[i];
    if (value < 0) continue;
    OXR_TRY(provide(self, value));
    node.outputs.items[i] = self->names[value];
    self->builder->target = graph;
    if (forms[value].whole >= 0)
      OXR_TRY(
          oxr_builder_node(self->builder, "QuantizeLinear",
                           (const char *[]){self->names[value], name_of(self, forms[value].scale),
                                            name_of(self, forms[value].zero), NULL},
                           name_of(self, forms[value].whole)));
  }
  self->builder->target = graph;
  return oxr_builder_add(self->builder, node);
}

static oxr_status keep_step(excluder *self, size_t index) {
  const oxr_layering *layering = self->layering;
  const oxr_step *step = &layering->quantized->steps.items[index];
  self->builder->target = layering->quantized_nest->step_graphs.items[index];
  OXR_EACH (output, step->outputs)
    if (*output >= 0 && is_restored(self, layering->origins[*output])) return OXR_OK;
  int source = oxr_rounded_by(layering, step);
  if (source >= 0 && self->touched[source] == BY_EXCLUDED)
    return oxr_builder_node(self->builder, "Identity",
                            (const char *[]){name_of(self, layering->forms[source].real), NULL},
                            step->node->outputs.items[0]);
  oxr_node node;
  OXR_TRY(oxr_builder_copy(self->builder, step->node, &node));
  return oxr_builder_add(self->builder, node);
}

oxr_status oxr_exclude_layers(const oxr_layering *layering, const bool *excluded, oxr_arena *arena,
                              oxr_model_builder *builder) {
  const oxr_program *original = layering->original;
  excluder self = {layering, excluded, builder};
  OXR_TRY(oxr_open_builder(arena, layering->quantized_nest, builder));
  OXR_NEW(builder->arena, self.touched, original->values.count);
  OXR_NEW(builder->arena, self.names, original->values.count);
  OXR_NEW(builder->arena, self.copied, original->steps.count);
  for (size_t i = 0; i < layering->layers.count; i++) {
    const oxr_layer *layer = &layering->layers.items[i];
    oxr_mark_layer(layering, layer, excluded[i] ? BY_EXCLUDED : BY_QUANTIZED, self.touched);
    OXR_EACH (index, layer->steps) self.copied[*index] |= excluded[i];
  }
  for (size_t i = 0; i < layering->quantized->values.count; i++) {
    const oxr_value *value = &layering->quantized->values.items[i];
    builder->target = layering->quantized_nest->value_graphs.items[i];
    if (value->constant) OXR_TRY(oxr_builder_constant(builder, value->name, value->constant));
  }
  for (size_t i = 0; i < layering->quantized->steps.count; i++) OXR_TRY(keep_step(&self, i));
  for (size_t i = 0; i < original->steps.count; i++)
    if (self.copied[i]) OXR_TRY(restore_step(&self, i));
  return OXR_OK;
}

static const oxr_step *first_step(const oxr_layering *layering, const oxr_layer *layer) {
  const oxr_step *steps = layering->original->steps.items;
  OXR_EACH (index, layer->steps)
    if (steps[*index].node == layer->nodes.items[0]) return &steps[*index];
  return &steps[layer->steps.items[0]];
}

static const oxr_step *last_step(const oxr_layering *layering, const oxr_layer *layer) {
  return &layering->original->steps.items[layer->steps.items[layer->steps.count - 1]];
}

static void mark_layers(const oxr_layering *layering, const bool *excluded, bool with_unproved,
                        uint8_t *touched) {
  memset(touched, 0, layering->original->values.count);
  for (size_t i = 0; i < layering->layers.count; i++)
    if (excluded[i] || with_unproved || !layering->layers.items[i].unproved)
      oxr_mark_layer(layering, &layering->layers.items[i], excluded[i] ? BY_EXCLUDED : BY_QUANTIZED,
                     touched);
}

/* Whether the quantizer may leave this layer in float because a neighbour is excluded. `touched`
 * leaves out the unproved layers that are quantized. */
static bool may_follow(const oxr_layering *layering, const oxr_layer *layer, const bool *excluded,
                       const uint8_t *touched) {
  const oxr_step *step = first_step(layering, layer);
  int data = oxr_operand(step, 0), source = data < 0 ? -1 : layering->forms[data].layer;
  if (data >= 0 && oxr_node_is(step->node, REARRANGING " " SELECTING " Clip Relu") &&
      touched[data] & BY_EXCLUDED && (source < 0 || excluded[source]))
    return true;
  bool exposed = false;
  OXR_EACH (operand, layer->operands) exposed |= touched[*operand] == BY_EXCLUDED;
  OXR_EACH (output, last_step(layering, layer)->outputs)
    exposed |= *output >= 0 && touched[*output] == BY_EXCLUDED;
  return exposed && layer->unproved;
}

/* Whether an excluded layer in another graph has a node of the same name. The quantizer's list
 * cannot tell them apart. */
static bool has_excluded_namesake(const oxr_layering *layering, const oxr_layer *layer,
                                  const bool *excluded) {
  const char *name = layer->nodes.items[0]->origin->written->name;
  if (oxr_blank(name) || oxr_is_in_function(layer->nodes.items[0])) return false;
  for (size_t i = 0; i < layering->layers.count; i++) {
    const oxr_layer *other = &layering->layers.items[i];
    if (!excluded[i] || oxr_graph_of_layer(layering, other) == oxr_graph_of_layer(layering, layer))
      continue;
    OXR_EACH (node, other->nodes)
      if (oxr_equal((*node)->origin->written->name, name)) return true;
  }
  return false;
}

oxr_status oxr_complete_exclusion(const oxr_layering *layering, bool *excluded) {
  oxr_arena arena = {0};
  uint8_t *touched;
  OXR_NEW(&arena, touched, layering->original->values.count);
  for (bool grown = true; grown;) {
    grown = false;
    mark_layers(layering, excluded, false, touched);
    for (size_t i = 0; i < layering->layers.count; i++)
      if (!excluded[i] && (may_follow(layering, &layering->layers.items[i], excluded, touched) ||
                           has_excluded_namesake(layering, &layering->layers.items[i], excluded)))
        grown = excluded[i] = true;
  }
  oxr_arena_free(&arena);
  return OXR_OK;
}

/* Whether the tensor was given a range other than that of its own elements. */
static bool has_borrowed_range(const oxr_layering *layering, int value) {
  while (value >= 0 && layering->forms[value].layer >= 0) {
    const oxr_step *step = oxr_producer(layering->original, value);
    if (!oxr_node_is(step->node, REARRANGING)) return oxr_node_is(step->node, SELECTING " Softmax");
    value = oxr_operand(step, 0);
  }
  return false;
}

oxr_status oxr_find_new_range(oxr_arena *arena, const oxr_layering *layering, const bool *excluded,
                              const oxr_node **node) {
  uint8_t *touched;
  OXR_NEW(arena, touched, layering->original->values.count);
  mark_layers(layering, excluded, true, touched);
  *node = NULL;
  for (size_t i = 0; i < layering->layers.count && !*node; i++) {
    const oxr_layer *layer = &layering->layers.items[i];
    const oxr_step *first = first_step(layering, layer);
    int data = oxr_operand(first, 0);
    if (!excluded[i]) continue;
    /* The quantizer gives the input of these operators the range of their result. */
    if (oxr_node_is(first->node, "Clip Relu") && data >= 0 && touched[data] & BY_QUANTIZED &&
        oxr_value_at(layering->original, data)->consumers.count == 1)
      *node = first->node;
    OXR_EACH (output, last_step(layering, layer)->outputs)
      if (*output >= 0 && touched[*output] & BY_QUANTIZED &&
          (layering->forms[*output].rounded >= 0 || layering->forms[*output].whole >= 0) &&
          has_borrowed_range(layering, *output))
        *node = last_step(layering, layer)->node;
  }
  return OXR_OK;
}
