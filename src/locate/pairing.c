#include "locate/pairing.h"

/* The scores needed in successive passes. The surest pairs are made first, and are evidence for
 * their neighbours. */
static const double THRESHOLDS[] = {12, 9, 6};

/* Two distances that differ by this factor do not do so by the luck of the samples. */
static const double MUCH_CLOSER = 3;

enum { MOST_SWEEPS = 8, MOST_NEIGHBOURS = 48 };

typedef struct choice {
  const oxr_partner_index *index;
  int value, best;
  double score;
} choice;

static void count_pair(oxr_scope *scope, int partner, int change) {
  if (partner < 0) return;
  scope->class_pairs[scope->classes[partner]] += change;
  scope->value_pairs[partner] += change;
}

static void set_partner(oxr_scope *scope, int value, int partner) {
  oxr_link *link = &scope->links[value];
  count_pair(scope, link->partner, -1);
  link->partner = partner;
  count_pair(scope, partner, 1);
}

bool oxr_skips_activation(const oxr_scope *scope, int value, int partner) {
  const oxr_step *own = oxr_producer(scope->candidate.program, value),
                 *other = oxr_producer(scope->reference.program, partner);
  const oxr_step *before = other && other->inputs.count == 1
                               ? oxr_producer(scope->reference.program, other->inputs.items[0])
                               : NULL;
  return before && own->inputs.count > 1 && oxr_same_operator(own->node, before->node) &&
         !oxr_node_is(other->node, "Cast Identity Transpose Reshape") &&
         !oxr_find_attribute(&own->node->attributes, "activation");
}

static void consider(choice *self, int partner) {
  if (partner < 0 || partner == self->best) return;
  const oxr_link *link = &self->index->scope->links[self->value];
  oxr_affinity affinity = oxr_affinity_of(self->index, self->value, partner);
  /* If the models agree again later, a value that differs is usually another way to the same
   * result, and has no partner. */
  bool allowed =
      affinity.same_value ||
      (!link->value_only && (!link->reconverges || (affinity.in_place && !affinity.taken)) &&
       !oxr_skips_activation(self->index->scope, self->value, partner));
  if (!allowed || affinity.score <= self->score) return;
  self->best = partner;
  self->score = affinity.score;
}

static void consider_class(choice *self, int member) {
  for (int count = 0; member >= 0 && count < MOST_NEIGHBOURS;
       count++, member = self->index->next_in_class[member])
    consider(self, member);
}

/* Considers each value that the reference computes from `source`. If there are many, those that
 * have a partner are skipped. */
static void consider_consumers(choice *self, int source) {
  const oxr_scope *scope = self->index->scope;
  const oxr_program *program = scope->reference.program;
  const oxr_ids *consumers = &oxr_value_at(program, source)->consumers;
  size_t seen = 0;
  OXR_EACH (consumer, *consumers)
    OXR_EACH (output, program->steps.items[*consumer].outputs) {
      if (*output < 0 ||
          (consumers->count > MOST_NEIGHBOURS && scope->class_pairs[scope->classes[*output]]))
        continue;
      if (seen++ > 4 * (size_t)MOST_NEIGHBOURS) return;
      consider(self, *output);
    }
}

static void consider_after_inputs(choice *self, const oxr_step *step, int depth) {
  const oxr_scope *scope = self->index->scope;
  const oxr_program *program = scope->candidate.program;
  OXR_EACH (input, step->inputs) {
    if (*input < 0) continue;
    const oxr_link *link = &scope->links[*input];
    const oxr_value *operand = oxr_value_at(program, *input);
    /* A constant that every layer reads says nothing about which layer this is. */
    if (operand->constant && operand->consumers.count > MOST_NEIGHBOURS) continue;
    int source = link->partner >= 0  ? link->partner
                 : operand->constant ? oxr_find_constant(self->index, &link->natural)
                                     : -1;
    if (source >= 0)
      source = scope->classes[source];
    else if (operand->constant && self->index->names_help)
      source = oxr_map_get(&scope->reference.program->by_name, operand->name);
    else if (operand->producer >= 0 && depth < 2)
      consider_after_inputs(self, oxr_producer(program, *input), depth + 1);
    for (int count = 0; source >= 0 && count < MOST_NEIGHBOURS;
         count++, source = self->index->next_in_class[source])
      consider_consumers(self, source);
  }
}

