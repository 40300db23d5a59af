#include "jobs/precision/layers.h"

#include "base/sort.h"

static const char INTEGER_OPERATORS[] = "Integer QLinear NBits Bnb4 QGemm QAttention QEmbed "
                                        "DynamicQuantize BlockQuantized";

/* The operators that the quantizer quantizes by default. */
static const char USUAL_OPERATORS[] =
    "Add ArgMax AveragePool BatchNormalization Clip Concat Conv ConvTranspose CumSum Flatten Slice "
    "Gather "
    "GatherElements Gemm GlobalAveragePool InstanceNormalization LayerNormalization LeakyRelu "
    "MatMul MaxPool Mul Pad Relu Reshape Resize Sigmoid Softmax Split Squeeze TopK Transpose "
    "Unsqueeze Where";

/* Integers may pass through so many reshapes and pools before a node tells their scale. */
enum { FURTHEST_SCALE = 16 };

static bool made_by(const oxr_program *program, int value, const char *op_types) {
  const oxr_step *step = oxr_producer(program, value);
  return step && oxr_node_is(step->node, op_types);
}

/* Bodies may use the same names, so a tensor is known by its graph and its written name. */
static const char *key_of(oxr_arena *arena, int graph, const char *name, const char *suffix) {
  return oxr_format(arena, "%d %s%s", graph, name, suffix);
}

static oxr_status list_names(oxr_arena *arena, const oxr_nest *nest, oxr_map *names) {
  for (int id = 0; id < (int)nest->whole.values.count; id++) {
    const char *key = key_of(arena, nest->value_graphs.items[id], oxr_written_name(nest, id), "");
    OXR_NEED(key);
    OXR_TRY(oxr_map_put(arena, names, key, id));
  }
  return OXR_OK;
}

/* Finds the quantized model's tensor that has the name of the original's `id`, with a suffix. */
static oxr_status find_named(oxr_arena *arena, const oxr_layering *self, const oxr_map *names,
                             int id, const char *suffix, int *value) {
  const oxr_nest *nest = self->original_nest;
  const char *key = key_of(arena, self->partners[nest->value_graphs.items[id]],
                           oxr_written_name(nest, id), suffix);
  OXR_NEED(key);
  *value = oxr_map_get(names, key);
  return OXR_OK;
}

/* Finds the scale and zero point of an integer tensor. Operators on integers take them right after
 * the operand. */
static bool find_scale(const oxr_program *program, int value, int distance,
                       oxr_quantized_form *form) {
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    size_t position = (size_t)oxr_ids_find(&step->inputs, value);
    if (oxr_node_is(step->node, "DequantizeLinear") ||
        oxr_mentions(step->node->op_type, "QLinear QGemm")) {
      form->scale = oxr_operand(step, position + 1);
      form->zero = oxr_operand(step, position + 2);
      return form->scale >= 0;
    }
    if (distance < FURTHEST_SCALE && step->outputs.count && step->outputs.items[0] >= 0 &&
        !oxr_node_is(step->node, "Shape") &&
        find_scale(program, step->outputs.items[0], distance + 1, form))
      return true;
  }
  return false;
}

static oxr_status find_form(oxr_arena *arena, oxr_layering *self, const oxr_map *names, int id) {
  const oxr_program *quantized = self->quantized;
  const oxr_value *value = oxr_value_at(self->original, id);
  oxr_quantized_form *form = &self->forms[id];
  *form = (oxr_quantized_form){-1, -1, -1, -1, -1, -1};
  if (value->constant || !value->is_live) return OXR_OK;
  OXR_TRY(find_named(arena, self, names, id, "_QuantizeLinear_Input", &form->real));
  if (form->real < 0) OXR_TRY(find_named(arena, self, names, id, "", &form->real));
  OXR_TRY(find_named(arena, self, names, id, "_quantized", &form->whole));
  if (!oxr_producer(quantized, form->whole) ||
      made_by(quantized, form->whole, "QuantizeLinear DynamicQuantizeLinear") ||
      !find_scale(quantized, form->whole, 0, form))
    form->whole = -1;
  if (form->real >= 0) self->origins[form->real] = id;
  if (form->whole >= 0) self->origins[form->whole] = id;
  return OXR_OK;
}

/* Returns the quantized model's graph for a body of the original, or -1. The forms of the graph
 * around must be known. */
