/* Tensors that must have one type form a group. Inputs, weights and outputs fix a group's type,
 * while a Cast or a declaration can be changed to suit it. */
#include "graph/stale_casts.h"

#include "graph/index.h"

enum { FIRST = 1, ALL = -1 };

/* Which inputs and outputs of an operator have one type, with a bit for each position. */
static const struct shared_type {
  const char *operators;
  int inputs, outputs;
} SHARED_TYPES[] = {
    {"Add Sub Mul Div Mod Min Max Sum Mean MatMul Gemm Einsum Conv ConvTranspose Concat Clip PRelu "
     "Range InstanceNormalization GroupNormalization LayerNormalization And Or Xor",
     ALL, FIRST},
    {"Equal Less LessOrEqual Greater GreaterOrEqual", ALL, 0},
    {"Where", 0x6, FIRST},
    {"Pad ScatterND ScatterElements", 0x5, FIRST},
    {"Attention", 0x3, FIRST},
    {"RNN GRU LSTM", 0xEF, ALL},
    {"Split", FIRST, ALL},
    {"Identity Reshape Squeeze Unsqueeze Flatten Expand Slice Transpose Tile Gather GatherElements "
     "GatherND Trilu Compress Resize DepthToSpace SpaceToDepth Dropout Abs Neg Sign Floor Ceil "
     "Round Relu LeakyRelu Elu Selu Gelu Sigmoid HardSigmoid HardSwish Softplus Tanh Erf Exp Log "
     "Sqrt Reciprocal Pow Sin Cos Softmax LogSoftmax CumSum ReduceSum ReduceMean ReduceMax "
     "ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare BatchNormalization MaxPool "
     "AveragePool "
     "GlobalMaxPool GlobalAveragePool TopK",
     FIRST, FIRST}};

/* The types that some tensors of a group have. */
typedef struct votes {
  oxr_dtype dtype; /* the first */
  const char *tensor;
  bool differ;
} votes;

typedef struct member {
  int parent;            /* towards the symbol that stands for its group */
  bool follows;          /* its producer takes its type from an input */
  votes fixed, declared; /* of the group that it stands for */
} member;

static int group_of(member *members, int symbol) {
  while (members[symbol].parent != symbol)
    symbol = members[symbol].parent = members[members[symbol].parent].parent;
  return symbol;
}

static void join(member *members, int *first, int symbol) {
  if (symbol < 0) return;
  if (*first < 0) *first = symbol;
  members[group_of(members, symbol)].parent = group_of(members, *first);
}

static bool has_position(int mask, size_t position) {
  return mask == ALL || (position < 8 && mask >> position & 1);
}

static void join_branches(const oxr_index *index, const oxr_site *site, member *members) {
  for (int body = 0; body < site->body_count; body++) {
    const oxr_ids *results = &index->scopes.items[site->first_body + body].outputs;
    for (size_t i = 0; i < OXR_MIN(results->count, site->node->outputs.count); i++) {
      int output = site->outputs[i];
      if (output >= 0) members[output].follows = true;
      join(members, &output, results->items[i]);
    }
  }
}

static void join_operands(const oxr_site *site, member *members) {
  const struct shared_type *rule = SHARED_TYPES;
  while (!oxr_node_is(site->node, rule->operators))
    if (++rule == SHARED_TYPES + OXR_COUNT(SHARED_TYPES)) return;
  int first = -1;
  for (size_t i = 0; i < site->node->inputs.count; i++)
    if (has_position(rule->inputs, i)) join(members, &first, site->inputs.items[i]);
  for (size_t i = 0; i < site->node->outputs.count; i++) {
    if (!has_position(rule->outputs, i) || site->outputs[i] < 0) continue;
    members[site->outputs[i]].follows = true;
    join(members, &first, site->outputs[i]);
  }
}

static void vote(votes *self, oxr_dtype dtype, const char *tensor) {
  if (oxr_dtype_of(dtype)->family == OXR_FAMILY_NONE) return;
  if (!self->dtype) *self = (votes){dtype, tensor};
  self->differ |= dtype != self->dtype;
}

