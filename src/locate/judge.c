/* Judging one check, and wording what it found. */
#include "findings/page_data.h"
#include "locate/repro.h"
#include "locate/rounding.h"
#include "tensor/describe.h"

double oxr_output_error(const oxr_tensor *expected, const oxr_tensor *got) {
  if (!got || !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got)) ||
      !oxr_comparable(expected, got))
    return INFINITY;
  oxr_comparison sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
  return oxr_relative_error(&sums);
}

/* Shape arithmetic, or a node whose other result is right: a region needs it, but it is seldom the
 * fault. */
static bool is_helper(const oxr_scope *scope, const oxr_step *step) {
  OXR_EACH (output, step->outputs) {
    const oxr_link *link = *output < 0 ? NULL : &scope->links[*output];
    bool converts_indices = link && oxr_node_is(step->node, "Cast") &&
                            oxr_is_integer(link->mended.dtype) &&
                            oxr_is_integer(scope->links[step->inputs.items[0]].mended.dtype);
    if (converts_indices || (link && link->check && link->check->judgement == OXR_AGREES))
      return true;
  }
  OXR_EACH (output, step->outputs) {
    const oxr_sketch *sketch = *output < 0 ? NULL : &scope->links[*output].mended;
    if (sketch &&
        (!sketch->known || oxr_is_float(sketch->dtype) || sketch->count > OXR_TINY_TENSOR))
      return false;
  }
  return true;
}

static bool reads(const oxr_step *step, int value) {
  return value >= 0 && oxr_ids_find(&step->inputs, value) >= 0;
}

/* The function call at which a node's attribute or operand was chosen, or NULL. */
static const oxr_node *call_that_chose(const oxr_node *node, const char *attribute,
                                       const char *operand) {
  const oxr_node *chooser = NULL, *written = node->origin->written;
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
    chooser = around->call;
    written = around->written;
  }
  return chooser;
}

/* The last node first. */
static oxr_status choose_nodes(const oxr_bench *bench, const oxr_check *check,
                               const oxr_explanation *explanation, oxr_lead *lead) {
  const oxr_scope *scope = bench->scope;
  const oxr_program *program = scope->candidate.program;
  oxr_arena *arena = &scope->locator->report->arena;
  const oxr_ids *steps = &check->candidate.steps;
  bool other_argument =
      explanation->wire[1] &&
      call_that_chose(oxr_producer(scope->reference.program, check->partner)->node, NULL,
                      explanation->wire[1]);
  const char *operand = explanation->constants ? oxr_value_at(program, explanation->constant)->name
                        : other_argument       ? explanation->wire[0]
                                               : NULL;
  const oxr_node *call = explanation->aligned
                             ? call_that_chose(oxr_producer(program, check->value)->node,
                                               explanation->attribute, operand)
                             : NULL;
  if (call) OXR_PUSH(arena, lead->nodes, call);
  for (size_t i = steps->count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[steps->items[i]];
    bool last = i == steps->count - 1;
    bool blamed = explanation->aligned     ? last
                  : explanation->constants ? reads(step, explanation->constant)
                                           : last || !is_helper(scope, step);
    if (blamed) OXR_PUSH(arena, lead->nodes, step->node);
  }
  lead->cause = lead->nodes.items[0]->origin->written;
  if (explanation->constants != 1 || explanation->attributes || explanation->wires) return OXR_OK;
  const oxr_value *constant = oxr_value_at(program, explanation->constant);
  lead->holder = constant->holder;
  lead->cause = constant->holder ? (const void *)constant->holder->origin->written : constant->name;
  return OXR_OK;
}