static int find_partner(const oxr_layering *self, const oxr_nested_graph *body) {
  const oxr_nest *nest = self->quantized_nest;
  OXR_EACH (output, self->original->steps.items[body->holder].outputs) {
    const oxr_step *holder =
        oxr_producer(self->quantized, *output < 0 ? -1 : self->forms[*output].real);
    int first = holder ? oxr_first_body(nest, holder->node) : 0;
    for (int i = 0; first && oxr_subgraph(holder->node, (size_t)i); i++)
      if (oxr_equal(nest->graphs.items[first + i].attribute, body->attribute)) return first + i;
  }
  return -1;
}

static oxr_status find_forms(oxr_arena *arena, oxr_layering *self) {
  const oxr_nest *nest = self->original_nest;
  oxr_map names = {0};
  OXR_TRY(list_names(arena, self->quantized_nest, &names));
  for (int i = 0; i < (int)nest->graphs.count; i++) {
    const oxr_nested_graph *graph = &nest->graphs.items[i];
    if (i) self->partners[i] = find_partner(self, graph);
    for (size_t k = 0; k < graph->program->values.count; k++)
      if (nest->value_graphs.items[graph->values[k]] == i)
        OXR_TRY(find_form(arena, self, &names, graph->values[k]));
  }
  return OXR_OK;
}

int oxr_rounded_by(const oxr_layering *self, const oxr_step *step) {
  if (!oxr_node_is(step->node, "DequantizeLinear")) return -1;
  const oxr_step *before = oxr_producer(self->quantized, oxr_operand(step, 0));
  int source = before && oxr_node_is(before->node, "QuantizeLinear") ? oxr_operand(before, 0) : -1;
  return source < 0 ? -1 : self->origins[source];
}

static bool has_form(const oxr_layering *self, int value) {
  return value >= 0 && (self->forms[value].real >= 0 || self->forms[value].whole >= 0);
}

/* Adds to `steps` all that they need, back to the tensors that both models have. */
static oxr_status grow_region(oxr_arena *arena, const oxr_layering *self,
                              const oxr_program *program, oxr_ids *steps, oxr_ids *operands) {
  for (size_t i = 0; i < steps->count; i++)
    OXR_EACH (input, program->steps.items[steps->items[i]].inputs) {
      if (*input < 0) continue;
      if (program == self->original ? has_form(self, *input) : self->origins[*input] >= 0)
        OXR_TRY(oxr_ids_add_once(arena, operands, *input));
      else if (oxr_producer(program, *input))
        OXR_TRY(oxr_ids_add_once(arena, steps, oxr_value_at(program, *input)->producer));
    }
  oxr_sort_ints(steps->items, steps->count);
  return OXR_OK;
}

/* Decides whether a layer is quantized. It is not if it only reads a tensor that was rounded for a
 * neighbour. */
static oxr_status examine(oxr_arena *arena, const oxr_layering *self, int result, oxr_layer *layer,
                          bool *quantized) {
  const oxr_program *program = self->quantized;
  const oxr_quantized_form *form = &self->forms[result];
  int own = form->whole >= 0 ? form->whole : form->real;
  oxr_ids steps = {0}, operands = {0};
  *quantized = form->whole >= 0;
  if (!oxr_producer(program, own)) return OXR_OK;
  OXR_PUSH(arena, steps, oxr_value_at(program, own)->producer);
  OXR_TRY(grow_region(arena, self, program, &steps, &operands));
  bool reads_rounded = false, reads_exact = false;
  OXR_EACH (index, steps) {
    const oxr_step *step = &program->steps.items[*index];
    bool dequantizes = oxr_node_is(step->node, "DequantizeLinear");
    *quantized |= oxr_mentions(step->node->op_type, INTEGER_OPERATORS) ||
                  (dequantizes && oxr_rounded_by(self, step) < 0);
    reads_rounded |= dequantizes;
    layer->as_matmul |= oxr_node_is(step->node, "MatMul MatMulInteger QLinearMatMul");
    if (dequantizes || oxr_node_is(step->node, "QuantizeLinear")) continue;
    /* The later operands of other nodes are shapes, axes and indices. */
    size_t data = oxr_node_is(step->node, "Add Mul MatMul Concat") ? step->inputs.count : 1;
    for (size_t i = 0; i < data && i < step->inputs.count; i++)
      reads_exact |= !made_by(program, step->inputs.items[i], "DequantizeLinear");
  }
  bool enclosed = reads_rounded && !reads_exact && form->rounded >= 0;
  layer->doubtful =
      !*quantized && !oxr_node_is(oxr_producer(self->original, result)->node, USUAL_OPERATORS);
  layer->unproved = !*quantized;
  *quantized |= enclosed;
  return OXR_OK;
}

