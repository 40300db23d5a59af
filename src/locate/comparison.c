/* Making one comparison: explaining the nodes, asking the judge, and looking inside control flow.
 */
#include "locate/blame.h"
#include "locate/evidence.h"

static oxr_status judge_failure(const oxr_assessment *self) {
  OXR_EACH (step, self->comparison->candidate.steps) {
    const oxr_failure *failure = oxr_execution_failure(self->isolation->candidate, *step);
    if (!failure) continue;
    self->comparison->status = OXR_FAILS;
    return oxr_draft_finding_of(self, failure);
  }
  return OXR_OK;
}

/* Converts quantized results to real numbers. A DequantizeLinear is compared with its own
 * dequantized input, so that the quantization loss is not counted twice. */
static oxr_status decode_quantization(oxr_assessment *self) {
  const oxr_isolated_run *isolation = self->isolation;
  oxr_evidence *evidence = &self->evidence;
  oxr_explanation *explanation = &self->explanation;
  const oxr_link *link = &isolation->scope->links[self->comparison->value];
  const oxr_step *step = oxr_producer(isolation->candidate->program, self->comparison->value);
  int source = oxr_node_is(step->node, "DequantizeLinear") ? oxr_operand(step, 0) : -1;
  if (!oxr_is_float(evidence->expected->dtype)) return OXR_OK;
  if (link->scale.scale != 0 && oxr_is_integer(evidence->got->dtype)) {
    oxr_tensor *real = oxr_dequantize(evidence->got, link->scale);
    evidence->got = real;
    return oxr_tensor_keep(isolation->scratch, real);
  }
  const oxr_link *before = source < 0 ? NULL : &isolation->scope->links[source];
  if (!before || before->partner != link->partner || before->scale.scale == 0 ||
      !isolation->candidate->values[source])
    return OXR_OK;
  oxr_tensor *real = oxr_dequantize(isolation->candidate->values[source], before->scale);
  OXR_TRY(oxr_tensor_keep(isolation->scratch, real));
  evidence->expected = real;
  if (oxr_output_error(real, evidence->got) <= OXR_NOISE + 2 * oxr_roundoff(evidence->got->dtype))
    return OXR_OK;
  explanation->decisive = explanation->self_evident = true;
  oxr_text_add(oxr_next_difference(explanation),
               "it does not use the scale %g and zero point %g of ", before->scale.scale,
               before->scale.zero);
  oxr_text_node(&explanation->text, oxr_producer(isolation->candidate->program, source)->node);
  return OXR_OK;
}

static void overrule(oxr_ruling *ruling, oxr_grade grade, oxr_reason reason) {
  ruling->grade = grade;
  ruling->reason = reason;
}

/* Asks the judge for a ruling on the two tensors, and overrules it where comparing the nodes gave
 * better evidence. */