static int best_partner(const oxr_partner_index *index, int value, double threshold) {
  const oxr_scope *scope = index->scope;
  const oxr_program *program = scope->candidate.program;
  const oxr_value *own = oxr_value_at(program, value);
  choice self = {index, value, -1, threshold - 1e-9};
  consider(&self, scope->links[value].partner);
  consider_class(&self, scope->links[value].nearest);
  if (index->names_help)
    consider(&self, oxr_map_get(&scope->reference.program->by_name, own->name));
  consider_after_inputs(&self, oxr_producer(program, value), 0);
  for (size_t k = 0; k < own->consumers.count && k < MOST_NEIGHBOURS; k++) {
    const oxr_step *other =
        oxr_counterpart_step(scope, &program->steps.items[own->consumers.items[k]]);
    for (size_t i = 0; other && i < other->inputs.count && i < MOST_NEIGHBOURS; i++)
      consider(&self, other->inputs.items[i]);
  }
  return self.best;
}

/* Gives each value its best partner. Returns whether anything changed. */
static bool sweep(const oxr_partner_index *index, double threshold, bool backwards, bool revising) {
  oxr_scope *scope = index->scope;
  const oxr_program *program = scope->candidate.program;
  bool changed = false;
  for (size_t i = 0; i < program->steps.count; i++) {
    OXR_EACH (output, program->steps.items[backwards ? program->steps.count - 1 - i : i].outputs) {
      if (*output < 0 || scope->links[*output].pinned ||
          (scope->links[*output].partner >= 0 && !revising))
        continue;
      int partner = best_partner(index, *output, threshold);
      if (partner < 0 || partner == scope->links[*output].partner) continue;
      set_partner(scope, *output, partner);
      changed = true;
    }
  }
  return changed;
}

/* Whether to pair `value` with `wanted`, the tensor that the reference's consumer reads in its
 * place. A fault can make a tensor equal to some other tensor of the reference, and keeping that
 * pair would blame a later node. */
static bool should_follow_consumer(const oxr_partner_index *index, int value, int wanted) {
  const oxr_scope *scope = index->scope;
  const oxr_link *link = &scope->links[value];
  const oxr_step *own = oxr_producer(scope->candidate.program, value),
                 *other = oxr_producer(scope->reference.program, wanted);
  if (!own || link->pinned || link->value_only || !scope->sketches[wanted].known) return false;
  bool alike = other && oxr_same_operator(own->node, other->node);
  if (link->repaired.known &&
      oxr_is_float(link->repaired.dtype) != oxr_is_float(scope->sketches[wanted].dtype))
    return false;
  /* Do not pair integers of different lengths from different operators, such as a shape and one
   * dimension. */
  if (!alike && link->repaired.known && !oxr_is_float(link->repaired.dtype) &&
      link->repaired.count != scope->sketches[wanted].count)
    return false;
  if (link->partner < 0)
    return !link->reconverges || alike || oxr_best_distance(scope, value, wanted) <= OXR_SAME_VALUE;
  if (oxr_consumers_agree(scope, value, link->partner)) return false;

  /* An inserted node reads the very value whose place it takes. */
  oxr_affinity current = oxr_affinity_of(index, value, link->partner);
  bool sure = current.exact || current.same_value, inserted = false;
  OXR_EACH (input, own->inputs) inserted |= *input >= 0 && scope->links[*input].partner == wanted;
  if (alike ? scope->value_pairs[wanted] : scope->class_pairs[scope->classes[wanted]])
    return inserted && !sure;
  if (oxr_skips_activation(scope, value, wanted)) return false;
  if (!sure || (!current.exact && !link->reconverges) ||
      scope->class_pairs[scope->classes[link->partner]] > 1)
    return true;
  return alike && oxr_ids_find(&other->inputs, link->partner) < 0;
}

static void follow_consumers(const oxr_partner_index *index) {
  oxr_scope *scope = index->scope;
  const oxr_program *program = scope->candidate.program;
  for (size_t i = program->steps.count; i-- > 0;) {
    const oxr_step *own = &program->steps.items[i], *other = oxr_counterpart_step(scope, own);
    if (!other || (!own->is_live && !other->is_live) || !oxr_same_operator(own->node, other->node))
      continue;
    for (size_t position = 0; position < own->node->inputs.count; position++) {
      int value = own->inputs.items[position],
          wanted = oxr_counterpart_operand(scope, own, other, position);
      if (value < 0 || wanted < 0 ||
          (scope->links[value].partner >= 0 && oxr_operands_agree(scope, value, wanted) > 0))
        continue;
      if (should_follow_consumer(index, value, wanted)) set_partner(scope, value, wanted);
    }
  }
}

/* Whether a later value has the same partner and is the better match. A MatMul and the Add after it
 * may both resemble the reference's Gemm, but only the Add corresponds to it. */
