#include "locate/quantized_pairs.h"

#include "locate/pairing.h"
#include "tolerance/weights.h"

/* A pair by value stands if it is this many times closer than the one by structure. */
static const double MUCH_CLOSER = 4;
/* Further apart than this, two tensors do not hold their elements in the same order. */
static const double UNRELATED = 0.5;
enum { LONGEST_CHAIN = 16, MOST_READERS = 64 };

static const char ROUND_TRIP[] = "QuantizeLinear DequantizeLinear";
static const char PRODUCTS[] = "Conv ConvTranspose MatMul Gemm";
static const char ARITHMETIC[] = "Add Sub Mul Div";
/* These can be folded into a product's weights, and those into a quantizer's range. */
static const char AFFINE[] = "Add Sub Mul Div BatchNormalization Identity Dropout";
static const char CLIPS[] = "Relu Clip";

/* Returns the float operator that a quantized one stands for. */
static const char *operator_of(const oxr_step *step) {
  const oxr_node *node = step->node;
  if (oxr_node_is(node, "ConvInteger")) return "Conv";
  if (oxr_node_is(node, "QGemm")) return "Gemm";
  if (oxr_node_is(
          node, "MatMulInteger MatMulNBits MatMulBnb4 MatMulIntegerToFloat DynamicQuantizeMatMul"))
    return "MatMul";
  return node->op_type + (oxr_starts_any_case(node->op_type, "QLinear") ? strlen("QLinear") : 0);
}

static bool are_both(const oxr_step *own, const oxr_step *other, const char *op_types) {
  return oxr_among(operator_of(own), op_types) && oxr_node_is(other->node, op_types);
}

static int result_of(const oxr_step *step) {
  return step->outputs.count ? step->outputs.items[0] : -1;
}

/* Returns the only step that reads the value's elements, or NULL. */
static const oxr_step *only_reader(const oxr_program *program, int value) {
  const oxr_step *found = NULL;
  if (value < 0 || oxr_value_at(program, value)->is_output) return NULL;
  OXR_EACH (index, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*index];
    if (!step->is_live || oxr_node_is(step->node, "Shape")) continue;
    if (found) return NULL;
    found = step;
  }
  return found && result_of(found) >= 0 ? found : NULL;
}

/* The steps after a value that each read only constants and the one before, and could be folded. */
typedef struct chain {
  const oxr_step *steps[LONGEST_CHAIN];
  size_t count;
} chain;

static chain chain_after(const oxr_program *program, int value, bool past_reshapes) {
  chain self = {0};
  for (const oxr_step *step; self.count < LONGEST_CHAIN && (step = only_reader(program, value));
       value = result_of(step)) {
    if (oxr_node_is(step->node, ROUND_TRIP) ||
        (past_reshapes && oxr_node_is(step->node, "Reshape")))
      continue;
    bool folds = oxr_among(operator_of(step), AFFINE) || oxr_node_is(step->node, CLIPS);
    OXR_EACH (input, step->inputs)
      folds &= *input < 0 || *input == value || oxr_value_at(program, *input)->is_fixed;
    if (!folds) break;
    self.steps[self.count++] = step;
  }
  return self;
}

/* One operation of the candidate. An integer product takes several steps. */
typedef struct operation {
  const oxr_step *step;
  int result;
  bool is_integer_product;
} operation;

/* Where an operation's result lies in the reference. */
typedef struct match {
  int partner;
  int clipped; /* the value after a Relu or Clip that a quantizer stands for; or else `partner` */
  int result;  /* the candidate's, which is later than the operation's if that has its bias apart */
  bool has_current; /* oxr_pair chose a value of the same operation */
  bool has_weight;
} match;

/* Whether the next step has a vector that may be the value's bias, as BiasGelu has. */
static bool passes_bias_on(const oxr_scope *scope, int value) {
  const oxr_program *program = scope->candidate.program;
  const oxr_step *next = only_reader(program, value);
  oxr_shape shape = scope->links[value].natural.shape;
  for (size_t i = 1; next && *next->node->domain && shape.rank && i < next->inputs.count; i++) {
    const oxr_tensor *vector = oxr_constant_operand(program, next, i);
    if (vector && vector->rank == 1 && oxr_is_float(vector->dtype) &&
        vector->dims[0] == shape.dims[shape.rank - 1])
      return !oxr_is_quantized_node(next->node);
  }
  return false;
}

