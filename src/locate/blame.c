#include "locate/blame.h"

#include "findings/page_data.h"
#include "locate/evidence.h"
#include "tensor/describe.h"

/* Whether the step is shape arithmetic, or has another result that is right. A region needs such a
 * step, but it is seldom at fault. */
static bool is_auxiliary(const oxr_scope *scope, const oxr_step *step) {
  OXR_EACH (output, step->outputs) {
    const oxr_link *link = *output < 0 ? NULL : &scope->links[*output];
    bool converts_indices = link && oxr_node_is(step->node, "Cast") &&
                            oxr_is_integer(link->repaired.dtype) &&
                            oxr_is_integer(scope->links[step->inputs.items[0]].repaired.dtype);
    if (converts_indices || (link && link->comparison && link->comparison->status == OXR_AGREES))
      return true;
  }
  OXR_EACH (output, step->outputs) {
    const oxr_sketch *sketch = *output < 0 ? NULL : &scope->links[*output].repaired;
    if (sketch &&
        (!sketch->known || oxr_is_float(sketch->dtype) || sketch->count > OXR_TINY_TENSOR))
      return false;
  }
  return true;
}

static bool reads(const oxr_step *step, int value) {
  return value >= 0 && oxr_ids_find(&step->inputs, value) >= 0;
}

/* Returns the function call that supplies a node's attribute or operand, or NULL. */
static const oxr_node *supplying_call(const oxr_node *node, const char *attribute,
                                      const char *operand) {
  const oxr_node *supplier = NULL, *written = node->origin->written;
  for (const oxr_origin *around = node->origin->inside; around; around = around->inside) {
    if (!around->call) continue;
    const oxr_attribute *reference =
        attribute ? oxr_find_attribute(&written->attributes, attribute) : NULL;
    attribute = reference && oxr_find_attribute(&around->written->attributes, reference->refers_to)
                    ? reference->refers_to
                    : NULL;
    bool passed = attribute != NULL;
    OXR_EACH (input, around->call->inputs) passed |= operand && oxr_equal(*input, operand);
    if (!passed) break;
    supplier = around->call;
    written = around->written;
  }
  return supplier;
}

/* Sets the nodes to blame, the last one first, and the cause. */
static oxr_status choose_nodes(const oxr_isolated_run *isolation,
                               const oxr_node_comparison *comparison,
                               const oxr_explanation *explanation, oxr_draft_finding *finding) {
  const oxr_scope *scope = isolation->scope;
  const oxr_program *program = scope->candidate.program;
  oxr_arena *arena = &scope->locator->report->arena;
  const oxr_ids *steps = &comparison->candidate.steps;
  bool other_argument =
      explanation->wire[1] &&
      supplying_call(oxr_producer(scope->reference.program, comparison->partner)->node, NULL,
                     explanation->wire[1]);
  const char *operand = explanation->constants ? oxr_value_at(program, explanation->constant)->name
                        : other_argument       ? explanation->wire[0]
                                               : NULL;
  const oxr_node *call = explanation->aligned
                             ? supplying_call(oxr_producer(program, comparison->value)->node,
                                              explanation->attribute, operand)
                             : NULL;
  if (call) OXR_PUSH(arena, finding->nodes, call);
  for (size_t i = steps->count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[steps->items[i]];
    bool last = i == steps->count - 1;
    bool blamed = explanation->aligned     ? last
                  : explanation->constants ? reads(step, explanation->constant)
                                           : last || !is_auxiliary(scope, step);
    if (blamed) OXR_PUSH(arena, finding->nodes, step->node);
  }
  finding->cause = finding->nodes.items[0]->origin->written;
  if (explanation->constants != 1 || explanation->attributes || explanation->wires) return OXR_OK;
  const oxr_value *constant = oxr_value_at(program, explanation->constant);
  finding->holder = constant->holder;
  finding->cause =
      constant->holder ? (const void *)constant->holder->origin->written : constant->name;
  return OXR_OK;
}

static void describe_values(oxr_text *text, const oxr_evidence *evidence,
                            const oxr_ruling *ruling) {
  const oxr_comparison *sums = &ruling->sums;
  size_t mismatches = sums->nan_mismatches + sums->infinity_mismatches, at = ruling->at;
  if (mismatches)
    oxr_text_add(text, "%zu of %zu elements are NaN or infinite on one side only; ", mismatches,
                 sums->count);
  if (!oxr_is_real(evidence->got->dtype)) {
    oxr_text_add(text, "item %zu of the result differs", at);
    return;
  }
  oxr_text_add(text, evidence->got->rank ? "the result at " : "the result");
  if (evidence->got->rank) oxr_text_position(text, evidence->got, at);
  double got = oxr_tensor_at(evidence->got, at), expected = oxr_tensor_at(evidence->expected, at);
  oxr_text_add(text, " is %.6g, the reference has %.6g", isnan(got) ? NAN : got,
               isnan(expected) ? NAN : expected);
}

