#include "locate/evidence.h"

#include "reduce/reproducer.h"

static double roundoff_of(const oxr_sketch *sketch) {
  return sketch->known && oxr_is_float(sketch->dtype) ? oxr_roundoff(sketch->dtype) : 0;
}

/* Returns the largest roundoff in the node's subgraphs, judging by the types of their weights. */
static double roundoff_inside(const oxr_node *node) {
  double roundoff = 0;
  const oxr_graph *body;
  for (size_t k = 0; (body = oxr_subgraph(node, k)); k++) {
    OXR_EACH (initializer, body->initializers)
      roundoff = fmax(roundoff, oxr_roundoff((oxr_dtype)initializer->dtype));
    OXR_EACH (inner, body->nodes) roundoff = fmax(roundoff, roundoff_inside(inner));
  }
  return roundoff;
}

/* Returns the roundoff of the narrowest float in either region. */
static double roundoff_in(const oxr_scope *scope, const oxr_node_comparison *comparison) {
  double roundoff = fmax(roundoff_of(&scope->links[comparison->value].isolated),
                         roundoff_of(&scope->sketches[comparison->partner]));
  for (int side = 0; side < 2; side++) {
    const oxr_program *program = side ? scope->candidate.program : scope->reference.program;
    OXR_EACH (index, (side ? &comparison->candidate : &comparison->reference)->steps) {
      const oxr_step *step = &program->steps.items[*index];
      OXR_EACH (value, step->inputs)
        if (*value >= 0)
          roundoff = fmax(roundoff, roundoff_of(side ? &scope->links[*value].repaired
                                                     : &scope->sketches[*value]));
      roundoff = fmax(roundoff, roundoff_inside(step->node));
    }
  }
  return roundoff;
}

/* Returns the bits of the narrowest quantization in either region or in its inputs, or 0. */
static int bits_in(const oxr_scope *scope, const oxr_node_comparison *comparison) {
  int ours = oxr_quantization_bits(scope->candidate.program, &comparison->candidate),
      theirs = oxr_quantization_bits(scope->reference.program, &comparison->reference);
  if (ours || theirs) return ours && theirs ? OXR_MIN(ours, theirs) : ours + theirs;
  OXR_EACH (value, comparison->candidate.boundary) {
    const oxr_link *link = &scope->links[*value];
    if (link->scale.scale != 0 && link->partner >= 0 &&
        oxr_is_float(scope->sketches[link->partner].dtype))
      return 8;
  }
  return 0;
}

static oxr_relation relation_of(const oxr_isolated_run *isolation,
                                const oxr_node_comparison *comparison,
                                const oxr_explanation *explanation, const oxr_evidence *evidence) {
  bool narrow = oxr_is_narrow(evidence->roundoff);
  if (!explanation->aligned) return OXR_REWRITTEN;
  if (!explanation->same_operator) return OXR_OTHER_OPERATOR;
  if (explanation->constants || explanation->wires) return OXR_EDITED;
  /* Converters to narrow types change attributes on purpose. */
  if (explanation->attributes) return narrow ? OXR_OTHER_OPERATOR : OXR_EDITED;
  bool may_have_read_others =
      narrow && oxr_engine_has(isolation->reference->job->engine, OXR_KEEPS_WIDE_RESULTS);
  return !may_have_read_others && evidence->expected->dtype == evidence->got->dtype &&
                 oxr_is_same_node(isolation->scope, comparison)
             ? OXR_SAME_NODES
             : OXR_RETYPED;
}

/* Makes a segment of the region, or with `one_node` of its last step, fed with the run's values.
 * `*complete` is cleared if an input is missing or cannot be stored in a file. */
static oxr_status make_segment(oxr_arena *arena, const oxr_execution *run, const oxr_region *region,
                               bool one_node, int result, oxr_segment *segment, bool *complete) {
  const oxr_program *program = run->program;
  *segment = (oxr_segment){.program = program};
  OXR_PUSH(arena, segment->wanted, result);
  for (size_t i = one_node ? region->steps.count - 1 : 0; i < region->steps.count; i++)
    OXR_PUSH(arena, segment->steps, region->steps.items[i]);
  oxr_ids inputs = {0};
  OXR_EACH (value, *(one_node ? &oxr_producer(program, result)->inputs : &region->boundary))
    if (*value >= 0) OXR_TRY(oxr_ids_add_once(arena, &inputs, *value));
  OXR_EACH (value, inputs) {
    const oxr_tensor *tensor = run->values[*value];
    *complete &= tensor && !oxr_is_sequence(tensor);
    if (tensor && tensor != oxr_value_at(program, *value)->constant)
      OXR_PUSH(arena, segment->feeds, (oxr_feed){*value, tensor});
  }
  return OXR_OK;
}

