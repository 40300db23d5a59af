/* Scores the evidence that two values correspond. */
#include "locate/pairing.h"
#include "tensor/describe.h"

/* A pair needs a score of about 6. Two nodes of one operator on the same input reach that, and so
 * does a value that agrees to four digits. No weaker evidence is enough alone. */
static const double SAME_OPERATOR = 2, SAME_ATTRIBUTES = 1, SAME_ACTIVATIONS = 3,
                    OTHER_ACTIVATION = -1.5, SAME_WEIGHT = 4, SAME_CONSTANT = 0.5,
                    SAME_CONSUMER = 4, SAME_CONTEXT = 0.4, SAME_NAME = 3, SAME_SHAPE = 1,
                    OTHER_SHAPE = -1.5, TAKEN = -1, DEAD = -1, CLOSE_VALUE = 2, PER_DIGIT = 1.25,
                    MOST_DIGITS = 7;

/* A mask feeds every layer, and looking at a few of its consumers is enough. */
enum { MOST_CONSUMERS = 32 };

/* Weights that went through a narrower type are still the same weights. */
static const double SAME_IN_LOW_PRECISION = 1e-2;

static const char TRANSPARENT[] = "Cast CastLike Identity Dropout QuantizeLinear DequantizeLinear";
static const char COMMUTATIVE[] =
    "Add Mul Sum Mean Max Min And Or Xor Equal BitwiseAnd BitwiseOr BitwiseXor";

bool oxr_same_operator(const oxr_node *a, const oxr_node *b) {
  return oxr_equal(a->op_type, b->op_type);
}

uint64_t oxr_hash_attributes(const oxr_node *node) {
  uint64_t sum = 0;
  OXR_EACH (attribute, node->attributes) {
    uint64_t hash = oxr_mix(oxr_hash_text(attribute->name), (uint64_t)attribute->i);
    hash = oxr_mix(hash, oxr_hash_bytes(&attribute->f, sizeof attribute->f));
    hash = oxr_mix(hash, oxr_hash_bytes(attribute->s.data, attribute->s.size));
    hash = oxr_mix(hash,
                   oxr_hash_bytes(attribute->ints.items, attribute->ints.count * sizeof(int64_t)));
    sum += oxr_mix(
        hash, oxr_hash_bytes(attribute->floats.items, attribute->floats.count * sizeof(float)));
  }
  return sum;
}

/* Returns the input of the value's producer if that only changes the type; otherwise -1. */
static int look_through(const oxr_program *program, int value) {
  const oxr_step *step = oxr_producer(program, value);
  return step && oxr_node_is(step->node, TRANSPARENT) ? oxr_operand(step, 0) : -1;
}

/* Whether two small tensors of the reference are equal, such as two copies of a shape. */
static bool interchangeable(const oxr_scope *scope, int a, int b) {
  const oxr_sketch *left = &scope->sketches[a], *right = &scope->sketches[b];
  if (scope->classes[a] == scope->classes[b]) return true;
  return left->known && right->known && left->count == left->sample_count &&
         left->hash == right->hash && left->dtype == right->dtype &&
         oxr_same_shape(left->shape, right->shape);
}

int oxr_operands_agree(const oxr_scope *scope, int value, int partner) {
  if (value < 0 || partner < 0) return value == partner ? 1 : 0;
  const oxr_link *link = &scope->links[value];
  if (link->partner >= 0) {
    for (int other = partner; other >= 0; other = look_through(scope->reference.program, other))
      if (interchangeable(scope, link->partner, other)) return 1;
    return -1;
  }
  const oxr_value *own = oxr_value_at(scope->candidate.program, value);
  const oxr_sketch *theirs = &scope->sketches[partner];
  bool low_precision = link->repaired.dtype != theirs->dtype;
  if (own->is_fixed && oxr_distance(scope, &link->repaired, value, partner) <=
                           (low_precision ? SAME_IN_LOW_PRECISION : OXR_NOISE))
    return 1;
  if (own->constant) return -1;
  int source = look_through(scope->candidate.program, value);
  return source < 0 || own->is_fixed ? 0 : oxr_operands_agree(scope, source, partner);
}

