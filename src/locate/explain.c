#include "locate/explain.h"

#include "locate/pairing.h"
#include "model/describe.h"
#include "tensor/describe.h"

/* In a region with more weights than this, codes are fitted only to floats that resemble them. */
enum { FEW_WEIGHTS = 8 };

/* Operators that use at most the type or the shape of their floating-point constants. */
static const char VALUE_BLIND[] =
    "Shape Size CastLike Dropout Resize EyeLike RandomNormalLike RandomUniformLike";

enum { MOST_OPERATORS_LISTED = 8 };

typedef struct node_pair {
  const oxr_isolated_run *isolation;
  const oxr_program *ours, *theirs;
  const oxr_step *own, *other;
  oxr_explanation *result;
} node_pair;

oxr_text *oxr_next_difference(oxr_explanation *explanation) {
  if (explanation->text.size) oxr_text_add(&explanation->text, "; ");
  return &explanation->text;
}

static void add_quoted(oxr_text *text, const char *before, const char *name) {
  oxr_text_add(text, "%s'", before);
  oxr_text_safe(text, name);
  oxr_text_add(text, "'");
}

/* Hashes a graph's operators, attributes and constants, ignoring names and order. */
static uint64_t hash_body(const oxr_graph *graph) {
  uint64_t sum = 0;
  OXR_EACH (initializer, graph->initializers)
    sum += oxr_hash_bytes(initializer->raw_data.data, initializer->raw_data.size);
  OXR_EACH (node, graph->nodes)
    sum += oxr_mix(oxr_hash_text(node->op_type), oxr_hash_attributes(node));
  return sum;
}

static bool branches_swapped(const oxr_node *own, const oxr_node *other) {
  uint64_t hashes[2][2];
  for (int i = 0; i < 4; i++) {
    const oxr_attribute *branch = oxr_find_attribute(&(i / 2 ? other : own)->attributes,
                                                     i % 2 ? "else_branch" : "then_branch");
    if (!branch || !branch->g) return false;
    hashes[i / 2][i % 2] = hash_body(branch->g);
  }
  return hashes[0][0] != hashes[0][1] && hashes[0][0] == hashes[1][1] &&
         hashes[0][1] == hashes[1][0];
}

static oxr_status attribute_value(const node_pair *self, const oxr_program *program,
                                  const oxr_attribute *attribute, oxr_tensor **tensor) {
  *tensor = NULL;
  if (attribute)
    OXR_TRY(oxr_attribute_tensor(program->flat->model, attribute, tensor,
                                 self->isolation->scope->locator->job->error));
  return *tensor ? oxr_tensor_keep(self->isolation->scratch, *tensor) : OXR_OK;
}

static oxr_status compare_attribute(const node_pair *self, const oxr_attribute *ours,
                                    const oxr_attribute *theirs) {
  oxr_tensor *got, *expected;
  OXR_TRY(attribute_value(self, self->ours, ours, &got));
  OXR_TRY(attribute_value(self, self->theirs, theirs, &expected));
  const char *name = ours ? ours->name : theirs->name;
  if (!got && !expected) return OXR_OK;
  oxr_constant_difference difference = {0};
  if (got && expected) {
    /* A converter to float16 rewrites the types that nodes name. */
    if (oxr_among(name, "to dtype stash_type") && oxr_is_float((oxr_dtype)ours->i) &&
        oxr_is_float((oxr_dtype)theirs->i))
      return OXR_OK;
    difference = oxr_compare_constants(expected, got);
    if (!difference.differs) return OXR_OK;
    bool masks = got->count == 1 && expected->count == 1 && oxr_mentions(name, "mask");
    self->result->decisive |= oxr_is_float(got->dtype) && got->count == expected->count && !masks &&
                              !oxr_among(name, "ratio seed momentum");
  }
  self->result->attributes++;
  self->result->attribute = name;
  oxr_text *text = oxr_next_difference(self->result);
  add_quoted(text, "attribute ", name);
  if (got && expected && OXR_MAX(got->count, expected->count) > OXR_TINY_TENSOR) {
    oxr_describe_constant(text, expected, got, difference);
    return OXR_OK;
  }
  oxr_text_add(text, ours ? " is " : " is not set");
  if (ours) oxr_text_attribute(text, self->ours->flat->model, ours);
  oxr_text_add(text, theirs ? ", the reference has " : ", the reference does not set it");
  if (theirs) oxr_text_attribute(text, self->theirs->flat->model, theirs);
  return OXR_OK;
}