static oxr_status pair_inputs(const oxr_isolated_run *isolation,
                              const oxr_node_comparison *comparison, oxr_paired_inputs *inputs) {
  const oxr_scope *scope = isolation->scope;
  OXR_EACH (value, comparison->candidate.boundary) {
    int partner = scope->links[*value].partner;
    if (partner < 0) continue;
    /* The reference's region may start from a copy. */
    if (oxr_ids_find(&comparison->reference.boundary, partner) < 0)
      OXR_EACH (other, comparison->reference.boundary)
        if (scope->classes[*other] == scope->classes[partner]) partner = *other;
    const oxr_tensor *original = isolation->reference->values[partner];
    if (original)
      OXR_PUSH(isolation->scratch, *inputs, (oxr_paired_input){*value, partner, original});
  }
  return OXR_OK;
}

oxr_status oxr_gather_evidence(const oxr_isolated_run *isolation,
                               const oxr_node_comparison *comparison,
                               const oxr_explanation *explanation, oxr_evidence *evidence) {
  oxr_segment *segments;
  bool complete = true;
  OXR_NEW(isolation->scratch, segments, 2);
  OXR_TRY(make_segment(isolation->scratch, isolation->candidate, &comparison->candidate, false,
                       comparison->value, &segments[0], &complete));
  OXR_TRY(make_segment(isolation->scratch, isolation->reference, &comparison->reference, false,
                       comparison->partner, &segments[1], &complete));
  evidence->own = (oxr_computation){complete ? isolation->candidate->job : NULL, &segments[0],
                                    comparison->value};
  evidence->reference =
      (oxr_computation){isolation->reference->job, &segments[1], comparison->partner};
  OXR_EACH (value, comparison->reference.boundary)
    if (!isolation->reference->values[*value]) evidence->reference.job = NULL;
  evidence->roundoff = fmax(roundoff_in(isolation->scope, comparison),
                            explanation->rounded ? oxr_roundoff(OXR_BFLOAT16) : 0);
  evidence->bits = bits_in(isolation->scope, comparison);
  if (evidence->bits) OXR_TRY(pair_inputs(isolation, comparison, &evidence->inputs));
  evidence->reshaped = isolation->scope->links[comparison->value].reshaped;
  evidence->relation = relation_of(isolation, comparison, explanation, evidence);
  /* If both sides are the same node, the judge sees every type in the segment and needs no extra
   * roundoff. */
  if (evidence->relation == OXR_SAME_NODES &&
      !oxr_subgraph(oxr_producer(segments->program, comparison->value)->node, 0))
    evidence->roundoff = 0;
  return OXR_OK;
}

bool oxr_reads_overflow(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison) {
  OXR_EACH (value, comparison->candidate.boundary) {
    int partner = isolation->scope->links[*value].partner;
    const oxr_tensor *given = isolation->candidate->values[*value],
                     *original = partner < 0 ? NULL : isolation->reference->values[partner];
    if (!given || !original || given->count != original->count) continue;
    if (oxr_is_integer(given->dtype) && oxr_is_integer(original->dtype) &&
        given->dtype != original->dtype && oxr_count_beyond(original, given, 0, 0).count)
      return true;
    if (!oxr_is_float(original->dtype) || !oxr_is_narrow(oxr_roundoff(given->dtype))) continue;
    for (size_t i = 0; i < given->count; i++) {
      double number = oxr_tensor_at(given, i);
      if (isinf(number) && !oxr_both_masked(oxr_tensor_at(original, i), number)) return true;
    }
  }
  return false;
}

oxr_status oxr_capture_reproducer(const oxr_isolated_run *isolation,
                                  const oxr_node_comparison *comparison, bool one_node,
                                  const oxr_tensor *got, const oxr_reproducer **captured) {
  oxr_locator *locator = isolation->scope->locator;
  const oxr_tensor *expected = isolation->reference->values[comparison->partner];
  oxr_reproducer self = {OXR_DIFFERS_FROM_REFERENCE, .expected = &expected};
  bool complete = true;
  if (!locator->job->options->repro) return OXR_OK;
  OXR_TRY(make_segment(isolation->scratch, isolation->candidate, &comparison->candidate, one_node,
                       comparison->value, &self.segment, &complete));
  if (!oxr_is_foreign(isolation->reference->program))
    OXR_TRY(make_segment(isolation->scratch, isolation->reference, &comparison->reference, one_node,
                         comparison->partner, &self.reference, &complete));
  if (!complete) return OXR_OK;
  OXR_TRY(oxr_type_of(locator->arena, got ? got : expected, true, &self.type));
  if (got && self.type->tensor)
    self.type->tensor->dtype = isolation->scope->links[comparison->value].isolated.dtype;
  return oxr_keep_reproducer(locator->job, locator->arena, &locator->reproducers, &self, captured);
}