static oxr_status rule_by_rounding(oxr_assessment *self) {
  const oxr_isolated_run *isolation = self->isolation;
  oxr_node_comparison *comparison = self->comparison;
  oxr_ruling *ruling = &self->ruling;
  OXR_TRY(oxr_judge_node(&self->evidence, ruling));
  comparison->is_narrow = oxr_is_narrow(fmax(self->evidence.roundoff, ruling->roundoff));
  if (ruling->reason == OXR_WHY_SHAPE_DIFFERS) return OXR_OK;
  /* Identical nodes cannot be at fault. They can differ if the engine passed the reference an
   * unrounded input (OXR_KEEPS_WIDE_RESULTS). */
  if (ruling->error > 0 && oxr_is_identical(isolation->scope, comparison))
    overrule(ruling, OXR_ACCURATE, OXR_NO_REASON);
  /* Rounding in a narrow type is reported as a note. */
  if (ruling->grade == OXR_ACCURATE && ruling->reason == OXR_WHY_ROUNDING &&
      comparison->is_narrow && ruling->error > OXR_FLOAT32_LIMIT)
    ruling->grade = OXR_EXPECTED_LOSS;
  /* An overflow is reported once, where it happens. */
  if (ruling->grade >= OXR_EXPECTED_LOSS && oxr_reads_overflow(isolation, comparison))
    overrule(ruling, OXR_NOT_JUDGED, OXR_NO_REASON);
  if (self->explanation.decisive && ruling->grade < OXR_WRONG)
    overrule(ruling, OXR_WRONG, OXR_WHY_VALUE_DIFFERS);
  comparison->is_rounded = oxr_is_float(self->evidence.expected->dtype) &&
                           oxr_is_float(self->evidence.got->dtype) &&
                           ruling->grade < OXR_HEAVY_LOSS && oxr_is_rounding(ruling->reason);
  if (comparison->is_rounded && isolation->scope->drift_limit > 0)
    OXR_TRY(oxr_test_hidden_error(isolation, comparison, &self->evidence, ruling));
  if (ruling->grade == OXR_WRONG && self->explanation.other_mask) ruling->grade = OXR_HEAVY_LOSS;
  return OXR_OK;
}

static oxr_status rule(oxr_assessment *self) {
  const oxr_options *options = self->isolation->scope->locator->job->options;
  oxr_ruling *ruling = &self->ruling;
  OXR_TRY(decode_quantization(self));
  OXR_TRY(
      oxr_gather_evidence(self->isolation, self->comparison, &self->explanation, &self->evidence));
  if (options->fixed_tolerance)
    *ruling = oxr_judge_by_tolerance(&self->evidence, options->atol, options->rtol);
  else
    OXR_TRY(rule_by_rounding(self));
  if (ruling->reason == OXR_WHY_SHAPE_DIFFERS) return OXR_OK;
  self->comparison->error = ruling->error;
  self->comparison->largest_difference = ruling->sums.largest_difference;
  self->comparison->real_valued = oxr_is_float(self->evidence.expected->dtype);
  /* NaN on both sides hides whatever the node does. */
  if (ruling->grade == OXR_ACCURATE && ruling->sums.count &&
      ruling->sums.both_nan == ruling->sums.count)
    ruling->grade = OXR_NOT_JUDGED;
  return OXR_OK;
}

static oxr_trust least_trust(const oxr_execution *run, const oxr_region *region) {
  oxr_trust least = OXR_OWN_RESULT;
  OXR_EACH (step, region->steps)
    least = OXR_MAX(least, oxr_trust_in(run->job->engine, run->program->steps.items[*step].node));
  return least;
}

/* Marks the result as not judged if the comparison proves nothing: it agrees only because the
 * fallback engine computed it, or differs only by random numbers. */
static oxr_status discount_untrusted(oxr_assessment *self) {
  const oxr_isolated_run *isolation = self->isolation;
  oxr_ruling *ruling = &self->ruling;
  oxr_trust trust = OXR_MAX(least_trust(isolation->reference, &self->comparison->reference),
                            least_trust(isolation->candidate, &self->comparison->candidate));
  /* With --rounding none, random numbers may be drawn in float64, which gives other numbers. */
  bool comparable =
      trust == OXR_BORROWED || (trust == OXR_DRAWN_ALIKE &&
                                !oxr_equal(isolation->candidate->job->options->rounding, "none"));
  if (trust == OXR_OWN_RESULT ||
      (ruling->grade >= OXR_HEAVY_LOSS && (comparable || ruling->reason == OXR_WHY_SHAPE_DIFFERS)))
    return OXR_OK;
  ruling->grade = OXR_NOT_JUDGED;
  return trust == OXR_DRAWN_ALIKE
             ? OXR_OK
             : oxr_leave_unchecked(isolation->scope->locator->report, OXR_WHY_NO_SECOND_OPINION);
}

/* Compares the bodies of a control-flow node, whose difference may be a fault inside or rounding
 * that adds up over iterations. Sets `*fault_inside` if the bodies' findings replace the node's
 * own. */