static void describe_values(oxr_text *text, const oxr_evidence *evidence) {
  const oxr_comparison *sums = &evidence->sums;
  size_t mismatches = sums->nan_mismatches + sums->infinity_mismatches,
         at = mismatches ? sums->first_mismatch : sums->worst;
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

static void describe_fault(const oxr_evidence *evidence, const oxr_ruling *ruling, oxr_text *text) {
  const oxr_explanation *explanation = evidence->explanation;
  bool of_type = oxr_among(ruling->kind, "overflow rounding quantization");
  if (explanation->text.size)
    oxr_text_bytes(text, explanation->text.data, explanation->text.size);
  else if (explanation->aligned && !of_type)
    oxr_text_add(text, "the node is written like the reference's, yet gives another result");
  else if (!of_type)
    oxr_describe_regions(evidence->bench, evidence->check, text);
  if (ruling->reason) oxr_text_add(text, "%s%s", text->size ? "; " : "", ruling->reason);
  if (oxr_equal(ruling->kind, "shape")) {
    oxr_text_add(text, "\nthe result is ");
    oxr_text_type(text, evidence->got);
    oxr_text_add(text, ", the reference has ");
    oxr_text_type(text, evidence->expected);
  } else if (evidence->check->error == 0) {
    oxr_text_add(text, "\nwith these inputs the result is still the same");
  } else if (!explanation->text.size || isinf(evidence->check->error)) {
    oxr_text_add(text, text->size ? "\n" : "");
    describe_values(text, evidence);
  }
}

static oxr_status write_lead(const oxr_evidence *evidence, oxr_check *check,
                             const oxr_ruling *ruling, const oxr_failure *failure) {
  const oxr_bench *bench = evidence->bench;
  oxr_locator *locator = bench->scope->locator;
  const oxr_step *counterpart = oxr_producer(bench->reference->program, check->partner);
  oxr_lead *lead = &check->lead;
  *lead = (oxr_lead){.finding = {.is_fault = ruling->judgement >= OXR_DIFFERS,
                                 .kind = ruling->kind,
                                 .error = check->error,
                                 .effect = NAN},
                     .counterpart = counterpart ? counterpart->node : NULL,
                     .needs_harm = ruling->needs_harm};
  oxr_text text = {.arena = &locator->report->arena};
  if (failure) {
    const oxr_node *node = bench->candidate->program->steps.items[failure->step].node;
    OXR_PUSH(text.arena, lead->nodes, node);
    lead->cause = node->origin->written;
    oxr_text_bytes(&text, evidence->explanation->text.data, evidence->explanation->text.size);
    oxr_text_add(&text, text.size ? "\nit " : "it ");
    oxr_text_failure(&text, failure);
  } else {
    OXR_TRY(choose_nodes(bench, check, evidence->explanation, lead));
    if (lead->finding.is_fault)
      describe_fault(evidence, ruling, &text);
    else
      oxr_text_add(&text, "%s adds a relative error of %.2g%s%s", ruling->kind, check->error,
                   ruling->reason ? ": " : "", ruling->reason ? ruling->reason : "");
  }
  OXR_NEED(lead->finding.message = oxr_text_string(&text));
  OXR_PUSH(text.arena, lead->values, check->value);
  const oxr_value *value = oxr_value_at(bench->candidate->program, check->value);
  const oxr_node *maker = oxr_producer(bench->candidate->program, check->value)->node;
  if (lead->finding.is_fault)
    OXR_TRY(oxr_add_error_map(locator->report, maker->origin->written->outputs.items[value->slot],
                              evidence->expected, evidence->got));
  bool one_node = evidence->explanation->aligned && !evidence->explanation->wires;
  return lead->finding.is_fault && locator->wants_cases
             ? oxr_capture_case(bench, check, one_node, evidence->got, &lead->repro)
             : OXR_OK;
}

static oxr_status judge_failure(const oxr_evidence *evidence, oxr_check *check) {
  OXR_EACH (step, check->candidate.steps) {
    const oxr_failure *failure = oxr_execution_failure(evidence->bench->candidate, *step);
    if (!failure) continue;
    check->judgement = OXR_FAILS;
    return write_lead(evidence, check, &(oxr_ruling){OXR_FAILS, oxr_failure_kind(failure->outcome)},
                      failure);
  }
  return OXR_OK;
}

/* Both sides as real numbers. A node that undoes a quantization is held to that quantization, not
 * charged with its loss a second time. */
static oxr_status decode_quantization(oxr_evidence *evidence, oxr_explanation *explanation) {
  const oxr_bench *bench = evidence->bench;
  const oxr_link *link = &bench->scope->links[evidence->check->value];
  const oxr_step *step = oxr_producer(bench->candidate->program, evidence->check->value);
  int source = oxr_node_is(step->node, "DequantizeLinear") ? oxr_operand(step, 0) : -1;
  if (!oxr_is_float(evidence->expected->dtype)) return OXR_OK;
  if (link->scale.scale != 0 && oxr_is_integer(evidence->got->dtype)) {
    oxr_tensor *real = oxr_dequantize(evidence->got, link->scale);
    evidence->got = real;
    return oxr_tensor_keep(bench->scratch, real);
  }
  const oxr_link *before = source < 0 ? NULL : &bench->scope->links[source];
  if (!before || before->partner != link->partner || before->scale.scale == 0 ||
      !bench->candidate->values[source])
    return OXR_OK;
  oxr_tensor *real = oxr_dequantize(bench->candidate->values[source], before->scale);
  OXR_TRY(oxr_tensor_keep(bench->scratch, real));
  evidence->expected = real;
  if (oxr_output_error(real, evidence->got) <= OXR_NOISE + 2 * oxr_roundoff(evidence->got->dtype))
    return OXR_OK;
  explanation->decisive = explanation->self_evident = true;
  oxr_text_add(oxr_next_difference(explanation),
               "it does not use the scale %g and zero point %g of ", before->scale.scale,
               before->scale.zero);
  oxr_text_node(&explanation->text, oxr_producer(bench->candidate->program, source)->node);
  return OXR_OK;
}

static oxr_status weigh(oxr_evidence *evidence, oxr_check *check, oxr_ruling *ruling) {
  const oxr_options *options = evidence->bench->scope->locator->job->options;
  const oxr_tensor *expected = evidence->expected, *got = evidence->got;
  bool reshaped = evidence->bench->scope->links[check->value].reshaped;
  *ruling = (oxr_ruling){OXR_DIFFERS, "shape"};
  if (!oxr_comparable(expected, got) ||
      (!reshaped && !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got))))
    return OXR_OK;
  evidence->sums = oxr_compare(expected, got, OXR_FOR_JUDGEMENT);
  check->error = oxr_relative_error(&evidence->sums);
  check->largest_difference = evidence->sums.largest_difference;
  check->real_valued = oxr_is_float(expected->dtype);
  if (options->fixed_tolerance) {
    bool beyond =
        check->error > 0 && (!oxr_is_real(got->dtype) ||
                             oxr_count_beyond(expected, got, options->atol, options->rtol).count);
    *ruling = (oxr_ruling){beyond ? OXR_DIFFERS : OXR_AGREES, "value", "beyond the tolerance"};
  } else {
    OXR_TRY(oxr_weigh_rounding(evidence, ruling));
    if (evidence->explanation->decisive && (ruling->judgement < OXR_DIFFERS || ruling->needs_harm))
      *ruling = (oxr_ruling){OXR_DIFFERS, "value"};
    check->is_narrow = oxr_roundoff_in(evidence) > oxr_roundoff(OXR_FLOAT32);
    check->is_rounded = check->real_valued && oxr_is_float(got->dtype) &&
                        ruling->judgement < OXR_DIFFERS && oxr_equal(ruling->kind, "rounding");
    if (check->is_rounded && evidence->bench->scope->drift_limit > 0)
      OXR_TRY(oxr_weigh_drift(evidence, ruling));
    ruling->needs_harm |= ruling->judgement == OXR_DIFFERS && evidence->explanation->other_mask;
  }
  /* NaN on both sides hides whatever the node does. */
  if (ruling->judgement == OXR_AGREES && evidence->sums.count &&
      evidence->sums.both_nan == evidence->sums.count)
    ruling->judgement = OXR_UNCHECKED;
  return OXR_OK;
}

