/* Indexes the reference's values by their content. */
#include "base/sort.h"
#include "locate/pairing.h"

/* The search for an equal value starts at the same relative position in the reference, and looks
 * this far to each side. That keeps it linear in very large models. */
enum { SEARCH_RADIUS = 1024 };

/* Sketches further apart than this are unrelated. 4-bit weights are off by a third of it. */
static const double RECOGNIZABLE = 0.4;

static uint64_t class_key(const oxr_sketch *sketch) {
  return oxr_mix(oxr_mix(sketch->hash, sketch->dtype),
                 oxr_hash_bytes(sketch->shape.dims, sketch->shape.rank * sizeof(int64_t)));
}

static int order_of(uint64_t a, uint64_t b, int left, int right) {
  return a != b ? (a > b) - (a < b) : left - right;
}

static int by_class(const void *left, const void *right, void *keys) {
  int a = *(const int *)left, b = *(const int *)right;
  return order_of(((const uint64_t *)keys)[a], ((const uint64_t *)keys)[b], a, b);
}

static int by_count(const void *left, const void *right, void *sketches) {
  int a = *(const int *)left, b = *(const int *)right;
  return order_of(((const oxr_sketch *)sketches)[a].count, ((const oxr_sketch *)sketches)[b].count,
                  a, b);
}

static oxr_status sort_values(oxr_partner_index *index) {
  oxr_scope *scope = index->scope;
  const oxr_program *program = scope->reference.program;
  oxr_ids classified = {0};
  uint64_t *keys;
  OXR_NEW(scope->arena, keys, program->values.count);
  OXR_NEW(scope->arena, index->next_in_class, program->values.count);
  for (int value = 0; value < (int)program->values.count; value++) {
    const oxr_sketch *sketch = &scope->sketches[value];
    scope->classes[value] = value;
    index->next_in_class[value] = -1;
    keys[value] = class_key(sketch);
    /* Masks and shapes are not grouped by content: equal ones are still different tensors in the
     * wiring. */
    if (sketch->distinctive) OXR_PUSH(scope->arena, classified, value);
  }
  if (!classified.count) return OXR_OK;
  oxr_sort_with(classified.items, classified.count, sizeof(int), by_class, keys);
  for (size_t i = 0; i < classified.count; i++) {
    int value = classified.items[i], before = i ? classified.items[i - 1] : -1;
    if (before >= 0 && keys[before] == keys[value]) {
      scope->classes[value] = scope->classes[before];
      index->next_in_class[before] = value;
    } else {
      OXR_PUSH(scope->arena, index->by_size, value);
    }
    if (oxr_value_at(program, value)->constant) OXR_PUSH(scope->arena, index->by_hash, value);
  }
  oxr_sort_with(index->by_size.items, index->by_size.count, sizeof(int), by_count, scope->sketches);
  return OXR_OK;
}

int oxr_find_constant(const oxr_partner_index *index, const oxr_sketch *sketch) {
  uint64_t key = class_key(sketch);
  for (size_t low = 0, high = sketch->distinctive ? index->by_hash.count : 0; low < high;) {
    size_t middle = (low + high) / 2;
    uint64_t found = class_key(&index->scope->sketches[index->by_hash.items[middle]]);
    if (found == key) return index->by_hash.items[middle];
    if (found < key)
      low = middle + 1;
    else
      high = middle;
  }
  return -1;
}

/* Hashes the operators one, two, ... steps after each node, to tell apart nodes that look alike. */
static oxr_status hash_contexts(oxr_arena *arena, const oxr_program *program, uint64_t **contexts) {
  OXR_NEW(arena, *contexts, program->steps.count * OXR_CONTEXT_DEPTH);
  for (size_t i = program->steps.count; i-- > 0;) {
    uint64_t *own = *contexts + i * OXR_CONTEXT_DEPTH;
    OXR_EACH (output, program->steps.items[i].outputs) {
      if (*output < 0) continue;
      OXR_EACH (consumer, oxr_value_at(program, *output)->consumers) {
        const oxr_step *next = &program->steps.items[*consumer];
        uint64_t edge = oxr_mix(oxr_hash_text(next->node->op_type),
                                (uint64_t)oxr_ids_find(&next->inputs, *output));
        for (int depth = 0; depth < OXR_CONTEXT_DEPTH; depth++)
          own[depth] +=
              oxr_mix(edge, depth ? (*contexts)[*consumer * OXR_CONTEXT_DEPTH + depth - 1] : 0);
      }
    }
  }
  return OXR_OK;
}

static bool names_help(const oxr_scope *scope) {
  const oxr_program *reference = scope->reference.program, *candidate = scope->candidate.program;
  size_t shared = 0, alike = 0;
  for (int value = 0; value < (int)candidate->values.count; value++) {
    int namesake = oxr_map_get(&reference->by_name, oxr_value_at(candidate, value)->name);
    const oxr_step *own = oxr_producer(candidate, value),
                   *other = oxr_producer(reference, namesake);
    if (!own || !other) continue;
    const oxr_sketch *sketch = &scope->links[value].natural;
    shared++;
    alike += oxr_same_operator(own->node, other->node) ||
             (sketch->distinctive && oxr_distance(scope, sketch, value, namesake) < RECOGNIZABLE);
  }
  return 4 * alike >= 3 * shared;
}