static bool is_unfinished(const oxr_partner_index *index, int value) {
  const oxr_scope *scope = index->scope;
  const oxr_program *program = scope->candidate.program;
  int partner = scope->links[value].partner;
  bool continued = false;
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
    const oxr_step *next = &program->steps.items[*consumer];
    OXR_EACH (output, next->outputs)
      continued |= *output >= 0 && scope->links[*output].partner == partner &&
                   !oxr_node_is(next->node, "Cast Identity QuantizeLinear DequantizeLinear");
  }
  if (!continued || oxr_best_distance(scope, value, partner) <= OXR_NOISE) return false;
  const oxr_step *other = oxr_producer(scope->reference.program, partner);
  return !other || !oxr_same_operator(oxr_producer(program, value)->node, other->node);
}

/* Returns an unpaired result of the partner's consumers that is much closer to `value`, or -1. A
 * Gemm reads what the reference's MatMul reads, and resembles it if the bias is small, but it
 * corresponds to the Add. */
static int later_partner(const oxr_scope *scope, int value) {
  const oxr_program *program = scope->reference.program;
  int partner = scope->links[value].partner, later = -1;
  const oxr_ids *consumers = &oxr_value_at(program, partner)->consumers;
  double best = oxr_best_distance(scope, value, partner) / MUCH_CLOSER;
  if (best <= OXR_NOISE / MUCH_CLOSER / 2 || consumers->count > MOST_NEIGHBOURS) return -1;
  OXR_EACH (consumer, *consumers)
    OXR_EACH (output, program->steps.items[*consumer].outputs) {
      if (*output < 0 || scope->class_pairs[scope->classes[*output]] ||
          !scope->sketches[*output].distinctive || oxr_skips_activation(scope, value, *output))
        continue;
      double distance = oxr_best_distance(scope, value, *output);
      if (distance >= best) continue;
      best = distance;
      later = *output;
    }
  return later;
}

static void finish_fusions(oxr_scope *scope) {
  for (int value = 0; value < (int)scope->candidate.program->values.count; value++) {
    if (scope->links[value].pinned || scope->links[value].partner < 0) continue;
    for (int later; (later = later_partner(scope, value)) >= 0;) set_partner(scope, value, later);
  }
}

/* Whether the value has its partner's elements in another shape by design, as a Gemm's flattened
 * input does. If both sides have the same consumer, the other shape is a real difference. */
static bool is_reshaped(const oxr_scope *scope, int value) {
  const oxr_link *link = &scope->links[value];
  const oxr_sketch *ours = link->repaired.known ? &link->repaired : &link->isolated,
                   *theirs = &scope->sketches[link->partner];
  if (!ours->known || ours->count != theirs->count || oxr_same_shape(ours->shape, theirs->shape) ||
      oxr_value_at(scope->candidate.program, value)->is_output)
    return false;
  const oxr_step *own = oxr_producer(scope->candidate.program, value),
                 *other = oxr_producer(scope->reference.program, link->partner);
  bool same_operator = other && oxr_same_operator(own->node, other->node), same_use = false;
  OXR_EACH (next, oxr_value_at(scope->candidate.program, value)->consumers)
    OXR_EACH (theirs_next, oxr_value_at(scope->reference.program, link->partner)->consumers)
      same_use |= oxr_same_operator(scope->candidate.program->steps.items[*next].node,
                                    scope->reference.program->steps.items[*theirs_next].node);
  same_operator &= same_use;
  return link->reconverges || link->value_only ||
         (!same_operator && oxr_best_distance(scope, value, link->partner) < 1);
}

void oxr_pair(const oxr_partner_index *index) {
  oxr_scope *scope = index->scope;
  int count = (int)scope->candidate.program->values.count;
  memset(scope->class_pairs, 0,
         scope->reference.program->values.count * sizeof *scope->class_pairs);
  memset(scope->value_pairs, 0,
         scope->reference.program->values.count * sizeof *scope->class_pairs);
  for (int value = 0; value < count; value++) {
    int partner = scope->links[value].pinned ? scope->links[value].partner : -1;
    scope->links[value].partner = -1;
    set_partner(scope, value, partner);
  }
  double lowest = THRESHOLDS[OXR_COUNT(THRESHOLDS) - 1];
  for (size_t i = 0; i < OXR_COUNT(THRESHOLDS); i++)
    for (int pass = 0; pass < MOST_SWEEPS; pass++)
      if (!sweep(index, THRESHOLDS[i], pass % 2, false) && pass) break;
  sweep(index, lowest, false, true);
  finish_fusions(scope);
  follow_consumers(index);
  for (int value = 0; value < count; value++) {
    oxr_link *link = &scope->links[value];
    if (link->pinned || link->partner < 0) continue;
    if (is_unfinished(index, value))
      set_partner(scope, value, -1);
    else
      link->reshaped = is_reshaped(scope, value);
  }
}
