#include "graph/inference.h"

#include "graph/shape_rules.h"
#include "graph/versions.h"

/* Where an output's element type is not that of the first input. The first of these that is there
 * decides: the attribute, the input, the fixed type. */
static const struct type_rule {
  const char *operators;
  int slot; /* -1 for each */
  oxr_dtype fixed;
  size_t input; /* counted from 1 */
  const char *attribute;
} TYPE_RULES[] = {
    {"And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor", -1, OXR_BOOL},
    {"ArgMax ArgMin NonMaxSuppression NonZero SequenceLength Shape Size", -1, OXR_INT64},
    {"MaxPool TopK", 1, OXR_INT64},
    {"Dropout", 1, OXR_BOOL},
    {"ConvInteger MatMulInteger", -1, OXR_INT32},
    {"DynamicQuantizeLinear", 1, OXR_FLOAT32},
    {"DynamicQuantizeLinear", -1, OXR_UINT8},
    {"Cast", -1, .attribute = "to"},
    {"CastLike Where", -1, .input = 2},
    {"RMSNormalization SimplifiedLayerNormalization", 0, .input = 2},
    {"OneHot", -1, .input = 3},
    {"QLinearConv QLinearMatMul", -1, .input = 8},
    {"QuantizeLinear", -1, OXR_UINT8, 3, "output_dtype"},
    {"DequantizeLinear", -1, .input = 2, "output_dtype"},
    {"Bernoulli EyeLike RandomNormalLike RandomUniformLike", -1, .input = 1, "dtype"},
    {"RandomNormal RandomUniform", -1, OXR_FLOAT32, .attribute = "dtype"},
    {"Compress Det Einsum", -1, .input = 1},
    {"GRU LSTM MaxPool RNN Split", -1, .input = 1},
    {0}};

/* The same for ONNX Runtime's own operators. */
static const struct type_rule CONTRIB_TYPE_RULES[] = {
    {"SkipLayerNormalization SkipSimplifiedLayerNormalization", 1, OXR_FLOAT32},
    {"SkipLayerNormalization SkipSimplifiedLayerNormalization", 2, OXR_FLOAT32},
    {"EmbedLayerNormalization", 1, OXR_INT32},
    {"GroupQueryAttention", 1, .input = 4},
    {"GroupQueryAttention", 2, .input = 4},
    {"DynamicQuantizeLSTM DynamicQuantizeMatMul", -1, OXR_FLOAT32},
    {"EmbedLayerNormalization GatherBlockQuantized MatMulIntegerToFloat QAttention", -1,
     .input = 3},
    {"Attention BiasAdd BiasGelu BiasSoftmax BiasSplitGelu FastGelu FusedConv FusedGemm "
     "FusedMatMul "
     "GemmFastGelu GroupNorm MatMulBnb4 MoE MultiHeadAttention QLinearAdd QLinearAveragePool "
     "QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax QMoE "
     "QuickGelu RotaryEmbedding SkipGroupNorm SkipLayerNormalization "
     "SkipSimplifiedLayerNormalization",
     -1, .input = 1},
    {0}};

typedef struct inference {
  oxr_arena *arena;
  oxr_index *index;
  oxr_knowledge *known;
  int64_t opset;
} inference;

static oxr_status infer_scope(inference *self, int position);

static const oxr_shape_rule *find_rule(const oxr_node *node) {
  const oxr_shape_rule *const tables[] = {oxr_moving_rules, oxr_computing_rules};
  for (size_t i = 0; i < OXR_COUNT(tables); i++)
    for (const oxr_shape_rule *rule = tables[i]; rule->operators; rule++)
      if (oxr_node_is(node, rule->operators)) return rule;
  return NULL;
}

static const struct type_rule *find_type_rule(const struct type_rule *rule,
                                              const oxr_operation *operation) {
  for (; rule->operators; rule++)
    if ((rule->slot < 0 || (size_t)rule->slot == operation->slot) &&
        oxr_node_is(operation->node, rule->operators))
      return rule;
  return NULL;
}

