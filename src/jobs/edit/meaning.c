#include "jobs/edit/meaning.h"

#define FROM(position) (~0U << (position))
#define AT(position) (1U << (position))

static const struct use {
  const char *operators;
  unsigned positions;
} MEANINGFUL[] =
    {{"Compress CumSum DequantizeLinear Expand Gather GatherBlockQuantized GatherElements GatherND "
      "Pad QuantizeLinear Reshape Resize ReverseSequence RotaryEmbedding Slice Split Tile TopK "
      "Trilu",
      FROM(1)},
     {"ConstantOfShape OneHot Range", FROM(0)},
     {"Scatter ScatterElements ScatterND", AT(1)},
     {"If NonZero Where", AT(0)},
     {"ConvInteger MatMulInteger", FROM(2)},
     {"DynamicQuantizeMatMul MatMulBnb4", AT(2) | AT(3)},
     {"MatMulIntegerToFloat", FROM(2) & ~FROM(6)},
     {"MatMulNBits", AT(2) | AT(3) | AT(4)},
     {"QLinearAdd QLinearConv QLinearMatMul QLinearMul", FROM(1) & ~AT(3) & ~AT(8)},
     {"QGemm", FROM(1) & ~AT(3) & ~AT(6)},
     {"QAttention", FROM(3) & ~AT(8)},
     {"Attention", AT(3)},
     {"GroupQueryAttention", AT(7) | AT(8)},
     {0}},
  /* The inputs whose elements reach the output. */
    MOVED[] = {{"Cast CastLike Expand Flatten Gather GatherElements GatherND Identity Pad Reshape "
                "Slice Split Squeeze Tile Transpose Trilu Unsqueeze",
                AT(0)},
               {"And Concat Equal Greater GreaterOrEqual Less LessOrEqual Not Or", FROM(0)},
               {0}};

typedef struct marking {
  const oxr_index *index;
  bool *marked, changed;
} marking;

static bool is_marked(const marking *self, int symbol) {
  return symbol >= 0 && self->marked[symbol];
}

static void mark(marking *self, int symbol) {
  if (symbol < 0 || self->marked[symbol]) return;
  self->marked[symbol] = self->changed = true;
}

static void mark_inputs(marking *self, const oxr_site *site, const struct use *uses) {
  while (uses->operators && !oxr_node_is(site->node, uses->operators)) uses++;
  for (size_t i = 0; i < site->node->inputs.count; i++)
    if (uses->positions >> OXR_MIN(i, 31) & 1) mark(self, site->inputs.items[i]);
}

/* Marks the weights' scale, which dynamic quantization multiplies by the activations' scale. */
static void mark_scale_product(marking *self, const oxr_site *site) {
  for (size_t i = 0; i < 2 && site->node->inputs.count == 2 && oxr_node_is(site->node, "Mul");
       i++) {
    const oxr_symbol *factor =
        site->inputs.items[i] < 0 ? NULL : &self->index->symbols.items[site->inputs.items[i]];
    if (factor && factor->slot == 1 &&
        oxr_node_is(self->index->sites.items[factor->producer].node, "DynamicQuantizeLinear"))
      mark(self, site->inputs.items[1 - i]);
  }
}

/* Carries the marks into a body. A Loop's body has one more output than the Loop, in front. */
static void pass_through(marking *self, const oxr_site *site, const oxr_graph_scope *body) {
  for (size_t i = 0; i < body->inputs.count && i < site->node->inputs.count; i++)
    if (is_marked(self, body->inputs.items[i])) mark(self, site->inputs.items[i]);
  size_t lead = oxr_node_is(site->node, "Loop");
  for (size_t i = 0; i < site->node->outputs.count && i + lead < body->outputs.count; i++)
    if (is_marked(self, site->outputs[i])) mark(self, body->outputs.items[i + lead]);
}

oxr_status oxr_mark_meaningful(oxr_arena *arena, const oxr_index *index, bool **marked) {
  OXR_NEW(arena, *marked, index->symbols.count);
  marking self = {index, *marked};
  OXR_EACH (site, index->sites) {
    mark_inputs(&self, site, MEANINGFUL);
    mark_scale_product(&self, site);
  }
  while (self.changed) {
    self.changed = false;
    for (size_t i = index->sites.count; i-- > 0;) {
      const oxr_site *site = &index->sites.items[i];
      bool wanted = false;
      for (size_t k = 0; k < site->node->outputs.count; k++)
        wanted |= is_marked(&self, site->outputs[k]);
      if (wanted) mark_inputs(&self, site, MOVED);
      if (site->callee >= 0) pass_through(&self, site, &index->scopes.items[site->callee]);
      for (int k = 0; k < site->body_count; k++)
        pass_through(&self, site, &index->scopes.items[site->first_body + k]);
    }
  }
  return OXR_OK;
}