static oxr_status compare_attributes(const node_pair *self) {
  const oxr_attributes *ours = &self->own->node->attributes,
                       *theirs = &self->other->node->attributes;
  OXR_EACH (attribute, *ours)
    OXR_TRY(compare_attribute(self, attribute, oxr_find_attribute(theirs, attribute->name)));
  OXR_EACH (attribute, *theirs)
    if (!oxr_find_attribute(ours, attribute->name))
      OXR_TRY(compare_attribute(self, NULL, attribute));
  if (!self->result->wires && self->result->aligned &&
      branches_swapped(self->own->node, self->other->node)) {
    self->result->attributes++;
    self->result->swapped_branches = true;
    oxr_text_add(oxr_next_difference(self->result),
                 "its two branches are the reference's, swapped");
  }
  return OXR_OK;
}

static void explain_wire(const node_pair *self, size_t position, int value, int wanted) {
  const oxr_scope *scope = self->isolation->scope;
  const oxr_step *skipped = oxr_producer(self->theirs, wanted);
  oxr_text *text = oxr_next_difference(self->result);
  self->result->wires++;
  self->result->wire[0] = oxr_value_at(self->ours, value)->name;
  self->result->wire[1] = oxr_value_at(self->theirs, wanted)->name;
  oxr_text_add(text, "input %zu", position);
  add_quoted(text, " reads ", oxr_value_at(self->ours, value)->name);
  if (skipped && !scope->class_pairs[scope->classes[wanted]] &&
      oxr_ids_find(&skipped->inputs, scope->links[value].partner) >= 0) {
    oxr_text_add(text, " without the reference's ");
    oxr_text_node(text, skipped->node);
    oxr_text_add(text, " in between");
    return;
  }
  for (int other = 0; other < (int)self->ours->values.count; other++) {
    if (scope->links[other].partner != wanted) continue;
    add_quoted(text, " instead of ", oxr_value_at(self->ours, other)->name);
    return;
  }
  add_quoted(text, " instead of the reference's ", oxr_value_at(self->theirs, wanted)->name);
}

static void note_constant(oxr_explanation *result, int value, oxr_constant_difference difference) {
  if (!result->constants++) result->constant = value;
  result->self_evident |= difference.sparse;
}

static void compare_operand(const node_pair *self, size_t position) {
  const oxr_scope *scope = self->isolation->scope;
  oxr_explanation *result = self->result;
  int value = oxr_operand(self->own, position),
      wanted = oxr_counterpart_operand(scope, self->own, self->other, position);
  if (value < 0 || wanted < 0) {
    if (value == wanted) return;
    result->wires++;
    oxr_text_add(oxr_next_difference(result),
                 value < 0 ? "it lacks the reference's input %zu"
                           : "it has an input %zu, which the reference lacks",
                 position);
    return;
  }
  const oxr_tensor *got = self->isolation->candidate->values[value],
                   *expected = self->isolation->reference->values[wanted];
  const oxr_value *operand = oxr_value_at(self->ours, value);
  if (scope->links[value].partner == wanted && !scope->links[value].reshaped) return;
  if (!got || !expected) {
    result->aligned = false;
    return;
  }
  oxr_constant_difference difference = oxr_compare_constants(expected, got);
  bool same_shape = oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got));
  result->rounded |= difference.rounded;
  if (!difference.differs && (same_shape || got->count == 1)) return;
  if (!operand->constant) {
    if (scope->links[value].partner >= 0 && difference.differs)
      explain_wire(self, position, value, wanted);
    else
      result->aligned = false;
    return;
  }
  note_constant(result, value, difference);
  bool weights = oxr_value_at(self->theirs, wanted)->is_fixed && difference.differs &&
                 (same_shape || (got->count == 1 && expected->count == 1));
  bool masks = got->count == 1 && weights && oxr_is_float(got->dtype) &&
               oxr_both_masked(-INFINITY, fmax(oxr_tensor_at(got, 0), oxr_tensor_at(expected, 0)));
  result->other_mask |= masks;
  result->decisive |= weights && !masks && (oxr_is_float(got->dtype) || difference.sparse) &&
                      !oxr_node_is(self->own->node, VALUE_BLIND);
  oxr_text *text = oxr_next_difference(result);
  oxr_text_add(text, "input %zu", position);
  if (got->count > OXR_TINY_TENSOR) {
    add_quoted(text, ", ", operand->name);
    oxr_text_add(text, ",");
  }
  oxr_describe_constant(text, expected, got, difference);
}

static oxr_status compare_node_pair(const node_pair *self) {
  oxr_explanation *result = self->result;
  const oxr_node *own = self->own->node, *other = self->other->node;
  result->same_operator = oxr_same_operator(own, other);
  result->aligned = true;
  if (!result->same_operator) {
    add_quoted(&result->text, "the operator is ", own->op_type);
    add_quoted(&result->text, ", the reference has ", other->op_type);
  }
  size_t headline = result->text.size;
  for (size_t i = 0; i < OXR_MAX(own->inputs.count, other->inputs.count); i++)
    compare_operand(self, i);
  if (result->same_operator) return compare_attributes(self);
  /* Different operators take different constants and inputs, so those differences are not reported.
   * They only mean that the two nodes do not correspond. */
  result->aligned &= !result->constants && !result->wires;
  result->text.size = headline;
  result->decisive = result->self_evident = false;
  return OXR_OK;
}