/* Chooses the nodes that name a layer for the quantizer. An activation that it folded into a range
 * needs no name, since it returns with the node beside it. */
static oxr_status choose_nodes(oxr_arena *arena, const oxr_program *program, oxr_layer *layer) {
  size_t heaviest = 0;
  OXR_EACH (index, layer->steps) {
    const oxr_step *step = &program->steps.items[*index];
    size_t bytes = 0;
    bool fixed = true, last = index + 1 == layer->steps.items + layer->steps.count;
    OXR_EACH (input, step->inputs) {
      const oxr_value *value = *input < 0 ? NULL : oxr_value_at(program, *input);
      bytes += value && value->constant ? value->constant->size : 0;
      fixed &= !value || value->is_fixed;
    }
    layer->weight_bytes += bytes;
    if ((fixed || oxr_node_is(step->node, "Relu Clip")) && (layer->nodes.count || !last)) continue;
    OXR_PUSH(arena, layer->nodes, step->node);
    if (bytes <= heaviest) continue;
    heaviest = bytes;
    layer->nodes.items[layer->nodes.count - 1] = layer->nodes.items[0];
    layer->nodes.items[0] = step->node;
  }
  layer->as_matmul &= oxr_node_is(layer->nodes.items[0], "Gemm");
  return OXR_OK;
}

static oxr_status add_layer(oxr_arena *arena, oxr_layering *self, int index) {
  const oxr_step *step = &self->original->steps.items[index];
  oxr_layer layer = {0};
  bool quantized = false;
  OXR_EACH (output, step->outputs)
    if (!quantized && has_form(self, *output))
      OXR_TRY(examine(arena, self, *output, &layer, &quantized));
  if (!quantized) return OXR_OK;
  OXR_PUSH(arena, layer.steps, index);
  OXR_TRY(grow_region(arena, self, self->original, &layer.steps, &layer.operands));
  OXR_EACH (member, layer.steps)
    if (oxr_subgraph(self->original->steps.items[*member].node, 0)) return OXR_OK;
  OXR_TRY(choose_nodes(arena, self->original, &layer));
  OXR_PUSH(arena, self->layers, layer);
  return OXR_OK;
}

void oxr_mark_layer(const oxr_layering *self, const oxr_layer *layer, uint8_t mark,
                    uint8_t *marks) {
  OXR_EACH (operand, layer->operands) marks[*operand] |= mark;
  OXR_EACH (index, layer->steps)
    OXR_EACH (output, self->original->steps.items[*index].outputs)
      if (*output >= 0) marks[*output] |= mark;
}

/* Tells each float tensor which layer computes it. */
static void number_layers(oxr_layering *self) {
  for (size_t i = 0; i < self->original->values.count; i++) self->forms[i].layer = -1;
  OXR_EACH (layer, self->layers) {
    int last = layer->steps.items[layer->steps.count - 1];
    OXR_EACH (output, self->original->steps.items[last].outputs)
      if (*output >= 0) self->forms[*output].layer = (int)(layer - self->layers.items);
  }
}

/* Decides on the doubtful layers. A Tanh between two quantized products looks quantized too. Such
 * nodes count only if some tensor is rounded that no usual operator needed rounded. */
static oxr_status settle_doubts(oxr_arena *arena, oxr_layering *self) {
  enum { BY_USUAL = 1, BY_DOUBTFUL = 2 };
  uint8_t *marks;
  bool unusual = false;
  size_t kept = 0;
  OXR_NEW(arena, marks, self->original->values.count);
  OXR_EACH (layer, self->layers)
    oxr_mark_layer(self, layer, layer->doubtful ? BY_DOUBTFUL : BY_USUAL, marks);
  for (size_t i = 0; i < self->original->values.count; i++)
    unusual |= marks[i] == BY_DOUBTFUL && self->forms[i].rounded >= 0;
  OXR_EACH (layer, self->layers)
    if (unusual || !layer->doubtful) self->layers.items[kept++] = *layer;
  self->layers.count = kept;
  number_layers(self);
  return OXR_OK;
}

