/* From a scope's checks and failures to its leads, one for each cause. */
#include "locate/rows.h"
#include "tensor/describe.h"

oxr_status oxr_add_lead(oxr_arena *arena, oxr_leads *leads, const oxr_lead *lead) {
  /* Notes are many, and those of one node follow each other. */
  size_t first = lead->finding.is_fault || leads->count < OXR_BLOCK ? 0 : leads->count - OXR_BLOCK;
  for (size_t i = first; i < leads->count; i++) {
    oxr_lead *known = &leads->items[i];
    if (known->cause != lead->cause || known->finding.is_fault != lead->finding.is_fault) continue;
    known->nodes.capacity = known->values.capacity = 0;
    OXR_EACH (node, lead->nodes) {
      bool listed = false;
      OXR_EACH (other, known->nodes) listed |= *other == *node;
      if (!listed) OXR_PUSH(arena, known->nodes, *node);
    }
    OXR_EACH (value, lead->values) OXR_TRY(oxr_ids_add_once(arena, &known->values, *value));
    if (known->finding.error == 0) known->finding.message = lead->finding.message;
    known->finding.error = fmax(known->finding.error, lead->finding.error);
    known->needs_harm &= lead->needs_harm;
    return OXR_OK;
  }
  OXR_PUSH(arena, *leads, *lead);
  return OXR_OK;
}

static oxr_arena *lasting(const oxr_scope *scope) { return &scope->locator->report->arena; }

static bool reference_fails_too(const oxr_scope *scope, const oxr_node *node) {
  OXR_EACH (failure, scope->reference.run->failures)
    if (oxr_equal(scope->reference.program->steps.items[failure->step].node->op_type,
                  node->op_type))
      return true;
  return false;
}

/* Whether the difference is only one of means: nothing after it differs, and no edit stands behind
 * it. A shape written with -1, a mask before it is broadcast, a softmax without its shift. */
static bool is_harmless(const oxr_link *link, bool live) {
  const oxr_check *check = link->check;
  return (link->healed || (!live && !check->real_valued)) && !check->decisive &&
         !check->self_evident && !(check->twin && check->real_valued) &&
         !(check->real_valued && check->error < OXR_ACCUMULATED_ROUNDING);
}

/* In every element: a sketch can miss a difference in one row of many. */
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

/* What may excuse a difference that seems to leave no trace. */
typedef struct excuses {
  bool outputs_match;
  bool other_cause; /* a plain fault, or expected loss, can account for the outputs */
} excuses;

static excuses find_excuses(const oxr_scope *scope) {
  excuses found = {outputs_match(scope), false};
  for (int value = 0; value < (int)scope->candidate.program->values.count; value++) {
    const oxr_link *link = &scope->links[value];
    if (!link->check || !oxr_value_at(scope->candidate.program, value)->is_live) continue;
    found.other_cause |=
        link->check->judgement == OXR_LOSES || (oxr_is_suspect(link) && !is_harmless(link, true));
  }
  return found;
}

static bool is_unexplained(const oxr_check *check) {
  return check && check->judgement >= OXR_DIFFERS && check->lead.nodes.count && !check->twin &&
         !check->decisive;
}

/* Regions that go wrong and have nodes in common, as every layer's attention has the mask's, most
 * likely go wrong in those. */
static oxr_status blame_shared_nodes(oxr_scope *scope) {
  const oxr_program *program = scope->candidate.program;
  int *uses; /* for each step, by how many such regions; -1 once one that agrees has it */
  OXR_NEW(scope->arena, uses, program->steps.count);
  for (size_t value = 0; value < program->values.count; value++) {
    const oxr_check *check = scope->links[value].check;
    for (size_t i = 0; check && i + 1 < check->candidate.steps.count; i++) {
      int *count = &uses[check->candidate.steps.items[i]];
      /* After a quantizer, the expected loss is as good as agreement gets. */
      bool clears =
          check->judgement == OXR_AGREES ||
          (check->judgement == OXR_LOSES &&
           oxr_mentions(program->steps.items[check->candidate.steps.items[i]].node->op_type,
                        "quantize"));
      if (*count >= 0) *count = clears ? -1 : *count + is_unexplained(check);
    }
  }
  for (size_t value = 0; value < program->values.count; value++) {
    oxr_check *check = scope->links[value].check;
    oxr_node_list shared = {0};
    for (size_t i = is_unexplained(check) ? check->candidate.steps.count : 0; i-- > 0;)
      if (uses[check->candidate.steps.items[i]] > 1)
        OXR_PUSH(lasting(scope), shared,
                 program->steps.items[check->candidate.steps.items[i]].node);
    if (!shared.count) continue;
    if (check->judgement == OXR_FAILS) OXR_PUSH(lasting(scope), shared, check->lead.nodes.items[0]);
    check->lead.nodes = shared;
    check->lead.cause = shared.items[0]->origin->written;
    check->lead.counterpart = NULL;
  }
  return OXR_OK;
}