/* Aligns the chains on both sides from their ends. What the reference has more has been folded. */
static match align(const oxr_scope *scope, operation own, const oxr_step *other, int partner) {
  const oxr_program *program = scope->candidate.program;
  chain ours = chain_after(program, own.result,
                           oxr_equal(operator_of(own.step), "Gemm") &&
                               oxr_node_is(other->node, "MatMul")),
        theirs = chain_after(scope->reference.program, partner, false);
  match self = {partner, partner, own.result};
  size_t first = 0;
  if (own.is_integer_product && ours.count && oxr_node_is(ours.steps[0]->node, "Add Sub") &&
      (ours.count != theirs.count || !oxr_node_is(other->node, "MatMul")))
    self.result = result_of(ours.steps[first++]);
  int current = scope->links[self.result].partner;
  self.has_current = current == partner;
  for (size_t i = 0; i < theirs.count; i++)
    self.has_current |= current == result_of(theirs.steps[i]);
  for (; ours.count > first && theirs.count; ours.count--, theirs.count--) {
    const oxr_step *one = ours.steps[ours.count - 1], *two = theirs.steps[theirs.count - 1];
    if (!are_both(one, two, ARITHMETIC) && !oxr_equal(operator_of(one), two->node->op_type)) break;
  }
  /* A step that takes the bias over leaves the product without one. */
  bool has_bias = first ||
                  (oxr_node_is(own.step->node, "MatMulNBits") && oxr_operand(own.step, 5) >= 0) ||
                  !oxr_equal(operator_of(own.step), "MatMul");
  if (ours.count > first || (!has_bias && passes_bias_on(scope, self.result))) return self;
  size_t i = 0;
  for (; i < theirs.count &&
         oxr_node_is(theirs.steps[i]->node,
                     oxr_node_is(other->node, PRODUCTS) ? AFFINE : "Identity Dropout");
       i++)
    self.partner = self.clipped = result_of(theirs.steps[i]);
  for (; i < theirs.count && oxr_node_is(theirs.steps[i]->node, CLIPS); i++)
    self.clipped = result_of(theirs.steps[i]);
  if (scope->links[self.result].scale.scale != 0) self.partner = self.clipped;
  return self;
}

/* Returns the tensor that an operand stands for; -1 for a constant, a scale or a zero point. */
static int activation_at(const oxr_program *program, const oxr_step *step, size_t position) {
  int value = oxr_operand(step, position);
  if (value < 0 || oxr_value_at(program, value)->is_fixed) return -1;
  const oxr_step *maker = oxr_producer(program, value);
  if (!maker || !oxr_node_is(maker->node, "DynamicQuantizeLinear")) return value;
  return value == result_of(maker) ? oxr_operand(maker, 0) : -1;
}

static bool is_real_valued(const oxr_link *link) {
  return oxr_is_float(link->natural.dtype) || link->scale.scale != 0;
}

static bool reads_the_same(const oxr_scope *scope, const oxr_step *own, const oxr_step *other) {
  size_t ours = 0, theirs = 0;
  for (size_t i = 0; i < own->node->inputs.count; i++) {
    int value = activation_at(scope->candidate.program, own, i);
    if (value < 0 || !is_real_valued(&scope->links[value])) continue;
    if (scope->links[value].partner < 0 ||
        oxr_ids_find(&other->inputs, scope->links[value].partner) < 0)
      return false;
    ours++;
  }
  OXR_EACH (input, other->inputs)
    theirs += *input >= 0 && !oxr_value_at(scope->reference.program, *input)->is_fixed &&
              oxr_is_float(scope->sketches[*input].dtype);
  return ours == theirs;
}

/* Returns 2 if the reference's step can be the operation's counterpart, 1 if it can be so only with
 * a wrong operator, and otherwise 0. */
static int likeness(const oxr_scope *scope, operation own, const oxr_step *other, int partner) {
  const oxr_link *link = &scope->links[own.result];
  if (partner < 0 || !other->is_live || !oxr_is_float(scope->sketches[partner].dtype) ||
      link->natural.count != scope->sketches[partner].count ||
      !reads_the_same(scope, own.step, other))
    return 0;
  if (are_both(own.step, other, "MatMul Gemm")) return 2;
  if (!oxr_same_shape(link->natural.shape, scope->sketches[partner].shape)) return 0;
  if (!oxr_equal(operator_of(own.step), other->node->op_type))
    return are_both(own.step, other, ARITHMETIC);
  /* Optimizers change the layout, and with it what such a node's result holds. */
  return oxr_node_is(other->node, "Transpose") &&
                 oxr_hash_attributes(own.step->node) != oxr_hash_attributes(other->node)
             ? 0
             : 2;
}