/* Lists the weights that a region reads. For the reference, that includes values computed from
 * weights alone. */
static oxr_status list_weights(oxr_arena *arena, const oxr_program *program,
                               const oxr_region *region, const oxr_execution *run,
                               oxr_ids *weights) {
  OXR_EACH (step, region->steps)
    OXR_EACH (input, program->steps.items[*step].inputs)
      if (*input >= 0 && oxr_value_at(program, *input)->is_fixed && run->values[*input] &&
          run->values[*input]->count > OXR_TINY_TENSOR)
        OXR_TRY(oxr_ids_add_once(arena, weights, *input));
  return OXR_OK;
}

static void compare_zero_point(const oxr_isolated_run *isolation,
                               const oxr_node_comparison *comparison, int weight, double used,
                               oxr_explanation *result) {
  /* The fit finds a zero point to a fraction of a step. */
  static const double MARGIN = 2;
  double declared =
      oxr_declared_zero_point(isolation->candidate->program, &comparison->candidate, weight);
  if (!(fabs(declared - used) > MARGIN)) return;
  note_constant(result, weight, (oxr_constant_difference){.sparse = true});
  result->decisive = true;
  add_quoted(oxr_next_difference(result), "the weight ",
             oxr_value_at(isolation->candidate->program, weight)->name);
  oxr_text_add(&result->text, " is read with the zero point %.0f, but was quantized with %.0f",
               declared, used);
}

static oxr_status compare_weight(const oxr_isolated_run *isolation,
                                 const oxr_node_comparison *comparison, int value,
                                 const oxr_ids *counterparts, oxr_explanation *result) {
  const oxr_tensor *got = isolation->candidate->values[value], *closest = NULL;
  oxr_constant_difference fewest = {.differs = true, .sparse = true, .count = SIZE_MAX};
  OXR_EACH (other, *counterparts) {
    const oxr_tensor *expected = isolation->reference->values[*other];
    if (!oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got))) continue;
    oxr_constant_difference difference = {.differs = true};
    if (oxr_is_float(expected->dtype) && oxr_is_integer(got->dtype) &&
        oxr_dtype_of(got->dtype)->bits <= 8) {
      oxr_excess strays;
      double zero;
      if (counterparts->count > FEW_WEIGHTS && !oxr_are_correlated(expected, got)) continue;
      OXR_TRY(oxr_find_misquantized(isolation->scratch, expected, got, &strays, &zero));
      compare_zero_point(isolation, comparison, value, zero, result);
      difference =
          (oxr_constant_difference){true, strays.count > 0, false, strays.count, strays.worst};
    } else if (isolation->scope->sketches[*other].distinctive) {
      difference = oxr_compare_constants(expected, got);
    }
    result->rounded |= difference.rounded;
    if (!difference.differs) return OXR_OK;
    if (!difference.sparse || difference.count >= fewest.count) continue;
    fewest = difference;
    closest = expected;
  }
  if (!closest) return OXR_OK;
  note_constant(result, value, fewest);
  result->decisive = true;
  add_quoted(oxr_next_difference(result),
             oxr_is_float(got->dtype) == oxr_is_float(closest->dtype) ? "the weight "
                                                                      : "the quantized weight ",
             oxr_value_at(isolation->candidate->program, value)->name);
  oxr_describe_constant(&result->text, closest, got, fewest);
  return OXR_OK;
}

/* Compares the weights of the two regions. A fusion keeps many weights unchanged, so one that is
 * nearly equal to the reference's has been damaged. */
static oxr_status compare_weights(const oxr_isolated_run *isolation,
                                  const oxr_node_comparison *comparison, oxr_explanation *result) {
  oxr_ids ours = {0}, theirs = {0};
  OXR_TRY(list_weights(isolation->scratch, isolation->candidate->program, &comparison->candidate,
                       isolation->candidate, &ours));
  OXR_TRY(list_weights(isolation->scratch, isolation->reference->program, &comparison->reference,
                       isolation->reference, &theirs));
  if (oxr_value_at(isolation->reference->program, comparison->partner)->is_fixed &&
      isolation->reference->values[comparison->partner] &&
      isolation->reference->values[comparison->partner]->count > OXR_TINY_TENSOR)
    OXR_PUSH(isolation->scratch, theirs, comparison->partner);
  /* The candidate may read a weight as it was before the reference transposed it. */
  for (size_t i = 0, direct = theirs.count; i < direct; i++) {
    const oxr_step *maker = oxr_producer(isolation->reference->program, theirs.items[i]);
    if (maker && oxr_constant_operand(isolation->reference->program, maker, 0))
      OXR_TRY(oxr_ids_add_once(isolation->scratch, &theirs, oxr_operand(maker, 0)));
  }
  OXR_EACH (value, ours)
    if (oxr_value_at(isolation->candidate->program, *value)->constant)
      OXR_TRY(compare_weight(isolation, comparison, *value, &theirs, result));
  return OXR_OK;
}