/* The fault of a control-flow node may lie in its bodies, or be rounding that iterations add up. */
static oxr_status look_inside(const oxr_evidence *evidence, oxr_check *check, oxr_ruling *ruling) {
  const oxr_explanation *explanation = evidence->explanation;
  const oxr_descent *descent = NULL;
  if (!explanation->swapped_branches)
    OXR_TRY(oxr_descend(evidence->bench, check, ruling->judgement >= OXR_DIFFERS, &descent));
  if (!descent) return OXR_OK;
  check->descent = descent;
  bool fault_inside = false;
  OXR_EACH (lead, descent->leads) fault_inside |= lead->finding.is_fault;
  if (explanation->text.size && ruling->judgement >= OXR_DIFFERS) return OXR_OK;
  if (fault_inside) {
    check->judgement = OXR_DIFFERS;
    check->twin = check->self_evident = true;
    ruling->kind = NULL;
  } else if (ruling->judgement == OXR_DIFFERS && descent->thorough && isfinite(check->error) &&
             !evidence->bench->scope->locator->job->options->fixed_tolerance) {
    *ruling =
        (oxr_ruling){OXR_LOSES, "rounding", "each node inside agrees, and their rounding adds up"};
  }
  return OXR_OK;
}

/* For oxr_measure_effect. */
static oxr_status keep_result(const oxr_evidence *evidence, oxr_check *check) {
  oxr_scope *scope = evidence->bench->scope;
  const oxr_tensor *expected = evidence->expected, *got = evidence->got;
  if (scope->nested || !scope->all_cached || !got || !oxr_is_real(got->dtype) ||
      !oxr_is_real(expected->dtype))
    return OXR_OK;
  return oxr_as_reference(evidence->bench, scope->arena, check, got, &check->got);
}