static void set_partner(oxr_scope *scope, int value, int partner) {
  oxr_link *link = &scope->links[value];
  if (link->pinned) return;
  link->partner = partner;
  link->reshaped = partner >= 0 && link->natural.known &&
                   link->natural.count == scope->sketches[partner].count &&
                   !oxr_same_shape(link->natural.shape, scope->sketches[partner].shape);
}

/* Whether the operation's weight is a quantized copy of the step's. That tells two products of one
 * input apart where the model's loss hides it in their results. */
static bool has_weight_of(const oxr_scope *scope, const oxr_step *own, const oxr_step *other) {
  const oxr_program *program = scope->candidate.program;
  int value = oxr_operand(own, 1);
  const oxr_tensor *floats = oxr_constant_operand(scope->reference.program, other, 1),
                   *codes = value < 0
                                ? NULL
                                : oxr_value_at(program, oxr_codes_behind(program, value))->constant;
  return floats && codes && oxr_node_is(other->node, PRODUCTS) && oxr_is_float(floats->dtype) &&
         oxr_is_integer(codes->dtype) && floats->count > 0 && floats->count == codes->count &&
         oxr_are_correlated(floats, codes);
}

static bool find_match(const oxr_scope *scope, operation own, match *best) {
  const oxr_program *reference = scope->reference.program;
  size_t slot = (size_t)oxr_value_at(scope->candidate.program, own.result)->slot;
  int source = -1;
  for (size_t i = 0; i < own.step->node->inputs.count && source < 0; i++) {
    int value = activation_at(scope->candidate.program, own.step, i);
    if (value >= 0) source = scope->links[value].partner;
  }
  if (source < 0 || oxr_value_at(reference, source)->consumers.count > MOST_READERS) return false;
  double highest = 0;
  OXR_EACH (index, oxr_value_at(reference, source)->consumers) {
    const oxr_step *other = &reference->steps.items[*index];
    int partner = slot < other->outputs.count ? other->outputs.items[slot] : -1;
    int alike = likeness(scope, own, other, partner);
    if (!alike) continue;
    match found = align(scope, own, other, partner);
    /* The operator counts most, then the weight, oxr_pair's choice, being free, and the distance.
     */
    found.has_weight = has_weight_of(scope, own.step, other);
    double score = 16 * alike + 8 * found.has_weight + 4 * found.has_current +
                   2 * !scope->value_pairs[found.partner] +
                   1 / (1 + oxr_best_distance(scope, found.result, found.partner));
    if (score <= highest) continue;
    highest = score;
    *best = found;
  }
  return highest > 0;
}

/* Returns the value that holds an integer product's result in real numbers, or -1. */
static int scaled_result(const oxr_program *program, const oxr_step *product) {
  const oxr_step *cast = only_reader(program, result_of(product)),
                 *scaling = cast && oxr_node_is(cast->node, "Cast")
                                ? only_reader(program, result_of(cast))
                                : NULL;
  return scaling && oxr_node_is(scaling->node, "Mul") ? result_of(scaling) : -1;
}

/* Optimizers fold a Transpose into the axes of the reduction after it. The results are then equal
 * again. */
static void pair_reduction(oxr_scope *scope, const oxr_step *own, int result) {
  const oxr_program *reference = scope->reference.program;
  int input = oxr_operand(own, 0), source = input < 0 ? -1 : scope->links[input].partner;
  const oxr_step *turn = only_reader(reference, source),
                 *other = turn && oxr_node_is(turn->node, "Transpose")
                              ? only_reader(reference, result_of(turn))
                              : NULL;
  if (other && oxr_starts_any_case(own->node->op_type, "Reduce") &&
      oxr_same_operator(own->node, other->node) && scope->links[result].partner < 0 &&
      !scope->links[result].value_only &&
      oxr_same_shape(scope->links[result].natural.shape, scope->sketches[result_of(other)].shape) &&
      oxr_best_distance(scope, result, result_of(other)) < UNRELATED)
    set_partner(scope, result, result_of(other));
}

/* Quantizers write out an activation such as HardSwish, as its input times a gate. */
static void pair_gated(oxr_scope *scope, const oxr_step *own, int result) {
  for (size_t i = 0; oxr_node_is(own->node, "Mul") && i < 2 && oxr_operand(own, i) >= 0; i++) {
    const oxr_step *other =
        only_reader(scope->reference.program, scope->links[oxr_operand(own, i)].partner);
    if (other && oxr_node_is(other->node, "HardSwish Swish Mish") &&
        scope->links[result].partner < 0 && !scope->links[result].value_only &&
        oxr_same_shape(scope->links[result].natural.shape, scope->sketches[result_of(other)].shape))
      set_partner(scope, result, result_of(other));
  }
}

