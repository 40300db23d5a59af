/* Turns a scope's comparisons and failures into findings, one for each cause. */
#include "locate/conversion.h"
#include "locate/rows.h"
#include "tensor/describe.h"

static oxr_arena *lasting(const oxr_scope *scope) { return &scope->locator->report->arena; }

static bool reference_fails_too(const oxr_scope *scope, const oxr_node *node) {
  OXR_EACH (failure, scope->reference.run->failures)
    if (oxr_equal(scope->reference.program->steps.items[failure->step].node->op_type,
                  node->op_type))
      return true;
  return false;
}

/* Whether a difference is only another way to the same result: nothing after it differs, and no
 * edit caused it. Examples are a shape written with -1, a mask before it is broadcast, and a
 * softmax without its shift. */
static bool is_harmless(const oxr_link *link, bool live) {
  const oxr_node_comparison *comparison = link->comparison;
  return (link->reconverges || (!live && !comparison->real_valued)) && !comparison->decisive &&
         !comparison->self_evident && !(comparison->one_to_one && comparison->real_valued) &&
         !(comparison->real_valued && comparison->error < OXR_ACCUMULATED_ROUNDING);
}

/* Whether the outputs match in every element. Sketches would miss a difference in one row of
 * many. */
static bool outputs_match(const oxr_scope *scope) {
  for (size_t i = 0; i < scope->outputs.count; i++) {
    const oxr_tensor *expected =
        scope->reference.run->values[scope->reference.program->outputs.items[i]];
    const oxr_tensor *got =
        scope->outputs.items[i] < 0 ? NULL : scope->candidate.run->values[scope->outputs.items[i]];
    if (!expected || !got || !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)) ||
        !oxr_comparable(expected, got))
      return false;
    oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
    if (oxr_peak_error(&sums) > OXR_SAME_VALUE) return false;
  }
  return true;
}

/* What is known about the outputs. It decides whether a seemingly harmless difference is
 * ignored. */
typedef struct output_status {
  bool outputs_match;
  bool other_cause; /* a plain fault, or expected loss, can account for the outputs */
} output_status;

static output_status assess_outputs(const oxr_scope *scope) {
  output_status found = {outputs_match(scope), false};
  for (int value = 0; value < (int)scope->candidate.program->values.count; value++) {
    const oxr_link *link = &scope->links[value];
    if (!link->comparison || !oxr_value_at(scope->candidate.program, value)->is_live) continue;
    found.other_cause |=
        link->comparison->status == OXR_LOSES || (oxr_is_suspect(link) && !is_harmless(link, true));
  }
  return found;
}

static bool is_unexplained(const oxr_node_comparison *comparison) {
  return comparison && comparison->status >= OXR_DIFFERS && comparison->finding.nodes.count &&
         !comparison->one_to_one && !comparison->decisive;
}

/* Blames the nodes that several wrong regions share, since the fault is most likely there. Every
 * layer's attention, for example, includes the nodes that build the mask. */
static oxr_status blame_shared_nodes(oxr_scope *scope) {
  const oxr_program *program = scope->candidate.program;
  int *uses; /* for each step, how many wrong regions have it; -1 if a right region has it */
  OXR_NEW(scope->arena, uses, program->steps.count);
  for (size_t value = 0; value < program->values.count; value++) {
    const oxr_node_comparison *comparison = scope->links[value].comparison;
    for (size_t i = 0; comparison && i + 1 < comparison->candidate.steps.count; i++) {
      int *count = &uses[comparison->candidate.steps.items[i]];
      /* A quantizer never agrees exactly, so expected loss clears it too. */
      bool clears =
          comparison->status == OXR_AGREES ||
          (comparison->status == OXR_LOSES &&
           oxr_mentions(program->steps.items[comparison->candidate.steps.items[i]].node->op_type,
                        "quantize"));
      if (*count >= 0) *count = clears ? -1 : *count + is_unexplained(comparison);
    }
  }
  for (size_t value = 0; value < program->values.count; value++) {
    oxr_node_comparison *comparison = scope->links[value].comparison;
    oxr_node_list shared = {0};
    for (size_t i = is_unexplained(comparison) ? comparison->candidate.steps.count : 0; i-- > 0;)
      if (uses[comparison->candidate.steps.items[i]] > 1)
        OXR_PUSH(lasting(scope), shared,
                 program->steps.items[comparison->candidate.steps.items[i]].node);
    if (!shared.count) continue;
    if (comparison->status == OXR_FAILS)
      OXR_PUSH(lasting(scope), shared, comparison->finding.nodes.items[0]);
    comparison->finding.nodes = shared;
    comparison->finding.cause = shared.items[0]->origin->written;
    comparison->finding.counterpart = NULL;
  }
  return OXR_OK;
}

