#include "data/uses.h"

#include "graph/attributes.h"

#include <math.h>

/* Operators whose first input's elements reach the output unchanged. */
static const char MOVERS[] = "Identity Cast Reshape Squeeze Unsqueeze Flatten Expand Slice "
                             "Transpose Tile Split Gather GatherElements Pad";

/* Returns the weight that a step reads, looking through its dequantization. */
static const oxr_tensor *weight_at(const oxr_program *program, const oxr_step *step,
                                   size_t position) {
  int value = oxr_operand(step, position);
  for (const oxr_step *maker; (maker = oxr_producer(program, value)) &&
                              oxr_node_is(maker->node, "Identity Cast DequantizeLinear");)
    value = oxr_operand(maker, 0);
  return value < 0 ? NULL : oxr_value_at(program, value)->constant;
}

static int64_t length_of(const oxr_node *node, const char *name) {
  const oxr_attribute *list = oxr_find_attribute(&node->attributes, name);
  return list ? (int64_t)(list->floats.count + list->ints.count + list->strings.count) : 0;
}

/* Returns the number of features that the attributes of a node of ai.onnx.ml are for, or 0. */
static int64_t features_of(const oxr_node *node) {
  int64_t rows = oxr_int_attribute(node, "n_supports", 0), count = 0;
  OXR_EACH (attribute, node->attributes) {
    bool tests = oxr_equal(attribute->name, "nodes_featureids"),
         counts_rows = oxr_equal(attribute->name, "vectors_per_class");
    OXR_EACH (number, attribute->ints) {
      if (*number < 0 || *number >= INT32_MAX) continue;
      if (tests) count = OXR_MAX(count, *number + 1);
      if (counts_rows && rows < INT32_MAX) rows += *number;
    }
    if (oxr_among(attribute->name, "scale imputed_value_floats") && attribute->floats.count > 1)
      count = (int64_t)attribute->floats.count;
  }
  if (count || rows > 0) return count ? count : length_of(node, "support_vectors") / rows;
  rows = oxr_node_is(node, "LinearRegressor") ? oxr_int_attribute(node, "targets", 1)
                                              : length_of(node, "intercepts");
  return rows > 0 ? length_of(node, "coefficients") / rows : 0;
}

int64_t oxr_size_from_weights(const oxr_program *program, int value, size_t axis, size_t rank) {
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    const oxr_tensor *weight = weight_at(program, step, 1);
    size_t from_end = rank - axis;
    if (oxr_is_classical(step->node) && from_end == 1 && features_of(step->node))
      return features_of(step->node);
    if (!weight || oxr_operand(step, 0) != value) continue;
    if (oxr_node_is(step->node, "Conv FusedConv") && axis == 1 && weight->rank > 2)
      return weight->dims[1] * (int32_t)oxr_int_attribute(step->node, "group", 1);
    if (oxr_node_is(step->node, "MatMul Gemm") && from_end == 1 && weight->rank == 2)
      return weight->dims[oxr_int_attribute(step->node, "transB", 0) != 0];
    if (oxr_node_is(step->node, "Add Sub Mul Div LayerNormalization") && from_end <= weight->rank &&
        weight->dims[weight->rank - from_end] > 1)
      return weight->dims[weight->rank - from_end];
  }
  return 0;
}

static void note_table(const oxr_tensor *table, int64_t axis, oxr_index_use *use) {
  use->is_index = true;
  if (table && axis < 0) axis += (int64_t)table->rank;
  if (!table || axis < 0 || axis >= (int64_t)table->rank) return;
  if (!use->rows || table->dims[axis] < use->rows) use->rows = table->dims[axis];
}

static oxr_status follow_into_subgraphs(oxr_arena *arena, const oxr_program *program,
                                        const oxr_step *step, int value, oxr_index_use *use,
                                        oxr_error *error) {
  const oxr_graph *graph;
  for (size_t k = 0; (graph = oxr_subgraph(step->node, k)); k++) {
    oxr_program *body;
    OXR_TRY(oxr_program_of_body(arena, program, graph, &body, error));
    int inside = oxr_map_get(&body->by_name, oxr_value_at(program, value)->name);
    /* A Scan hands its inputs to the body one slice at a time. */
    int position = oxr_ids_find(&step->inputs, value);
    if (inside < 0 && (size_t)position < body->inputs.count) inside = body->inputs.items[position];
    if (inside >= 0) OXR_TRY(oxr_find_index_use(arena, body, inside, use, error));
  }
  return OXR_OK;
}