oxr_status oxr_build_index(oxr_scope *scope, oxr_partner_index *index) {
  *index = (oxr_partner_index){.scope = scope, .names_help = names_help(scope)};
  OXR_TRY(sort_values(index));
  OXR_TRY(hash_contexts(scope->arena, scope->reference.program, &index->contexts[0]));
  return hash_contexts(scope->arena, scope->candidate.program, &index->contexts[1]);
}

/* Returns the lower bound in `by_size` of a value with this element count and number. */
static size_t position_of(const oxr_partner_index *index, size_t count, int value) {
  size_t low = 0, high = index->by_size.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    int other = index->by_size.items[middle];
    if (order_of(index->scope->sketches[other].count, count, other, value) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* Searches the reference for a value closer than `*best`, and updates `*nearest` and `*best`. In a
 * tie, the one with the same shape wins. */
static void search(const oxr_partner_index *index, int value, const oxr_sketch *sketch,
                   int *nearest, double *best) {
  const oxr_scope *scope = index->scope;
  if (!sketch->distinctive) return;
  size_t pace = (size_t)value * scope->reference.program->values.count /
                scope->candidate.program->values.count;
  size_t first = position_of(index, sketch->count, 0),
         end = position_of(index, sketch->count + 1, 0),
         middle = position_of(index, sketch->count, (int)pace);
  for (size_t step = 0; step < 2 * (size_t)SEARCH_RADIUS && step < 2 * (end - first); step++) {
    size_t at = step % 2 ? middle - 1 - step / 2 : middle + step / 2;
    if (at < first || at >= end) continue;
    int other = index->by_size.items[at];
    bool same_shape = oxr_same_shape(scope->sketches[other].shape, sketch->shape);
    double distance =
        oxr_sketch_distance(&scope->sketches[other], sketch, scope->links[value].scale, *best);
    if (distance > *best || (distance == *best && !same_shape)) continue;
    *nearest = other;
    *best = distance;
    if (distance == 0 && same_shape) return;
  }
}

/* Whether the result equals one of the step's operands. A residual sum does if its branch is all
 * zeros, and then matches a tensor of the reference although the branch is wrong. */
static bool passes_operand_on(const oxr_scope *scope, const oxr_step *step,
                              const oxr_sketch *result) {
  size_t activations = 0;
  bool passes = false;
  OXR_EACH (input, step->inputs) {
    const oxr_sketch *operand = *input < 0 ? NULL : &scope->links[*input].repaired;
    if (!operand || oxr_value_at(scope->candidate.program, *input)->is_fixed ||
        !oxr_is_float(operand->dtype))
      continue;
    activations += operand->count == result->count;
    passes |= operand->hash == result->hash;
  }
  return passes && activations > 1;
}

/* Whether the value is all zeros, as is all that follows it. A saturated sigmoid gives that
 * whatever came before, so it is no sign that the models agree again. */
static bool is_blank(const oxr_scope *scope, int value) {
  const oxr_program *program = scope->candidate.program;
  const oxr_link *link = &scope->links[value];
  bool blank = link->repaired.sample_count > 1 &&
               (oxr_is_float(link->repaired.dtype) || link->scale.scale != 0);
  for (size_t i = 0; blank && i < link->repaired.sample_count; i++)
    blank = link->repaired.samples[i] == link->scale.zero;
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers)
    OXR_EACH (next, program->steps.items[*consumer].outputs)
      blank &= *next < 0 || scope->links[*next].blank;
  return blank;
}

void oxr_find_nearest(const oxr_partner_index *index) {
  oxr_scope *scope = index->scope;
  const oxr_program *program = scope->candidate.program;
  for (size_t i = program->steps.count; i-- > 0;) {
    OXR_EACH (output, program->steps.items[i].outputs) {
      if (*output < 0) continue;
      oxr_link *link = &scope->links[*output];
      /* The values after a confirmed fault agree only because it was repaired. */
      if (link->confirmed) continue;
      double best = RECOGNIZABLE;
      link->nearest = -1;
      search(index, *output, &link->repaired, &link->nearest, &best);
      link->matches = best <= OXR_NOISE &&
                      oxr_same_shape(link->repaired.shape, scope->sketches[link->nearest].shape) &&
                      !passes_operand_on(scope, &program->steps.items[i], &link->repaired);
      if (best > OXR_NOISE && link->isolated.hash != link->repaired.hash)
        search(index, *output, &link->isolated, &link->nearest, &best);

      link->blank = is_blank(scope, *output);
      link->reconverges = link->repaired.known && oxr_value_at(program, *output)->is_live;
      for (size_t k = 0; oxr_value_at(program, *output)->is_output && k < scope->outputs.count;
           k++) {
        if (scope->outputs.items[k] != *output) continue;
        int expected = scope->reference.program->outputs.items[k];
        link->matches = oxr_distance(scope, &link->repaired, *output, expected) <= OXR_NOISE &&
                        oxr_same_shape(link->repaired.shape, scope->sketches[expected].shape);
        link->reconverges = false;
      }
      OXR_EACH (consumer, oxr_value_at(program, *output)->consumers)
        OXR_EACH (next, program->steps.items[*consumer].outputs)
          link->reconverges &= *next < 0 || !oxr_value_at(program, *next)->is_live ||
                               (scope->links[*next].matches && !scope->links[*next].blank) ||
                               scope->links[*next].reconverges;
    }
  }
}
