/* Finds the region on each side: the steps between a pair and the pairs before it. */
#include "base/sort.h"
#include "locate/pairing.h"

static bool ends_candidate_region(const oxr_scope *scope, const oxr_node_comparison *comparison,
                                  int value) {
  (void)comparison;
  return scope->links[value].partner >= 0;
}

static bool ends_reference_region(const oxr_scope *scope, const oxr_node_comparison *comparison,
                                  int value) {
  /* A value that depends only on weights may have been constant-folded in the candidate. */
  if (oxr_value_at(scope->reference.program, value)->is_fixed) return true;
  if (!scope->class_pairs[scope->classes[value]]) return false;
  /* Do not stop at a mere copy of a paired value, such as its Identity; go on to the value
   * itself. */
  const oxr_step *step = oxr_producer(scope->reference.program, value);
  int source = step ? oxr_operand(step, 0) : -1;
  OXR_EACH (own, comparison->candidate.boundary)
    if (scope->links[*own].partner == value) return true;
  return source < 0 || scope->classes[source] != scope->classes[value];
}

/* Collects a region by walking back from a value. `marks` holds, for each value, the last walk that
 * visited it. */
static oxr_status walk(const oxr_scope *scope, oxr_arena *arena, const oxr_program *program,
                       const oxr_node_comparison *comparison,
                       bool (*ends)(const oxr_scope *, const oxr_node_comparison *, int), int start,
                       int *marks, int mark, oxr_region *region) {
  OXR_PUSH(arena, region->steps, oxr_value_at(program, start)->producer);
  for (size_t next = 0; next < region->steps.count; next++) {
    OXR_EACH (input, program->steps.items[region->steps.items[next]].inputs) {
      if (*input < 0 || marks[*input] == mark || oxr_value_at(program, *input)->constant) continue;
      marks[*input] = mark;
      int producer = oxr_value_at(program, *input)->producer;
      if (producer < 0 || ends(scope, comparison, *input))
        OXR_PUSH(arena, region->boundary, *input);
      else
        OXR_PUSH(arena, region->steps, producer);
    }
  }
  oxr_sort_ints(region->steps.items, region->steps.count);
  size_t distinct = 0;
  OXR_EACH (step, region->steps)
    if (!distinct || region->steps.items[distinct - 1] != *step)
      region->steps.items[distinct++] = *step;
  region->steps.count = distinct;
  return OXR_OK;
}

oxr_status oxr_plan_comparison(oxr_scope *scope, oxr_arena *arena, int *marks, int value,
                               oxr_node_comparison *comparison) {
  const oxr_program *reference = scope->reference.program, *candidate = scope->candidate.program;
  const oxr_link *link = &scope->links[value];
  *comparison = (oxr_node_comparison){
      .value = value, .partner = link->partner, .error = NAN, .largest_difference = NAN};
  OXR_TRY(walk(scope, arena, candidate, comparison, ends_candidate_region, value, marks,
               2 * value + 1, &comparison->candidate));

  /* The reference's region is empty if the candidate's region starts from the partner itself. */
  bool empty = !oxr_producer(reference, link->partner);
  comparison->key = oxr_mix((uint64_t)link->partner, link->reshaped);
  OXR_EACH (input, comparison->candidate.boundary) {
    const oxr_link *source = &scope->links[*input];
    empty |= source->partner == link->partner;
    comparison->key = oxr_mix(oxr_mix(comparison->key, (uint64_t)*input),
                              2 * (uint64_t)source->partner + source->reshaped);
  }
  if (!empty)
    return walk(scope, arena, reference, comparison, ends_reference_region, link->partner, marks,
                2 * value + 2, &comparison->reference);
  if (!oxr_value_at(reference, link->partner)->constant)
    OXR_PUSH(arena, comparison->reference.boundary, link->partner);
  return OXR_OK;
}

static bool same_operand(const oxr_scope *scope, int value, int partner) {
  if (value < 0 || partner < 0) return value == partner;
  const oxr_link *link = &scope->links[value];
  const oxr_tensor *ours = oxr_value_at(scope->candidate.program, value)->constant,
                   *theirs = oxr_value_at(scope->reference.program, partner)->constant;
  if (!ours || !theirs)
    return link->partner == partner && !link->reshaped &&
           link->natural.dtype == scope->sketches[partner].dtype;
  bool same = oxr_tensor_identical(ours, theirs);
  oxr_storage_evict(ours->storage, ours->data, ours->size);
  oxr_storage_evict(theirs->storage, theirs->data, theirs->size);
  return same;
}

/* Since this opset, the new versions of these operators have only added element types. */
enum { SETTLED_OPSET = 13, NEWEST_KNOWN_OPSET = 25 };
static const char SETTLED[] =
    "Abs Add Concat Div Erf Exp Expand Gather Gemm Identity Log MatMul Max Min Mul Neg Pow "
    "Reciprocal Relu Sigmoid Slice Softmax Sqrt Squeeze Sub Tanh Transpose Unsqueeze Where";

static bool means_the_same(const oxr_node *node, const oxr_program *one, const oxr_program *other) {
  int64_t a = oxr_opset_version(&one->flat->opsets, node->domain),
          b = oxr_opset_version(&other->flat->opsets, node->domain);
  return a == b || (!*node->domain && OXR_MIN(a, b) >= SETTLED_OPSET &&
                    OXR_MAX(a, b) <= NEWEST_KNOWN_OPSET && oxr_node_is(node, SETTLED));
}

bool oxr_is_same_node(const oxr_scope *scope, const oxr_node_comparison *comparison) {
  const oxr_program *ours = scope->candidate.program, *theirs = scope->reference.program;
  const oxr_step *own = oxr_producer(ours, comparison->value),
                 *other = oxr_producer(theirs, comparison->partner);
  bool same = other && !oxr_is_foreign(theirs) && comparison->candidate.steps.count == 1 &&
              oxr_same_operator(own->node, other->node) &&
              oxr_equal(own->node->domain, other->node->domain) &&
              means_the_same(own->node, ours, theirs) && own->inputs.count == other->inputs.count &&
              own->outputs.count == other->outputs.count &&
              oxr_value_at(ours, comparison->value)->slot ==
                  oxr_value_at(theirs, comparison->partner)->slot &&
              oxr_hash_attributes(own->node) == oxr_hash_attributes(other->node);
  OXR_EACH (attribute, own->node->attributes) same &= oxr_hash_covers(attribute);
  for (size_t i = 0; same && i < own->inputs.count; i++)
    same = same_operand(scope, own->inputs.items[i], other->inputs.items[i]);
  return same;
}

bool oxr_is_identical(const oxr_scope *scope, const oxr_node_comparison *comparison) {
  const oxr_locator *locator = scope->locator;
  const oxr_node *node = oxr_producer(scope->candidate.program, comparison->value)->node;
  return locator->job == locator->reference_job && !oxr_trust_in(locator->job->engine, node) &&
         oxr_is_same_node(scope, comparison);
}