static oxr_status add_check(oxr_scope *scope, oxr_link *link, excuses excuse) {
  oxr_check *check = link->check;
  for (size_t i = 0; check->descent && i < check->descent->leads.count; i++) {
    oxr_lead lead = check->descent->leads.items[i];
    OXR_PUSH(lasting(scope), lead.values, check->value);
    OXR_TRY(oxr_add_lead(lasting(scope), &scope->leads, &lead));
  }
  /* Unused nodes prove nothing about a model whose outputs are right. */
  if (!check->lead.nodes.count ||
      (!oxr_value_at(scope->candidate.program, check->value)->is_live && excuse.outputs_match))
    return OXR_OK;
  /* A node that runs on its own inputs, and not on those that we gave it, is not to blame. */
  bool ran = check->judgement == OXR_FAILS && link->natural.known;
  if (ran || (check->judgement == OXR_FAILS &&
              reference_fails_too(scope, check->lead.nodes.items[check->lead.nodes.count - 1])))
    check->judgement = OXR_UNCHECKED;
  else if (check->judgement == OXR_DIFFERS && (excuse.outputs_match || excuse.other_cause) &&
           is_harmless(link, oxr_value_at(scope->candidate.program, check->value)->is_live))
    check->judgement = OXR_AGREES;
  else
    return oxr_add_lead(lasting(scope), &scope->leads, &check->lead);
  return OXR_OK;
}

/* For each value, one more than the position of the last lead of a fault at or before it; or 0. */
static oxr_status trace_faults(oxr_scope *scope, int **causes) {
  const oxr_program *program = scope->candidate.program;
  OXR_NEW(scope->arena, *causes, program->values.count);
  OXR_EACH (lead, scope->leads)
    OXR_EACH (value, lead->values)
      if (lead->finding.is_fault) (*causes)[*value] = (int)(lead - scope->leads.items) + 1;
  OXR_EACH (step, program->steps) {
    int cause = 0;
    OXR_EACH (input, step->inputs) cause = OXR_MAX(cause, *input < 0 ? 0 : (*causes)[*input]);
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && !(*causes)[*output]) (*causes)[*output] = cause;
  }
  return OXR_OK;
}

static oxr_status add_fault(oxr_scope *scope, const oxr_node *node, const char *kind,
                            oxr_text *message, double error, bool is_fault) {
  oxr_lead lead = {.finding = {.is_fault = is_fault,
                               .kind = kind,
                               .message = oxr_text_string(message),
                               .error = error,
                               .effect = NAN}};
  OXR_NEED(lead.finding.message);
  lead.cause = node ? (const void *)node->origin->written : lead.finding.message;
  if (node) OXR_PUSH(lasting(scope), lead.nodes, node);
  return oxr_add_lead(lasting(scope), &scope->leads, &lead);
}