static void pair_operation(oxr_scope *scope, operation own) {
  const oxr_program *program = scope->candidate.program;
  match found = {0};
  if (own.result < 0 || !is_real_valued(&scope->links[own.result]) ||
      !find_match(scope, own, &found)) {
    if (own.result < 0) return;
    pair_reduction(scope, own.step, own.result);
    pair_gated(scope, own.step, own.result);
    return;
  }
  oxr_link *link = &scope->links[found.result];
  if (link->partner >= 0 && link->partner != found.partner &&
      MUCH_CLOSER * oxr_best_distance(scope, found.result, link->partner) <
          fmin(oxr_best_distance(scope, found.result, found.partner), 1))
    return;
  if (link->value_only && link->partner != found.partner) return;
  for (int value = result_of(own.step); own.is_integer_product && value != found.result;
       value = result_of(only_reader(program, value))) {
    set_partner(scope, value, -1);
    scope->links[value].by_structure = true;
  }
  set_partner(scope, found.result, found.partner);
  scope->value_pairs[found.partner]++;
  link->by_structure = true;
  const oxr_step *next = only_reader(program, found.result);
  if (!next || !oxr_node_is(next->node, "QuantizeLinear") || link->partner != found.partner ||
      scope->links[result_of(next)].scale.scale == 0)
    return;
  set_partner(scope, result_of(next), found.clipped);
  scope->links[result_of(next)].by_structure = true;
}

/* A quantizer has the partner of its input. A weight has none, so that it is judged together with
 * the node that reads it, where any folding shows. */
static void pair_quantizer(oxr_scope *scope, const oxr_step *step) {
  int input = oxr_operand(step, 0), value = result_of(step);
  if (input < 0) return;
  int partner = scope->links[input].partner;
  const oxr_link *link = &scope->links[value];
  bool is_stray = partner < 0 && link->partner >= 0 &&
                  (link->value_only || oxr_best_distance(scope, value, link->partner) > UNRELATED);
  if (oxr_value_at(scope->candidate.program, value)->is_fixed || !is_real_valued(link) || is_stray)
    set_partner(scope, value, -1);
  else if (partner >= 0)
    set_partner(scope, value, partner);
}

/* Unpairs a value that is laid out unlike its partner, as when an optimizer has moved a Transpose.
 * In a float model, equal values later on show that. Here the region that ends there must. */
static void unpair_other_layout(oxr_scope *scope, int value) {
  const oxr_link *link = &scope->links[value];
  if (link->partner >= 0 && !link->by_structure && link->natural.known &&
      !scope->candidate.run->failures.count &&
      !oxr_same_shape(link->natural.shape, scope->sketches[link->partner].shape) &&
      (!link->reshaped || oxr_best_distance(scope, value, link->partner) > UNRELATED))
    set_partner(scope, value, -1);
}

static bool is_quantized(const oxr_program *program) {
  OXR_EACH (step, program->steps)
    if (oxr_is_quantized_node(step->node)) return true;
  return false;
}

void oxr_pair_quantized(oxr_scope *scope) {
  const oxr_program *program = scope->candidate.program;
  size_t count = scope->reference.program->values.count;
  if (!is_quantized(program) || is_quantized(scope->reference.program)) return;
  memset(scope->value_pairs, 0, count * sizeof *scope->value_pairs);
  for (size_t value = 0; value < program->values.count; value++)
    scope->links[value].by_structure = false;
  OXR_EACH (step, program->steps) {
    if (result_of(step) < 0 || scope->links[result_of(step)].by_structure) continue;
    if (oxr_node_is(step->node, ROUND_TRIP))
      pair_quantizer(scope, step);
    else if (oxr_node_is(step->node, "MatMulInteger ConvInteger"))
      pair_operation(scope, (operation){step, scaled_result(program, step), true});
    else
      OXR_EACH (output, step->outputs) pair_operation(scope, (operation){step, *output});
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && !oxr_node_is(step->node, ROUND_TRIP)) unpair_other_layout(scope, *output);
  }
  memset(scope->value_pairs, 0, count * sizeof *scope->value_pairs);
  memset(scope->class_pairs, 0, count * sizeof *scope->class_pairs);
  for (const oxr_link *link = scope->links; link < scope->links + program->values.count; link++) {
    if (link->partner < 0) continue;
    scope->value_pairs[link->partner]++;
    scope->class_pairs[scope->classes[link->partner]]++;
  }
}