static oxr_dtype element_type(const oxr_operation *operation, bool has_rule) {
  const struct type_rule *rule = find_type_rule(TYPE_RULES, operation);
  if (!rule && *oxr_domain(operation->node->domain))
    rule = find_type_rule(CONTRIB_TYPE_RULES, operation);
  /* Until opset 10, Dropout's mask had the type of its input. */
  if (operation->opset < 10 && oxr_node_is(operation->node, "Dropout"))
    return oxr_known_input(operation, 0)->dtype;
  if (!rule)
    return has_rule && !operation->slot ? oxr_known_input(operation, 0)->dtype : OXR_UNDEFINED;
  int64_t given = rule->attribute ? oxr_int_attribute(operation->node, rule->attribute, 0) : 0;
  if (given > 0 && given < OXR_DTYPE_COUNT) return (oxr_dtype)given;
  return oxr_has_input(operation, rule->input - 1)
             ? oxr_known_input(operation, rule->input - 1)->dtype
             : rule->fixed;
}

static void read_declaration(const oxr_tensor_type *declared, oxr_knowledge *known) {
  if (oxr_dtype_of(declared->dtype)->family != OXR_FAMILY_NONE)
    known->dtype = (oxr_dtype)declared->dtype;
  if (!declared->shape) return;
  if (!known->shape.known || (size_t)known->shape.count != declared->shape->dims.count)
    known->shape = oxr_open_lengths((int64_t)declared->shape->dims.count);
  for (int i = 0; i < known->shape.count; i++) {
    const oxr_dim *dim = &declared->shape->dims.items[i];
    if (oxr_dim_is_fixed(dim))
      known->shape.at[i] = oxr_number(dim->size);
    else if (!oxr_blank(dim->symbol) && !oxr_is_number(known->shape.at[i]))
      known->shape.at[i].symbol = dim->symbol;
  }
}

static oxr_status declare(oxr_arena *arena, const oxr_knowledge *known, const oxr_type **result) {
  oxr_type *type;
  OXR_NEW(arena, type, 1);
  OXR_NEW(arena, type->tensor, 1);
  *result = type;
  type->tensor->dtype = known->dtype;
  if (!known->shape.known) return OXR_OK;
  OXR_NEW(arena, type->tensor->shape, 1);
  oxr_declared_shape *shape = type->tensor->shape;
  OXR_NEW(arena, shape->dims.items, (size_t)known->shape.count);
  for (const oxr_length *length = known->shape.at; length < known->shape.at + known->shape.count;
       length++)
    shape->dims.items[shape->dims.count++] =
        oxr_is_number(*length) ? (oxr_dim){{.present = OXR_DIM_HAS_SIZE}, length->size}
                               : (oxr_dim){.symbol = length->symbol};
  return OXR_OK;
}

/* Merges the inferred type with the declared one, which wins where they differ. */
static oxr_status settle(inference *self, int position, oxr_knowledge known) {
  if (position < 0) return OXR_OK;
  oxr_symbol *symbol = &self->index->symbols.items[position];
  const oxr_type *type = symbol->type;
  if (type && !type->tensor && (type->sequence || type->optional || type->map || type->sparse))
    return OXR_OK;
  if (type && type->tensor) read_declaration(type->tensor, &known);
  for (int i = 0; i < known.shape.count; i++)
    if (known.shape.at[i].size < 0) known.shape.at[i].size = OXR_OPEN;
  bool holds_lengths =
      known.dtype == OXR_INT64 || known.dtype == OXR_INT32 || known.dtype == OXR_BOOL;
  if (!holds_lengths || !known.shape.known || known.shape.count > 1)
    known.values = (oxr_lengths){0};
  else if (!known.values.known)
    known.values = oxr_open_lengths(known.shape.count ? known.shape.at[0].size : 1);
  self->known[position] = known;
  bool says_less = !known.shape.known && type && type->tensor && type->tensor->shape;
  return known.dtype && !says_less ? declare(self->arena, &known, &symbol->type) : OXR_OK;
}