int oxr_counterpart_operand(const oxr_scope *scope, const oxr_step *own, const oxr_step *other,
                            size_t position) {
  if (own->node->inputs.count == 2 && other->node->inputs.count == 2 && position < 2 &&
      (oxr_node_is(own->node, COMMUTATIVE) || oxr_node_is(other->node, COMMUTATIVE))) {
    int gain = 0;
    for (size_t i = 0; i < 2; i++)
      gain += oxr_operands_agree(scope, own->inputs.items[i], other->inputs.items[1 - i]) -
              oxr_operands_agree(scope, own->inputs.items[i], other->inputs.items[i]);
    if (gain > 0) position = 1 - position;
  }
  return oxr_operand(other, position);
}

const oxr_step *oxr_counterpart_step(const oxr_scope *scope, const oxr_step *own) {
  OXR_EACH (output, own->outputs)
    if (*output >= 0 && scope->links[*output].partner >= 0)
      return oxr_producer(scope->reference.program, scope->links[*output].partner);
  return NULL;
}

bool oxr_consumers_agree(const oxr_scope *scope, int value, int partner) {
  const oxr_program *program = scope->candidate.program;
  const oxr_ids *consumers = &oxr_value_at(program, value)->consumers;
  for (size_t k = 0; k < consumers->count && k < MOST_CONSUMERS; k++) {
    const oxr_step *own = &program->steps.items[consumers->items[k]],
                   *other = oxr_counterpart_step(scope, own);
    if (!other) continue;
    bool alike = oxr_same_operator(own->node, other->node);
    for (size_t i = 0; alike && i < own->node->inputs.count; i++)
      if (own->inputs.items[i] == value && oxr_counterpart_operand(scope, own, other, i) == partner)
        return true;
    if (alike && oxr_subgraph(own->node, 0) &&
        oxr_ids_find(&own->inputs, value) >= (int)own->node->inputs.count &&
        oxr_ids_find(&other->inputs, partner) >= (int)other->node->inputs.count)
      return true;
  }
  return false;
}

double oxr_best_distance(const oxr_scope *scope, int value, int partner) {
  const oxr_link *link = &scope->links[value];
  double distance = oxr_distance(scope, &link->repaired, value, partner);
  /* The isolated sketch can match a wrong partner if the inputs were paired wrongly, so it is
   * ignored when there is better evidence. */
  if (link->value_only || oxr_distance(scope, &link->repaired, value, link->nearest) <= OXR_NOISE)
    return distance;
  return fmin(distance, oxr_distance(scope, &link->isolated, value, partner));
}

static void weigh_operands(const oxr_scope *scope, const oxr_step *own, const oxr_step *other,
                           oxr_affinity *result) {
  size_t same = 0, different = 0, activations = 0;
  result->exact &= own->inputs.count == other->inputs.count;
  for (size_t i = 0; i < own->inputs.count; i++) {
    int value = own->inputs.items[i], agreement = 0;
    if (value < 0) continue;
    if (i < own->node->inputs.count)
      agreement = oxr_operands_agree(scope, value, oxr_counterpart_operand(scope, own, other, i));
    for (size_t k = other->node->inputs.count;
         i >= own->node->inputs.count && k < other->inputs.count; k++)
      agreement |= oxr_operands_agree(scope, value, other->inputs.items[k]) > 0;
    result->exact &= agreement > 0;
    if (oxr_value_at(scope->candidate.program, value)->is_fixed) {
      if (agreement > 0)
        result->score += scope->links[value].repaired.distinctive &&
                                 scope->links[value].repaired.count > OXR_TINY_TENSOR
                             ? SAME_WEIGHT
                             : SAME_CONSTANT;
    } else {
      activations++;
      same += agreement > 0;
      different += agreement < 0;
    }
  }
  /* The first operand that agrees counts most, since one of the others may be wired wrongly. */
  if (same)
    result->score += SAME_ACTIVATIONS * (2 - 1.0 / (double)same);
  else if (result->exact)
    result->score += SAME_ACTIVATIONS;
  if (different) result->score += OTHER_ACTIVATION;
  result->other_inputs = different && oxr_same_operator(own->node, other->node);
  result->in_place = !different && (same || !activations);
}