static oxr_dtype declared_type(const oxr_symbol *symbol) {
  if (oxr_is_weight(symbol)) return oxr_weight_layout(symbol).dtype;
  return symbol->type && symbol->type->tensor ? (oxr_dtype)symbol->type->tensor->dtype
                                              : OXR_UNDEFINED;
}

static bool is_cast(const oxr_node *node) {
  return oxr_node_is(node, "Cast") && !*oxr_domain(node->domain) && node->outputs.count;
}

static void count_votes(const oxr_index *index, member *members) {
  OXR_EACH (symbol, index->symbols) {
    int position = (int)(symbol - index->symbols.items);
    member *group = &members[group_of(members, position)];
    bool can_change = members[position].follows ||
                      (symbol->producer >= 0 && is_cast(index->sites.items[symbol->producer].node));
    vote(can_change && !(symbol->is_output && !symbol->scope) ? &group->declared : &group->fixed,
         declared_type(symbol), symbol->name);
  }
}

/* Returns the type that a Cast's result should have, or no type if the graph does not tell. */
static votes wanted_type(const member *group, const oxr_symbol *result) {
  if (group->fixed.dtype && !group->fixed.differ) return group->fixed;
  bool agree = !group->declared.differ;
  return agree && declared_type(result) ? (votes){declared_type(result), result->name} : (votes){0};
}

oxr_status oxr_find_stale_casts(oxr_arena *arena, const oxr_program *program,
                                oxr_stale_casts *casts) {
  const oxr_model_proto proto = {.graph = program->flat->graph};
  oxr_index index;
  member *members;
  *casts = (oxr_stale_casts){0};
  OXR_TRY(oxr_index_proto(arena, program->flat->model, &proto, &index));
  OXR_NEW(arena, members, index.symbols.count);
  for (size_t i = 0; i < index.symbols.count; i++) members[i].parent = (int)i;
  OXR_EACH (site, index.sites) {
    if (*oxr_domain(site->node->domain)) continue;
    if (oxr_node_is(site->node, "If")) join_branches(&index, site, members);
    join_operands(site, members);
  }
  count_votes(&index, members);
  OXR_EACH (site, index.sites) {
    if (!is_cast(site->node) || *site->outputs < 0) continue;
    int64_t given = oxr_int_attribute(site->node, "to", 0);
    votes wanted = wanted_type(&members[group_of(members, *site->outputs)],
                               &index.symbols.items[*site->outputs]);
    if (wanted.dtype && wanted.dtype != given && oxr_dtype_of(given)->family != OXR_FAMILY_NONE)
      OXR_PUSH(arena, *casts,
               (oxr_stale_cast){site->node, (oxr_dtype)given, wanted.dtype, wanted.tensor});
  }
  return OXR_OK;
}

void oxr_text_stale_cast(oxr_text *text, const oxr_stale_cast *cast) {
  bool is_own = oxr_equal(cast->witness, cast->node->outputs.items[0]);
  oxr_text_add(text, "it should give %s, not %s: %s '", oxr_dtype_name(cast->wanted),
               oxr_dtype_name(cast->given),
               is_own ? "that is the declared type of" : "its result must have the type of");
  oxr_text_safe(text, cast->witness);
  oxr_text_add(text, "'\nset its attribute 'to' to %d (%s)", (int)cast->wanted,
               oxr_dtype_name(cast->wanted));
}

oxr_status oxr_retype_casts(oxr_arena *arena, const oxr_stale_casts *casts) {
  OXR_EACH (cast, *casts) {
    oxr_attributes copy = {0};
    OXR_EACH (attribute, cast->node->attributes) {
      OXR_PUSH(arena, copy, *attribute);
      if (oxr_equal(attribute->name, "to")) copy.items[copy.count - 1].i = cast->wanted;
    }
    ((oxr_node *)cast->node)->attributes = copy;
  }
  return OXR_OK;
}