static oxr_status look_inside(oxr_assessment *self, bool *fault_inside) {
  oxr_node_comparison *comparison = self->comparison;
  bool differs = self->ruling.grade >= OXR_HEAVY_LOSS;
  if (!self->explanation.swapped_branches)
    OXR_TRY(oxr_descend(self->isolation, comparison, differs, &comparison->descent));
  if (!comparison->descent || (self->explanation.text.size && differs)) return OXR_OK;
  OXR_EACH (finding, comparison->descent->findings) *fault_inside |= finding->is_fault;
  if (*fault_inside) {
    comparison->status = OXR_DIFFERS;
    comparison->one_to_one = comparison->self_evident = true;
  } else if (differs && self->evidence.got && comparison->descent->thorough &&
             isfinite(comparison->error) && self->ruling.reason != OXR_WHY_BEYOND_TOLERANCE) {
    overrule(&self->ruling, OXR_EXPECTED_LOSS, OXR_WHY_LOOP_ROUNDING);
  }
  return OXR_OK;
}

/* Keeps the candidate's result, so that oxr_measure_effect can use it later. */
static oxr_status keep_result(const oxr_assessment *self) {
  oxr_scope *scope = self->isolation->scope;
  const oxr_tensor *expected = self->evidence.expected, *got = self->evidence.got;
  if (scope->nested || !scope->all_cached || !got || !oxr_is_real(got->dtype) ||
      !oxr_is_real(expected->dtype))
    return OXR_OK;
  return oxr_as_reference(self->isolation, scope->arena, self->comparison, got,
                          &self->comparison->got);
}

oxr_status oxr_compare_node(const oxr_isolated_run *isolation, oxr_node_comparison *comparison,
                            const oxr_tensor *got) {
  static const oxr_comparison_status OF_GRADE[] = {
      [OXR_ACCURATE] = OXR_AGREES,     [OXR_NO_RIGHT_ANSWER] = OXR_UNCHECKED,
      [OXR_EXPECTED_LOSS] = OXR_LOSES, [OXR_NOT_JUDGED] = OXR_UNCHECKED,
      [OXR_HEAVY_LOSS] = OXR_DIFFERS,  [OXR_WRONG] = OXR_DIFFERS};
  oxr_assessment self = {isolation, comparison,
                         .evidence = {isolation->reference->values[comparison->partner], got},
                         .ruling = {OXR_WRONG}};
  const oxr_explanation *explanation = &self.explanation;
  if (!self.evidence.expected) return OXR_OK;
  OXR_TRY(oxr_explain(isolation, comparison, &self.explanation));
  comparison->one_to_one = explanation->aligned && !explanation->other_mask &&
                           !(explanation->wires && comparison->reference.steps.count > 2);
  if (got) {
    OXR_TRY(rule(&self));
    OXR_TRY(discount_untrusted(&self));
    comparison->relation = self.evidence.relation;
  }
  isolation->scope->locator->has_undefined_result |= self.ruling.grade == OXR_NO_RIGHT_ANSWER;
  comparison->self_evident = explanation->self_evident;
  comparison->decisive = explanation->decisive;
  comparison->edited_constant = explanation->constant;
  bool fault_inside = false;
  OXR_TRY(look_inside(&self, &fault_inside));
  if (self.ruling.grade >= OXR_HEAVY_LOSS || fault_inside) OXR_TRY(keep_result(&self));
  if (fault_inside) return OXR_OK;
  if (!got) return judge_failure(&self);
  comparison->status = OF_GRADE[self.ruling.grade];
  if (comparison->status == OXR_DIFFERS && !explanation->decisive && comparison->error > 0)
    OXR_TRY(oxr_narrow(isolation, comparison));
  return comparison->status >= OXR_LOSES ? oxr_draft_finding_of(&self, NULL) : OXR_OK;
}