static oxr_status settle_weight(inference *self, int position) {
  const oxr_symbol *weight = &self->index->symbols.items[position];
  oxr_layout layout = oxr_weight_layout(weight);
  /* A caller may give other values, and any sizes that the declaration allows. */
  if (oxr_has_default(self->index, weight))
    return settle(self, position, (oxr_knowledge){layout.dtype});
  oxr_knowledge known = {layout.dtype, oxr_open_lengths(0)};
  for (size_t i = 0; i < layout.shape.rank; i++)
    oxr_push_length(&known.shape, oxr_number(layout.shape.dims[i]));
  oxr_tensor *tensor = NULL;
  oxr_error ignored;
  if ((layout.dtype == OXR_INT64 || layout.dtype == OXR_INT32) &&
      layout.count <= OXR_MOST_LENGTHS &&
      oxr_weight_tensor(self->index->model, weight, &tensor, &ignored) == OXR_NO_MEMORY)
    return OXR_NO_MEMORY;
  if (tensor) {
    known.values = oxr_open_lengths(0);
    for (size_t i = 0; i < tensor->count; i++) {
      int64_t value = tensor->dtype == OXR_INT64 ? (int64_t)oxr_load_bits(tensor->data, 64, i)
                                                 : (int64_t)oxr_tensor_at(tensor, i);
      oxr_push_length(&known.values, oxr_number(OXR_MAX(value, OXR_OPEN + 1)));
    }
  }
  oxr_tensor_release(tensor);
  return settle(self, position, known);
}

static oxr_knowledge known_at(const inference *self, const oxr_ids *symbols, size_t position) {
  int symbol = position < symbols->count ? symbols->items[position] : -1;
  return symbol < 0 ? (oxr_knowledge){0}
                    : (oxr_knowledge){self->known[symbol].dtype, self->known[symbol].shape};
}

/* Returns what is known of a value that may be either `a` or `b`. */
static oxr_knowledge either(oxr_knowledge a, oxr_knowledge b) {
  if (!a.dtype) a.dtype = b.dtype;
  if (!b.shape.known || a.shape.count != b.shape.count) a.shape = (oxr_lengths){0};
  for (int i = 0; i < a.shape.count; i++)
    if (!oxr_same_length(a.shape.at[i], b.shape.at[i])) a.shape.at[i] = oxr_number(OXR_OPEN);
  return a;
}

/* Adds the axis of the iterations to a shape, or takes it away. */
static oxr_lengths move_scan_axis(const oxr_node *node, const oxr_lengths *shape, bool adding,
                                  size_t position) {
  const oxr_attribute *axes =
      oxr_find_attribute(&node->attributes, adding ? "scan_output_axes" : "scan_input_axes");
  oxr_lengths longer = oxr_open_lengths(shape->count + adding), moved = oxr_open_lengths(0);
  int axis =
      oxr_axis_of(&longer, axes && position < axes->ints.count ? axes->ints.items[position] : 0);
  if (axis < 0) return (oxr_lengths){0};
  oxr_push_lengths(&moved, shape, 0, axis);
  if (adding) oxr_push_length(&moved, oxr_number(OXR_OPEN));
  oxr_push_lengths(&moved, shape, axis + !adding, shape->count);
  return moved;
}

static oxr_status infer_iteration(inference *self, const oxr_site *site) {
  const oxr_graph_scope *body = &self->index->scopes.items[site->first_body];
  const oxr_node *node = site->node;
  bool loop = oxr_node_is(node, "Loop");
  size_t lead = loop ? 2 : 0, scanned = (size_t)oxr_int_attribute(node, "num_scan_inputs", 0),
         states = body->inputs.count - OXR_MIN(lead + scanned, body->inputs.count);
  for (size_t i = 0; i < body->inputs.count; i++) {
    oxr_knowledge known = known_at(self, &site->inputs, i);
    if (i < lead)
      known = (oxr_knowledge){i ? OXR_BOOL : OXR_INT64, oxr_open_lengths(0)};
    else if (loop) /* Its state may change shape from one turn to the next. */
      known.shape = (oxr_lengths){0};
    else if (i >= states)
      known.shape = move_scan_axis(node, &known.shape, false, i - states);
    OXR_TRY(settle(self, body->inputs.items[i], known));
  }
  OXR_TRY(infer_scope(self, site->first_body));
  for (size_t i = 0; i < node->outputs.count; i++) {
    oxr_knowledge known = known_at(self, &body->outputs, i + loop);
    if (i < states)
      known = either(known, known_at(self, &site->inputs, i + lead));
    else
      known.shape = move_scan_axis(node, &known.shape, true, i - states);
    OXR_TRY(settle(self, site->outputs[i], known));
  }
  return OXR_OK;
}