static oxr_status add_comparison(oxr_scope *scope, oxr_link *link, output_status outcome) {
  oxr_node_comparison *comparison = link->comparison;
  for (size_t i = 0; comparison->descent && i < comparison->descent->findings.count; i++) {
    oxr_draft_finding finding = comparison->descent->findings.items[i];
    OXR_PUSH(lasting(scope), finding.values, comparison->value);
    OXR_TRY(oxr_merge_finding(lasting(scope), &scope->findings, &finding));
  }
  /* Unused nodes prove nothing about a model whose outputs are right. */
  if (!comparison->finding.nodes.count ||
      (!oxr_value_at(scope->candidate.program, comparison->value)->is_live &&
       outcome.outputs_match))
    return OXR_OK;
  /* A node that fails only on the reference's values, and runs on its own, is not to blame. */
  bool ran = comparison->status == OXR_FAILS && link->natural.known;
  if (ran || (comparison->status == OXR_FAILS &&
              reference_fails_too(
                  scope, comparison->finding.nodes.items[comparison->finding.nodes.count - 1])))
    comparison->status = OXR_UNCHECKED;
  else if (comparison->status == OXR_DIFFERS && (outcome.outputs_match || outcome.other_cause) &&
           is_harmless(link, oxr_value_at(scope->candidate.program, comparison->value)->is_live))
    comparison->status = OXR_AGREES;
  else
    return oxr_merge_finding(lasting(scope), &scope->findings, &comparison->finding);
  return OXR_OK;
}

/* Sets `causes` for each value to the position, counted from 1, of the last fault at or before it;
 * 0 if there is none. */
static oxr_status trace_faults(oxr_scope *scope, int **causes) {
  const oxr_program *program = scope->candidate.program;
  OXR_NEW(scope->arena, *causes, program->values.count);
  OXR_EACH (finding, scope->findings)
    OXR_EACH (value, finding->values)
      if (finding->is_fault) (*causes)[*value] = (int)(finding - scope->findings.items) + 1;
  OXR_EACH (step, program->steps) {
    int cause = 0;
    OXR_EACH (input, step->inputs) cause = OXR_MAX(cause, *input < 0 ? 0 : (*causes)[*input]);
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && !(*causes)[*output]) (*causes)[*output] = cause;
  }
  return OXR_OK;
}

static oxr_status add_at_node(oxr_scope *scope, const oxr_node *node, oxr_draft_finding finding) {
  OXR_NEED(finding.message);
  finding.cause = node ? node->origin->written : NULL;
  OXR_TRY(oxr_blame_node(lasting(scope), &finding, node));
  return oxr_merge_finding(lasting(scope), &scope->findings, &finding);
}

/* Reports a node that failed in the candidate's own run, as a consequence of an earlier fault or as
 * a new one. A failure that has a finding already is skipped. */
static oxr_status add_failure(oxr_scope *scope, const oxr_failure *failure, const int *causes) {
  const oxr_step *step = &scope->candidate.program->steps.items[failure->step];
  int cause = 0;
  OXR_EACH (value, step->inputs) cause = OXR_MAX(cause, *value < 0 ? 0 : causes[*value]);
  OXR_EACH (finding, scope->findings) {
    if (!finding->is_fault || !finding->nodes.count) continue;
    OXR_EACH (node, finding->nodes)
      if (*node == step->node && oxr_is_failure(finding->reason)) return OXR_OK;
    OXR_EACH (value, finding->values)
      if (oxr_ids_find(&step->outputs, *value) >= 0 && finding->nodes.items[0] != step->node)
        cause = (int)(finding - scope->findings.items) + 1;
  }
  if (reference_fails_too(scope, step->node)) return OXR_OK;
  oxr_text text = {.arena = lasting(scope)};
  if (!cause) {
    oxr_text_add(&text, "it ");
    oxr_text_failure(&text, failure);
    return add_at_node(
        scope, step->node,
        oxr_new_finding(oxr_failure_reason(failure->outcome), true, oxr_text_string(&text)));
  }
  oxr_draft_finding *finding = &scope->findings.items[cause - 1];
  if (finding->stops_the_model || oxr_is_failure(finding->reason)) return OXR_OK;
  oxr_text_add(&text, "%s\nas a result, ", finding->message);
  oxr_text_node(&text, step->node);
  oxr_text_add(&text, " ");
  oxr_text_failure(&text, failure);
  finding->stops_the_model = true;
  OXR_NEED(finding->message = oxr_text_string(&text));
  return OXR_OK;
}