/* Decides which operators were quantized, since the quantizer takes all nodes of an operator or
 * none. It took one if a layer of it has quantized weights, or rounds a tensor that no other
 * operator needed rounded. */
static oxr_status prove_operators(oxr_arena *arena, oxr_layering *self) {
  enum { BY_OWN = 1, BY_OTHER = 2 };
  size_t count = self->original->values.count;
  oxr_map proved = {0};
  uint8_t *marks;
  OXR_NEW(arena, marks, count);
  OXR_EACH (layer, self->layers) {
    const char *op_type = layer->nodes.items[0]->op_type;
    bool is_proved = false;
    if (oxr_map_get(&proved, op_type) >= 0) continue;
    memset(marks, 0, count);
    OXR_EACH (other, self->layers) {
      bool own = oxr_equal(other->nodes.items[0]->op_type, op_type);
      is_proved |= own && !other->unproved;
      oxr_mark_layer(self, other, own ? BY_OWN : BY_OTHER, marks);
    }
    for (size_t i = 0; i < count; i++)
      is_proved |= marks[i] == BY_OWN && self->forms[i].rounded >= 0;
    OXR_TRY(oxr_map_put(arena, &proved, op_type, is_proved));
  }
  OXR_EACH (layer, self->layers)
    layer->unproved = !oxr_map_get(&proved, layer->nodes.items[0]->op_type);
  return OXR_OK;
}

int oxr_graph_of_layer(const oxr_layering *self, const oxr_layer *layer) {
  return self->original_nest->step_graphs.items[layer->steps.items[layer->steps.count - 1]];
}

void oxr_drop_unreached_layers(oxr_layering *self, const oxr_baseline *baseline, size_t *left) {
  size_t kept = 0;
  OXR_EACH (layer, self->layers) {
    int graph = oxr_graph_of_layer(self, layer);
    if (oxr_is_entered(baseline, graph))
      self->layers.items[kept++] = *layer;
    else
      left[graph]++;
  }
  self->layers.count = kept;
  number_layers(self);
}

/* Counts the quantized nodes inside a node that lie in no graph with a partner. */
static size_t count_apart(const oxr_layering *self, const oxr_node *node) {
  int first = oxr_first_body(self->quantized_nest, node);
  size_t count = 0;
  const oxr_graph *body;
  for (int i = 0; (body = oxr_subgraph(node, (size_t)i)); i++) {
    bool paired = false;
    for (size_t k = 0; first && k < self->original_nest->graphs.count; k++)
      paired |= self->partners[k] == first + i;
    OXR_EACH (inner, body->nodes)
      count +=
          count_apart(self, inner) + (!paired && (oxr_mentions(inner->op_type, INTEGER_OPERATORS) ||
                                                  oxr_node_is(inner, "DequantizeLinear")));
  }
  return count;
}

size_t oxr_count_quantized_apart(const oxr_layering *self) {
  size_t count = 0;
  OXR_EACH (step, self->quantized_nest->graphs.items->program->steps)
    if (step->is_live) count += count_apart(self, step->node);
  return count;
}

oxr_status oxr_find_layers(oxr_arena *arena, oxr_layering *self) {
  OXR_NEW(arena, self->forms, self->original->values.count);
  OXR_NEW(arena, self->origins, self->quantized->values.count);
  for (size_t i = 0; i < self->quantized->values.count; i++) self->origins[i] = -1;
  OXR_NEW(arena, self->partners, self->original_nest->graphs.count);
  OXR_TRY(find_forms(arena, self));
  OXR_EACH (step, self->quantized->steps) {
    int source = oxr_rounded_by(self, step);
    const int *graphs = self->quantized_nest->value_graphs.items;
    /* A tensor that is rounded only inside a body is not there for the readers outside. */
    if (source >= 0 && self->forms[source].real >= 0 &&
        graphs[step->outputs.items[0]] == graphs[self->forms[source].real])
      self->forms[source].rounded = step->outputs.items[0];
  }
  for (int i = 0; i < (int)self->original->steps.count; i++) OXR_TRY(add_layer(arena, self, i));
  OXR_TRY(settle_doubts(arena, self));
  return prove_operators(arena, self);
}