static oxr_status infer_site(inference *self, const oxr_site *site) {
  const oxr_node *node = site->node;
  bool standard = !*oxr_domain(node->domain);
  /* Scan's first version had an axis for the batch. */
  if (standard && site->body_count == 1 &&
      oxr_node_is(node, self->opset > 8 ? "Loop Scan" : "Loop"))
    return infer_iteration(self, site);
  for (int i = 0; i < site->body_count; i++) OXR_TRY(infer_scope(self, site->first_body + i));
  const oxr_graph_scope *bodies = self->index->scopes.items + site->first_body;
  bool familiar = standard || oxr_equal(node->domain, "com.microsoft");
  const oxr_shape_rule *rule = familiar ? find_rule(node) : NULL;
  oxr_operation operation = {node, self->opset, 0, site->inputs.items, self->known};
  for (; operation.slot < node->outputs.count; operation.slot++) {
    oxr_knowledge known = {familiar ? element_type(&operation, rule) : OXR_UNDEFINED};
    if (rule) rule->apply(&operation, &known);
    if (standard && site->body_count == 2 && oxr_node_is(node, "If"))
      known = either(known_at(self, &bodies[0].outputs, operation.slot),
                     known_at(self, &bodies[1].outputs, operation.slot));
    OXR_TRY(settle(self, site->outputs[operation.slot], known));
  }
  return OXR_OK;
}

static oxr_status infer_scope(inference *self, int position) {
  const oxr_graph_scope *scope = &self->index->scopes.items[position];
  OXR_EACH (input, scope->inputs) OXR_TRY(settle(self, *input, self->known[*input]));
  for (size_t i = 0; i < scope->graph->nodes.count; i++) {
    const oxr_site *site = &self->index->sites.items[(size_t)scope->first_site + i];
    if (!oxr_holds_weight(self->index, site)) OXR_TRY(infer_site(self, site));
  }
  return OXR_OK;
}

oxr_status oxr_infer_types(oxr_arena *arena, oxr_index *index) {
  oxr_arena scratch = {0};
  inference self = {arena, index, .opset = oxr_opset_version(&index->model->proto.opsets, "")};
  OXR_EACH (function, index->model->proto.functions)
    if (!self.opset) self.opset = oxr_opset_version(&function->opsets, "");
  OXR_NEW(&scratch, self.known, index->symbols.count);
  oxr_status status = OXR_OK;
  for (size_t i = 0; i < index->symbols.count && !status; i++)
    if (oxr_is_weight(&index->symbols.items[i])) status = settle_weight(&self, (int)i);
  if (!status) status = infer_scope(&self, 0);
  oxr_arena_free(&scratch);
  return status;
}

oxr_status oxr_infer_written_types(oxr_arena *arena, oxr_index *index) {
  oxr_flat_model flat;
  oxr_index inlined;
  oxr_error ignored;
  oxr_status status = oxr_index_flat(arena, index->model, &flat, &inlined, &ignored);
  if (status) return status == OXR_NO_MEMORY ? status : OXR_OK;
  OXR_TRY(oxr_infer_types(arena, &inlined));
  OXR_EACH (symbol, inlined.symbols) {
    int position = oxr_find_symbol(index, symbol->name);
    oxr_symbol *written = position < 0 ? NULL : &index->symbols.items[position];
    if (!written || written->producer < 0 || symbol->producer < 0) continue;
    const oxr_origin *origin = inlined.sites.items[symbol->producer].node->origin;
    while (origin && origin->written != index->sites.items[written->producer].node)
      origin = origin->inside;
    if (origin) written->type = symbol->type;
  }
  return OXR_OK;
}