static oxr_trust least_trust(const oxr_execution *run, const oxr_region *region) {
  oxr_trust least = OXR_OWN_RESULT;
  OXR_EACH (step, region->steps)
    least = OXR_MAX(least, oxr_trust_in(run->job->engine, run->program->steps.items[*step].node));
  return least;
}

/* Agreeing with a borrowed result shows nothing, and nor does differing from random numbers. */
static void discount(const oxr_bench *bench, const oxr_check *check, oxr_ruling *ruling) {
  oxr_trust trust = OXR_MAX(least_trust(bench->reference, &check->reference),
                            least_trust(bench->candidate, &check->candidate));
  /* Unrounded inputs may have float64 numbers drawn, which are others. */
  bool comparable =
      trust == OXR_BORROWED ||
      (trust == OXR_DRAWN_ALIKE && !oxr_equal(bench->candidate->job->options->rounding, "none"));
  if (trust == OXR_OWN_RESULT ||
      (ruling->judgement >= OXR_DIFFERS && (comparable || oxr_equal(ruling->kind, "shape"))))
    return;
  ruling->judgement = OXR_UNCHECKED;
  bench->scope->locator->has_blind_spots |= trust != OXR_DRAWN_ALIKE;
}

oxr_status oxr_judge(const oxr_bench *bench, oxr_check *check, const oxr_tensor *got) {
  oxr_explanation explanation;
  oxr_evidence evidence = {bench, check, &explanation, bench->reference->values[check->partner],
                           got};
  if (!evidence.expected) return OXR_OK;
  OXR_TRY(oxr_explain(bench, check, &explanation));
  check->twin = explanation.aligned && !explanation.other_mask &&
                !(explanation.wires && check->reference.steps.count > 2);
  oxr_ruling ruling = {OXR_FAILS, "failure"};
  if (got) {
    OXR_TRY(decode_quantization(&evidence, &explanation));
    OXR_TRY(weigh(&evidence, check, &ruling));
    discount(bench, check, &ruling);
  }
  check->self_evident = explanation.self_evident;
  check->decisive = explanation.decisive;
  OXR_TRY(look_inside(&evidence, check, &ruling));
  if (ruling.judgement >= OXR_DIFFERS || !ruling.kind) OXR_TRY(keep_result(&evidence, check));
  if (!ruling.kind) return OXR_OK;
  if (!got) return judge_failure(&evidence, check);
  check->judgement = ruling.judgement;

  if (ruling.judgement == OXR_DIFFERS && !explanation.decisive && check->error > 0)
    OXR_TRY(oxr_narrow(bench, check));
  return ruling.judgement >= OXR_LOSES ? write_lead(&evidence, check, &ruling, NULL) : OXR_OK;
}