oxr_status oxr_explain(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                       oxr_explanation *explanation) {
  const oxr_explanation blank = {.text.arena = isolation->scratch, .constant = -1};
  node_pair self = {isolation, isolation->candidate->program, isolation->reference->program,
                    .result = explanation};
  self.own = oxr_producer(self.ours, comparison->value);
  self.other =
      comparison->reference.steps.count ? oxr_producer(self.theirs, comparison->partner) : NULL;
  *explanation = blank;
  /* A foreign operator, such as PyTorch's, has operands and attributes that only resemble
   * ONNX's. */
  if (self.other && !(oxr_is_foreign(self.theirs) && *self.other->node->domain))
    OXR_TRY(compare_node_pair(&self));
  if (!explanation->aligned) {
    *explanation = blank;
    OXR_TRY(compare_weights(isolation, comparison, explanation));
  } else if (explanation->constants + explanation->attributes + explanation->wires > 1) {
    /* Several differences that leave the result alone are a rewrite, as Gemm's transB is. */
    explanation->decisive = explanation->self_evident;
  }
  return explanation->text.status;
}

static void list_operators(oxr_text *text, const oxr_program *program, const oxr_region *region) {
  size_t count = region->steps.count, first = count > MOST_OPERATORS_LISTED ? count - 1 : 0;
  if (first) oxr_text_add(text, "region of %zu nodes up to ", count);
  const char *previous = NULL;
  for (size_t i = first; i < count; i++) {
    const oxr_node *node = program->steps.items[region->steps.items[i]].node;
    const char *own = oxr_is_foreign(program)
                          ? oxr_entry_value(&node->origin->written->metadata, OXR_OPERATOR_KEY)
                          : NULL;
    /* The outline of a foreign model may have several nodes for one operator; name it once. */
    if (own && oxr_equal(own, previous)) continue;
    oxr_text_add(text, i > first ? ", " : "");
    oxr_text_safe(text, own ? own : node->op_type);
    previous = own;
  }
}

static bool holds_number(const oxr_isolated_run *isolation, const oxr_region *region,
                         double number) {
  OXR_EACH (index, region->steps) {
    const oxr_step *step = &isolation->reference->program->steps.items[*index];
    OXR_EACH (attribute, step->node->attributes)
      if (attribute->f == number) return true;
    OXR_EACH (input, step->inputs) {
      const oxr_tensor *constant = *input < 0 ? NULL : isolation->reference->values[*input];
      if (constant && constant->count == 1 && oxr_is_real(constant->dtype) &&
          fabs(oxr_tensor_at(constant, 0) - number) <= OXR_NOISE * fabs(number))
        return true;
    }
  }
  return false;
}

void oxr_describe_regions(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                          oxr_text *text) {
  if (comparison->candidate.steps.count > MOST_OPERATORS_LISTED) oxr_text_add(text, "the ");
  if (!comparison->reference.steps.count) {
    bool weight = oxr_value_at(isolation->reference->program, comparison->partner)->constant;
    list_operators(text, isolation->candidate->program, &comparison->candidate);
    if (weight)
      add_quoted(text, " does not give the reference's constant ",
                 oxr_value_at(isolation->reference->program, comparison->partner)->name);
    else
      oxr_text_add(text, " changes a value that the reference passes on as it is");
    return;
  }
  list_operators(text, isolation->candidate->program, &comparison->candidate);
  oxr_text_add(text, " does not give what the reference's ");
  list_operators(text, isolation->reference->program, &comparison->reference);
  oxr_text_add(text, " does");
  if (oxr_is_foreign(isolation->reference->program)) return;
  /* A fused node takes as attributes what the reference has as constants. */
  OXR_EACH (attribute,
            oxr_producer(isolation->candidate->program, comparison->value)->node->attributes) {
    if (attribute->type != OXR_ATTRIBUTE_FLOAT || attribute->f == 1 || attribute->f == 0 ||
        holds_number(isolation, &comparison->reference, attribute->f))
      continue;
    add_quoted(text, "; attribute ", attribute->name);
    oxr_text_add(text, " is %g, a number that those nodes do not have", attribute->f);
  }
}
