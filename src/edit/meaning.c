#include "edit/meaning.h"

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

/* Dynamic quantization multiplies the activations' scale by the weights'. */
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

/* A Loop's body has one output more than the Loop, in front. */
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