oxr_status oxr_find_index_use(oxr_arena *arena, const oxr_program *program, int value,
                              oxr_index_use *use, oxr_error *error) {
  oxr_ids queue = {0};
  bool *queued;
  OXR_NEW(arena, queued, program->values.count);
  OXR_PUSH(arena, queue, value);
  for (size_t next = 0; next < queue.count; next++) {
    value = queue.items[next];
    OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
      const oxr_step *step = &program->steps.items[*consumer];
      const oxr_node *node = step->node;
      bool first = oxr_operand(step, 0) == value, second = oxr_operand(step, 1) == value;
      if (second && oxr_mentions(node->op_type, "gather scatter"))
        note_table(weight_at(program, step, 0), oxr_int_attribute(node, "axis", 0), use);
      if ((first || second) &&
          oxr_node_is(node, "EmbedLayerNormalization QEmbedLayerNormalization"))
        note_table(weight_at(program, step, first ? 2 : 4), 0, use);
      OXR_TRY(follow_into_subgraphs(arena, program, step, value, use, error));
      if (!(first && oxr_node_is(node, MOVERS)) && !oxr_node_is(node, "Concat Where")) continue;
      OXR_EACH (output, step->outputs) {
        if (*output < 0 || queued[*output]) continue;
        queued[*output] = true;
        OXR_PUSH(arena, queue, *output);
      }
    }
  }
  return OXR_OK;
}

int oxr_source_of(const oxr_program *program, int value) {
  for (const oxr_step *maker;
       (maker = oxr_producer(program, value)) && oxr_node_is(maker->node, MOVERS);)
    value = oxr_operand(maker, 0);
  return value;
}

oxr_interval oxr_calibrated_range(const oxr_program *program, int input) {
  OXR_EACH (step, program->steps) {
    if (!oxr_node_is(step->node, "QuantizeLinear") ||
        oxr_source_of(program, oxr_operand(step, 0)) != input)
      continue;
    const oxr_tensor *scale = oxr_constant_operand(program, step, 1),
                     *zero = oxr_constant_operand(program, step, 2);
    if (!scale || scale->count != 1 || !oxr_is_float(scale->dtype) || !zero || zero->count != 1 ||
        !oxr_is_integer(zero->dtype))
      continue;
    double size = oxr_tensor_at(scale, 0), offset = oxr_tensor_at(zero, 0);
    if (size > 0 && isfinite(size))
      return (oxr_interval){(oxr_lowest(zero->dtype) - offset) * size,
                            (oxr_largest(zero->dtype) - offset) * size};
  }
  return (oxr_interval){0};
}

bool oxr_has_loop(const oxr_node *node) {
  bool found = oxr_node_is(node, "Loop");
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) found |= oxr_has_loop(inner);
  return found;
}

/* Whether that operand can make the step's result, or its work, larger without bound. */
static bool takes_a_size(const oxr_step *step, size_t position) {
  return oxr_node_is(step->node, "Range ConstantOfShape") || oxr_has_loop(step->node) ||
         (position == 1 && oxr_node_is(step->node, "Expand Tile Pad OneHot Upsample")) ||
         (position >= 1 && oxr_node_is(step->node, "Resize"));
}

oxr_status oxr_values_set_sizes(oxr_arena *arena, const oxr_program *program, const oxr_ids *values,
                                bool *set_sizes) {
  bool *depends;
  OXR_NEW(arena, depends, program->values.count);
  OXR_EACH (value, *values) depends[*value] = !oxr_value_at(program, *value)->constant;
  *set_sizes = false;
  OXR_EACH (step, program->steps) {
    bool reads = false;
    for (size_t i = 0; i < step->inputs.count; i++) {
      if (step->inputs.items[i] < 0 || !depends[step->inputs.items[i]]) continue;
      reads = true;
      *set_sizes |= takes_a_size(step, i);
    }
    OXR_EACH (output, step->outputs)
      if (*output >= 0) depends[*output] = reads && !oxr_node_is(step->node, "Shape Size");
  }
  return OXR_OK;
}