static void describe_fault(const oxr_assessment *self, oxr_text *text) {
  const oxr_explanation *explanation = &self->explanation;
  const oxr_evidence *evidence = &self->evidence;
  oxr_reason reason = self->ruling.reason;
  bool of_type =
      reason == OXR_WHY_OVERFLOW || oxr_is_rounding(reason) || oxr_is_quantization(reason);
  if (explanation->text.size)
    oxr_text_bytes(text, explanation->text.data, explanation->text.size);
  else if (explanation->aligned && !of_type)
    oxr_text_add(text, "the node is written like the reference's, yet gives another result");
  else if (!of_type)
    oxr_describe_regions(self->isolation, self->comparison, text);
  oxr_text_ruling(text, &self->ruling, text->size ? "; " : "");
  if (reason == OXR_WHY_SHAPE_DIFFERS) {
    oxr_text_add(text, "\nthe result is ");
    oxr_text_type(text, evidence->got);
    oxr_text_add(text, ", the reference has ");
    oxr_text_type(text, evidence->expected);
  } else if (self->comparison->error == 0) {
    oxr_text_add(text, "\nwith these inputs the result is still the same");
  } else if (!explanation->text.size || isinf(self->comparison->error)) {
    oxr_text_add(text, text->size ? "\n" : "");
    describe_values(text, evidence, &self->ruling);
  }
}

/* Returns the finding's reason. A wrong value is attributed to what differs between the nodes, if
 * anything does. */
static oxr_reason reason_of(const oxr_assessment *self) {
  const oxr_explanation *explanation = &self->explanation;
  if (self->ruling.reason != OXR_WHY_VALUE_DIFFERS) return self->ruling.reason;
  return explanation->wires                          ? OXR_WHY_WIRE_DIFFERS
         : explanation->constants                    ? OXR_WHY_WEIGHT_DIFFERS
         : explanation->attributes                   ? OXR_WHY_ATTRIBUTE_DIFFERS
         : self->evidence.relation == OXR_SAME_NODES ? OXR_WHY_ENGINES_DIFFER
                                                     : OXR_WHY_VALUE_DIFFERS;
}

oxr_status oxr_draft_finding_of(const oxr_assessment *self, const oxr_failure *failure) {
  const oxr_isolated_run *isolation = self->isolation;
  const oxr_explanation *explanation = &self->explanation;
  const oxr_program *program = isolation->candidate->program;
  oxr_report *report = isolation->scope->locator->report;
  oxr_node_comparison *comparison = self->comparison;
  const oxr_step *counterpart = oxr_producer(isolation->reference->program, comparison->partner);
  oxr_draft_finding *finding = &comparison->finding;
  *finding = oxr_new_finding(failure ? oxr_failure_reason(failure->outcome) : reason_of(self),
                             comparison->status >= OXR_DIFFERS, NULL);
  finding->error = comparison->error;
  finding->counterpart = counterpart ? counterpart->node : NULL;
  finding->needs_harm = self->ruling.grade == OXR_HEAVY_LOSS;
  oxr_text text = {.arena = &report->arena};
  if (failure) {
    const oxr_node *node = program->steps.items[failure->step].node;
    OXR_PUSH(text.arena, finding->nodes, node);
    finding->cause = node->origin->written;
    oxr_text_bytes(&text, explanation->text.data, explanation->text.size);
    oxr_text_add(&text, text.size ? "\nit " : "it ");
    oxr_text_failure(&text, failure);
  } else if (finding->is_fault) {
    describe_fault(self, &text);
  } else {
    oxr_text_add(&text, "%s adds a relative error of %.2g", oxr_reason_kind(finding->reason),
                 comparison->error);
    oxr_text_ruling(&text, &self->ruling, ": ");
  }
  if (!failure) OXR_TRY(choose_nodes(isolation, comparison, explanation, finding));
  OXR_NEED(finding->message = oxr_text_string(&text));
  OXR_PUSH(text.arena, finding->values, comparison->value);
  if (!finding->is_fault) return OXR_OK;
  const oxr_node *written = oxr_producer(program, comparison->value)->node->origin->written;
  OXR_TRY(oxr_add_error_map(report,
                            written->outputs.items[oxr_value_at(program, comparison->value)->slot],
                            self->evidence.expected, self->evidence.got));
  bool one_node = explanation->aligned && !explanation->wires;
  return oxr_capture_reproducer(isolation, comparison, one_node, self->evidence.got,
                                &finding->reproducer);
}

oxr_status oxr_draft_hidden_edit(const oxr_assessment *self) {
  const oxr_explanation *explanation = &self->explanation;
  oxr_scope *scope = self->isolation->scope;
  if (!scope->nested || !explanation->aligned || !explanation->text.size) return OXR_OK;
  oxr_assessment differing = *self;
  differing.ruling.reason = OXR_WHY_VALUE_DIFFERS;
  self->comparison->finding =
      oxr_new_finding(reason_of(&differing), true,
                      oxr_copy_text(&scope->locator->report->arena, explanation->text.data,
                                    explanation->text.size));
  return self->comparison->finding.message ? OXR_OK : OXR_NO_MEMORY;
}