static const char *reason_of_type(oxr_dtype dtype, bool is_dequantized) {
  if (oxr_is_float(dtype)) return NULL;
  if (dtype == OXR_STRING) return "text or bytes, which random ones cannot replace";
  if (!oxr_is_integer(dtype)) return "its type is not that of weights";
  /* Wide integers are indices, unless they are quantized weights. */
  return oxr_dtype_of(dtype)->bits < 32 || is_dequantized ? NULL : "indices or labels";
}

const char *oxr_reason_to_keep(const oxr_index *index, const bool *meaningful, int symbol,
                               oxr_dtype dtype) {
  const oxr_symbol *weight = &index->symbols.items[symbol];
  bool is_dequantized = weight->consumers.count;
  OXR_EACH (consumer, weight->consumers)
    is_dequantized &= oxr_node_is(index->sites.items[*consumer].node, "DequantizeLinear");
  return meaningful[symbol] ? "read as an index, a shape, a condition, a rotary table or a scale"
                            : reason_of_type(dtype, is_dequantized);
}

static const char *reason_of_attribute(const oxr_node *node, const char *name, oxr_dtype dtype) {
  if (oxr_node_is(node, "EPContext") && dtype == OXR_STRING)
    return "a compiled model, which may hold all its weights";
  if (!oxr_equal(node->domain, "ai.onnx.ml")) return reason_of_type(dtype, false);
  if (oxr_mentions(node->op_type, "TreeEnsemble") && !oxr_mentions(name, "classlabels") &&
      (!oxr_is_float(dtype) || oxr_equal(name, "membership_values")))
    return "the structure of the trees";
  if (oxr_among(name, "keys_floats keys_tensor")) return "keys that are looked up";
  return oxr_is_integer(dtype) ? "indices or labels" : reason_of_type(dtype, false);
}

/* An attribute of the function that is this scope. */
typedef struct parameter {
  int function;
  const char *name;
} parameter;

typedef struct use_search {
  oxr_arena *arena;
  const oxr_index *index;
  const bool *meaningful;
  oxr_dtype dtype;
  OXR_VECTOR(parameter) parameters; /* that receive the value, each once */
  oxr_slot_use *use;
} use_search;

static oxr_status note_attribute(use_search *self, const oxr_site *site, const char *name) {
  if (site->callee >= 0) {
    OXR_EACH (known, self->parameters)
      if (known->function == site->callee && oxr_equal(known->name, name)) return OXR_OK;
    OXR_PUSH(self->arena, self->parameters, (parameter){site->callee, name});
    return OXR_OK;
  }
  bool is_constant =
      oxr_node_is(site->node, "Constant") && site->node->outputs.count && *site->outputs >= 0;
  self->use->is_operand |= is_constant;
  if (!self->use->reason_to_keep)
    self->use->reason_to_keep =
        is_constant ? oxr_reason_to_keep(self->index, self->meaningful, *site->outputs, self->dtype)
                    : reason_of_attribute(site->node, name ? name : "", self->dtype);
  return OXR_OK;
}

static int outermost(const oxr_index *index, int scope) {
  while (index->scopes.items[scope].outer >= 0) scope = index->scopes.items[scope].outer;
  return scope;
}

oxr_status oxr_find_slot_use(oxr_arena *arena, const oxr_slots *slots, const bool *meaningful,
                             const oxr_slot *slot, oxr_slot_use *use) {
  const oxr_index *index = &slots->index;
  use_search self = {arena, index, meaningful, oxr_slot_layout(slot).dtype, .use = use};
  *use = (oxr_slot_use){.is_operand = !slot->attribute};
  if (slot->is_indices)
    use->reason_to_keep = "the positions of a sparse tensor's values";
  else if (!slot->attribute)
    use->reason_to_keep = oxr_reason_to_keep(index, meaningful, slot->symbol, self.dtype);
  else if (slot->site >= 0)
    OXR_TRY(note_attribute(&self, &index->sites.items[slot->site], slot->attribute->name));
  else
    OXR_PUSH(arena, self.parameters, (parameter){slot->scope, slot->attribute->name});
  for (size_t i = 0; i < self.parameters.count; i++)
    OXR_EACH (site, index->sites)
      OXR_EACH (attribute, site->node->attributes)
        if (!oxr_blank(attribute->refers_to) &&
            oxr_equal(attribute->refers_to, self.parameters.items[i].name) &&
            outermost(index, site->scope) == self.parameters.items[i].function)
          OXR_TRY(note_attribute(&self, site, attribute->name));
  /* Whatever reads it, only a numeric tensor or a list of floats can be restored. */
  if (!use->reason_to_keep) use->reason_to_keep = reason_of_type(self.dtype, slot->tensor != NULL);
  return OXR_OK;
}