static void describe_output(oxr_text *text, const oxr_scope *scope, int value,
                            const oxr_output_evidence *evidence, const oxr_draft_finding *finding) {
  oxr_text_add(text, "the output '");
  oxr_text_safe(text, oxr_value_at(scope->candidate.program, value)->name);
  if (evidence->nodes_agree && isfinite(finding->error) && finding->reason != OXR_WHY_OUTPUT_TYPE) {
    oxr_text_add(text, "' is off by %.2g although each node agrees: the model amplifies rounding",
                 finding->error);
  } else if (finding->reason == OXR_WHY_OUTPUT_MISNAMED) {
    oxr_text_add(text, "' holds the reference's '");
    oxr_text_safe(text, oxr_value_at(scope->reference.program, scope->links[value].partner)->name);
    oxr_text_add(text, "' instead of its own");
  } else {
    oxr_text_add(text, "' is ");
    oxr_text_tensor(text, evidence->got);
    oxr_text_add(text, ", the reference has ");
    oxr_text_tensor(text, evidence->expected);
  }
}

/* Where a size is computed from floats, as a voice's length is, their loss changes it too. */
static bool has_loss(const oxr_scope *scope) {
  OXR_EACH (finding, scope->findings)
    if (!scope->nested && oxr_is_loss(finding->reason)) return true;
  return false;
}

/* Reports an output that differs although no fault was found before it. */
static oxr_status check_output(oxr_scope *scope, int value, int expected_value) {
  const oxr_options *options = scope->locator->job->options;
  const oxr_link *link = &scope->links[value];
  const oxr_output_evidence evidence = {
      scope->reference.run->values[expected_value],
      scope->candidate.run->values[value],
      .nodes_agree = link->comparison && link->comparison->partner == expected_value &&
                     link->comparison->status != OXR_UNCHECKED,
      options->fixed_tolerance,
      options->atol,
      options->rtol};
  if (!evidence.expected || !evidence.got) return OXR_OK;
  oxr_output_ruling ruling = oxr_judge_output(&evidence);
  bool is_fault = ruling.grade >= OXR_OUTPUT_SUSPECT, has_notes = false;
  OXR_EACH (finding, scope->findings) has_notes |= !finding->is_fault;
  if (ruling.grade == OXR_OUTPUT_AGREES || ruling.reason == OXR_WHY_NO_FINITE_OUTPUT) return OXR_OK;
  if ((ruling.reason == OXR_WHY_OUTPUT_DIFFERS || ruling.reason == OXR_WHY_OUTPUTS_DRIFT) &&
      scope->locator->has_undefined_result) {
    OXR_TRY(oxr_leave_unchecked(scope->locator->report, OXR_WHY_UNDEFINED_RESULT));
    return oxr_add_remark(scope->locator->report, OXR_WHY_UNDEFINED_RESULT,
                          "the outputs differ after a node whose result ONNX leaves open, as for a "
                          "NaN or a number that does not fit a Cast; --all shows it as unchecked");
  }
  if (!is_fault && has_notes) return OXR_OK;
  if (ruling.reason == OXR_WHY_SHAPE_DIFFERS && evidence.nodes_agree && has_loss(scope))
    return OXR_OK;
  bool misnamed = !evidence.nodes_agree && link->partner >= 0 && link->partner != expected_value;
  oxr_draft_finding finding =
      oxr_new_finding(!is_fault                                          ? OXR_WHY_AMPLIFIED
                      : misnamed && ruling.reason != OXR_WHY_OUTPUT_TYPE ? OXR_WHY_OUTPUT_MISNAMED
                                                                         : ruling.reason,
                      is_fault, NULL);
  finding.error = ruling.error;
  oxr_text text = {.arena = lasting(scope)};
  describe_output(&text, scope, value, &evidence, &finding);
  const oxr_step *step = oxr_producer(scope->candidate.program, value);
  if (evidence.nodes_agree && !scope->nested && !oxr_is_finite(evidence.got))
    OXR_TRY(oxr_trace_non_finite(scope, value, &text, &step));
  finding.message = oxr_text_string(&text);
  return add_at_node(scope, step ? step->node : NULL, finding);
}

oxr_status oxr_collect_findings(oxr_scope *scope) {
  OXR_TRY(blame_shared_nodes(scope));
  output_status outcome = assess_outputs(scope);
  OXR_EACH (step, scope->candidate.program->steps)
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && scope->links[*output].comparison)
        OXR_TRY(add_comparison(scope, &scope->links[*output], outcome));
  OXR_TRY(oxr_blame_origins(scope));
  if (!scope->nested) OXR_TRY(oxr_join_symptoms(scope));
  int *causes;
  OXR_TRY(trace_faults(scope, &causes));
  OXR_EACH (failure, scope->candidate.run->failures) OXR_TRY(add_failure(scope, failure, causes));
  for (size_t i = 0; i < scope->outputs.count; i++)
    if (scope->outputs.items[i] >= 0 && !causes[scope->outputs.items[i]])
      OXR_TRY(
          check_output(scope, scope->outputs.items[i], scope->reference.program->outputs.items[i]));
  return oxr_add_rows(scope);
}