static void weigh_nodes(const oxr_partner_index *index, int value, int partner,
                        oxr_affinity *result) {
  const oxr_scope *scope = index->scope;
  const oxr_value *ours = oxr_value_at(scope->candidate.program, value),
                  *theirs = oxr_value_at(scope->reference.program, partner);
  const oxr_step *own = oxr_producer(scope->candidate.program, value),
                 *other = oxr_producer(scope->reference.program, partner);
  if (!own || !other) return;
  bool alike = oxr_same_operator(own->node, other->node);
  if (alike && ours->slot != theirs->slot && !oxr_subgraph(own->node, 0)) return;
  result->exact = alike && ours->slot == theirs->slot &&
                  oxr_hash_attributes(own->node) == oxr_hash_attributes(other->node);
  result->score += (alike && ours->slot == theirs->slot ? SAME_OPERATOR : 0) +
                   (result->exact ? SAME_ATTRIBUTES : 0);
  weigh_operands(scope, own, other, result);
  result->in_place &= ours->slot == theirs->slot;
  for (int depth = 0; depth < OXR_CONTEXT_DEPTH; depth++)
    if (index->contexts[1][ours->producer * OXR_CONTEXT_DEPTH + depth] ==
        index->contexts[0][theirs->producer * OXR_CONTEXT_DEPTH + depth])
      result->score += SAME_CONTEXT;
}

oxr_affinity oxr_affinity_of(const oxr_partner_index *index, int value, int partner) {
  const oxr_scope *scope = index->scope;
  const oxr_link *link = &scope->links[value];
  const oxr_sketch *ours = link->repaired.known ? &link->repaired : &link->isolated,
                   *theirs = &scope->sketches[partner];
  const oxr_value *own = oxr_value_at(scope->candidate.program, value),
                  *other = oxr_value_at(scope->reference.program, partner);
  oxr_affinity result = {0};
  bool kindred = !ours->known || (oxr_is_float(ours->dtype) ||
                                  (link->scale.scale != 0 && oxr_is_float(theirs->dtype))) ==
                                     oxr_is_float(theirs->dtype);
  if (!theirs->known || !kindred) return result;

  weigh_nodes(index, value, partner, &result);
  if (oxr_consumers_agree(scope, value, partner)) result.score += SAME_CONSUMER;
  if (index->names_help && oxr_equal(own->name, other->name)) result.score += SAME_NAME;
  if (ours->known)
    result.score += oxr_same_shape(ours->shape, theirs->shape) ? SAME_SHAPE : OTHER_SHAPE;
  result.taken = scope->value_pairs[partner] > (link->partner == partner);
  if (result.taken) result.score += TAKEN;
  if (own->is_live && !other->is_live) result.score += DEAD;
  /* A fault can make a tensor equal to an earlier one. Equal values therefore earn nothing if the
   * partner is taken and has other inputs. */
  if (result.taken && result.other_inputs) return result;
  double distance = oxr_best_distance(scope, value, partner);
  if (distance < 1 && theirs->distinctive)
    result.score +=
        fmin(-log10(distance), MOST_DIGITS) * PER_DIGIT + (distance < 0.2 ? CLOSE_VALUE : 0);
  else if (distance <= OXR_SAME_VALUE)
    result.score += CLOSE_VALUE;
  result.same_value = distance <= OXR_SAME_VALUE && theirs->distinctive;
  return result;
}