/* A failure of the candidate's own run: known already, the result of an earlier fault, or new. */
static oxr_status add_failure(oxr_scope *scope, const oxr_failure *failure, const int *causes) {
  const oxr_step *step = &scope->candidate.program->steps.items[failure->step];
  int cause = 0;
  OXR_EACH (value, step->inputs) cause = OXR_MAX(cause, *value < 0 ? 0 : causes[*value]);
  OXR_EACH (lead, scope->leads) {
    if (!lead->finding.is_fault || !lead->nodes.count) continue;
    OXR_EACH (node, lead->nodes)
      if (*node == step->node && oxr_among(lead->finding.kind, "failure crash")) return OXR_OK;
    OXR_EACH (value, lead->values)
      if (oxr_ids_find(&step->outputs, *value) >= 0 && lead->nodes.items[0] != step->node)
        cause = (int)(lead - scope->leads.items) + 1;
  }
  if (reference_fails_too(scope, step->node)) return OXR_OK;
  oxr_text text = {.arena = lasting(scope)};
  if (!cause) {
    oxr_text_add(&text, "it ");
    oxr_text_failure(&text, failure);
    return add_fault(scope, step->node, oxr_failure_kind(failure->outcome), &text, NAN, true);
  }
  oxr_lead *lead = &scope->leads.items[cause - 1];
  if (lead->stops_the_model || oxr_among(lead->finding.kind, "failure crash")) return OXR_OK;
  oxr_text_add(&text, "%s\nas a result, ", lead->finding.message);
  oxr_text_node(&text, step->node);
  oxr_text_add(&text, " ");
  oxr_text_failure(&text, failure);
  lead->stops_the_model = true;
  OXR_NEED(lead->finding.message = oxr_text_string(&text));
  return OXR_OK;
}

/* An output that differs with no fault before it is never passed over in silence. */
static oxr_status check_output(oxr_scope *scope, int value, int expected_value) {
  const oxr_tensor *expected = scope->reference.run->values[expected_value],
                   *got = scope->candidate.run->values[value];
  if (!expected || !got) return OXR_OK;
  const oxr_options *options = scope->locator->job->options;
  const oxr_link *link = &scope->links[value];
  const oxr_step *step = oxr_producer(scope->candidate.program, value);
  double error = oxr_output_error(expected, got);
  bool checked = link->check && link->check->partner == expected_value &&
                 link->check->judgement != OXR_UNCHECKED;
  bool other_kind = oxr_is_float(expected->dtype) != oxr_is_float(got->dtype), lossy = false;
  OXR_EACH (lead, scope->leads) lossy |= !lead->finding.is_fault;
  bool beyond = options->fixed_tolerance && isfinite(error) && oxr_is_real(got->dtype) &&
                oxr_count_beyond(expected, got, options->atol, options->rtol).count;
  if (!other_kind && !beyond && isfinite(error) &&
      (options->fixed_tolerance ||
       error <= (checked ? OXR_ACCUMULATED_ROUNDING : OXR_NOISE + 2 * oxr_roundoff(got->dtype)) ||
       (checked && lossy)))
    return OXR_OK;

  oxr_text text = {.arena = lasting(scope)};
  oxr_text_add(&text, "the output '");
  oxr_text_safe(&text, oxr_value_at(scope->candidate.program, value)->name);
  bool amplified = checked && isfinite(error) && !other_kind;
  if (amplified) {
    oxr_text_add(&text, "' is off by %.2g although each node agrees: the model amplifies rounding",
                 error);
  } else if (!checked && link->partner >= 0 && link->partner != expected_value) {
    oxr_text_add(&text, "' holds the reference's '");
    oxr_text_safe(&text, oxr_value_at(scope->reference.program, link->partner)->name);
    oxr_text_add(&text, "' instead of its own");
  } else {
    oxr_text_add(&text, "' is ");
    oxr_text_tensor(&text, got);
    oxr_text_add(&text, ", the reference has ");
    oxr_text_tensor(&text, expected);
  }
  return add_fault(scope, step ? step->node : NULL,
                   other_kind             ? "interface"
                   : amplified && !beyond ? "rounding"
                                          : "value",
                   &text, error, !amplified || beyond);
}

oxr_status oxr_collect_leads(oxr_scope *scope) {
  OXR_TRY(blame_shared_nodes(scope));
  excuses excuse = find_excuses(scope);
  OXR_EACH (step, scope->candidate.program->steps)
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && scope->links[*output].check)
        OXR_TRY(add_check(scope, &scope->links[*output], excuse));
  int *causes;
  OXR_TRY(trace_faults(scope, &causes));
  OXR_EACH (failure, scope->candidate.run->failures) OXR_TRY(add_failure(scope, failure, causes));
  for (size_t i = 0; i < scope->outputs.count; i++)
    if (scope->outputs.items[i] >= 0 && !causes[scope->outputs.items[i]])
      OXR_TRY(
          check_output(scope, scope->outputs.items[i], scope->reference.program->outputs.items[i]));
  return oxr_add_rows(scope);
}
