/* Where NaNs and infinities are born, and whether they matter. */
#include "check/survey.h"
#include "locate/scope.h"
#include "tensor/describe.h"

enum { MOST_BIRTHS = 64 }; /* one for each bit of a taint */

/* Masks write "minus infinity" as this or lower. */
static const double MASK_LEVEL = -9000;
/* Outputs within this of the runtime's have not suffered from an overflow. */
static const double HARMLESS = 0.05;

static oxr_taint measure(const oxr_tensor *tensor) {
  oxr_taint taint = {true};
  for (size_t i = 0; oxr_is_sequence(tensor) && i < tensor->count; i++)
    oxr_merge_taint(&taint, measure(tensor->items[i]));
  if (!oxr_is_float(tensor->dtype)) return taint;
  oxr_summary summary = oxr_summarize(tensor);
  return (oxr_taint){true, summary.nans > 0, summary.infinities > 0};
}

void oxr_merge_taint(oxr_taint *taint, oxr_taint other) {
  taint->has_nan |= other.has_nan;
  taint->has_infinity |= other.has_infinity;
  taint->is_reported |= other.is_reported;
  taint->births |= other.births;
}

oxr_taint oxr_taint_of(const oxr_visit *visit, int value) {
  oxr_taint *taint = &visit->taints[value];
  if (taint->known || !visit->values[value]) return *taint;
  *taint = measure(visit->values[value]);
  const oxr_value *own = oxr_value_at(visit->program, value);
  OXR_EACH (claim, visit->checker->claims)
    taint->is_reported |= own->constant && (taint->has_nan || taint->has_infinity) &&
                          oxr_equal((*claim)->finding.kind, "weight");
  return *taint;
}

/* Minus infinity from a mask's own low values, or as the logarithm of its zeros and ones. */
static bool makes_a_mask(const oxr_visit *visit, const oxr_tensor *result) {
  bool takes_logarithm = oxr_node_is(visit->step->node, "Log");
  if (!oxr_is_float(result->dtype) ||
      (!takes_logarithm && !oxr_node_is(visit->step->node, "Cast CastLike Add Sub Mul Div Sum")))
    return false;
  for (size_t i = 0; i < result->count; i++) {
    double number = oxr_tensor_at(result, i);
    if (number == INFINITY || (takes_logarithm && number != 0 && number != -INFINITY)) return false;
  }
  bool masks = takes_logarithm;
  OXR_EACH (input, visit->step->inputs) {
    const oxr_tensor *tensor = *input < 0 ? NULL : visit->values[*input];
    if (!tensor || !oxr_is_float(tensor->dtype)) continue;
    oxr_summary summary = oxr_summarize(tensor);
    masks |= oxr_both_masked(summary.min, -INFINITY) ||
             (summary.min <= MASK_LEVEL && (summary.max == 0 || summary.max == summary.min) &&
              !oxr_node_is(visit->step->node, "Div"));
  }
  return masks;
}

static bool divides_by_zero(const oxr_visit *visit) {
  const oxr_node *node = visit->step->node;
  int value = oxr_operand(visit->step, oxr_node_is(node, "Div"));
  if (value < 0 || !oxr_node_is(node, "Div Reciprocal Log")) return false;
  const oxr_tensor *tensor = visit->values[value];
  for (size_t i = 0; oxr_is_real(tensor->dtype) && i < tensor->count; i++)
    if (oxr_tensor_at(tensor, i) == 0) return true;
  return false;
}

static oxr_status record_birth(oxr_visit *visit, const oxr_tensor *result, oxr_taint *taint) {
  oxr_checker *checker = visit->checker;
  const oxr_node *node = visit->step->node;
  size_t number = 0;
  while (number < checker->births.count &&
         checker->births.items[number].claim.nodes.items[0] != node)
    number++;
  taint->births |= (uint64_t)1 << OXR_MIN(number, MOST_BIRTHS - 1);
  if (number < checker->births.count || number == MOST_BIRTHS) return OXR_OK;

  oxr_birth birth = {.is_overflow = !taint->has_nan && !divides_by_zero(visit) &&
                                    oxr_roundoff(result->dtype) > oxr_roundoff(OXR_FLOAT32)};
  OXR_EACH (input, visit->step->inputs)
    birth.is_raw |= *input >= 0 && visit->program == checker->program && checker->is_raw[*input] &&
                    oxr_node_is(node, "Log Sqrt Pow Acos Asin Acosh Atanh ReduceLogSum");
  oxr_text text = {.arena = visit->scratch};
  oxr_summary summary = oxr_summarize(result);
  size_t count = taint->has_nan ? summary.nans : summary.infinities;
  if (birth.is_overflow)
    oxr_text_add(&text, "it overflows %s, which ends at %g", oxr_dtype_name(result->dtype),
                 oxr_largest(result->dtype));
  else
    oxr_text_add(&text, "%s is born here", taint->has_nan ? "NaN" : "infinity");
  if (count)
    oxr_text_add(&text, ", in %zu of %zu value%s", count, result->count, oxr_plural(result->count));
  oxr_text_operands(&text, visit->program, visit->step, visit->values);
  birth.claim.finding = (oxr_finding){.kind = birth.is_overflow ? "overflow" : "nan",
                                      .message = oxr_keep_text(checker->report, &text)};
  OXR_NEED(birth.claim.finding.message);
  OXR_TRY(oxr_blame_too(checker, &birth.claim, node));
  OXR_TRY(oxr_attach_exhibit(
      checker, &birth.claim,
      (oxr_exhibit){OXR_NOT_FINITE, visit->segment, (const oxr_tensor *const *)visit->results}));
  OXR_PUSH(checker->arena, checker->births, birth);
  return OXR_OK;
}

oxr_status oxr_examine_numbers(oxr_visit *visit) {
  for (size_t i = 0; i < visit->segment.wanted.count; i++) {
    const oxr_tensor *result = visit->results[i];
    oxr_taint *own = &visit->taints[visit->segment.wanted.items[i]], before = visit->from_body;
    *own = measure(result);
    if (!own->has_nan && !own->has_infinity) continue;
    OXR_EACH (input, visit->step->inputs)
      if (*input >= 0) oxr_merge_taint(&before, oxr_taint_of(visit, *input));
    own->births = before.births;
    own->is_reported = before.is_reported || visit->is_wrong;
    /* NaN that comes of a mask is new; NaN that comes of an overflow is that overflow's doing. */
    bool is_new =
        own->has_nan ? !before.has_nan && !before.births : !before.has_infinity && !before.has_nan;
    if (is_new && !own->is_reported && !oxr_node_is(visit->step->node, "ConstantOfShape") &&
        (own->has_nan || !makes_a_mask(visit, result)))
      OXR_TRY(record_birth(visit, result, own));
  }
  return OXR_OK;
}

/* The largest relative error of an output when every result is rounded to its type; NaN if the
 * evaluator cannot tell. */
static oxr_status measure_true_precision(const oxr_checker *checker, oxr_arena *arena,
                                         double *effect) {
  oxr_execution *run;
  oxr_status status =
      oxr_execute(arena, &checker->evaluator, checker->program, &checker->inputs.feeds, &run);
  *effect = NAN;
  if (status || run->failures.count || checker->evaluator.runner->trust.count)
    return status == OXR_UNAVAILABLE ? OXR_OK : status;
  *effect = 0;
  OXR_EACH (output, checker->program->outputs)
    if (checker->plain->values[*output])
      *effect =
          fmax(*effect, oxr_output_error(checker->plain->values[*output], run->values[*output]));
  return OXR_OK;
}

/* The first output that holds what was born there, or NULL. */
static const char *output_reached(const oxr_checker *checker, const oxr_taint *taints,
                                  size_t birth) {
  OXR_EACH (output, checker->program->outputs)
    if (taints[*output].births >> birth & 1) return oxr_value_at(checker->program, *output)->name;
  return NULL;
}

static oxr_status report_birth(oxr_checker *checker, const oxr_birth *birth, const char *output,
                               double effect) {
  const char *message = birth->claim.finding.message;
  size_t first_line = strcspn(message, "\n");
  bool hidden = birth->is_overflow && !output,
       is_fault = hidden ? !(effect <= HARMLESS) : !birth->is_raw;
  oxr_text text = {.arena = checker->arena};
  oxr_text_bytes(&text, message, first_line);
  if (output) {
    oxr_text_add(&text, ", and reaches the output '");
    oxr_text_safe(&text, output);
    oxr_text_add(&text, "'");
  }
  if (hidden && is_fault)
    oxr_text_add(
        &text, "\nthe outputs are finite here; a provider that rounds every result, as GPUs do, ");
  if (hidden && is_fault)
    oxr_text_add(&text,
                 isnan(effect)   ? "will overflow"
                 : isinf(effect) ? "will give NaN or infinity"
                                 : "will be off by %.2g of their size",
                 effect);
  if (hidden && !is_fault) oxr_text_add(&text, ", but the outputs do not suffer");
  oxr_text_add(&text, "%s", message + first_line);
  if (birth->is_raw)
    oxr_text_add(&text, "\nthe generated inputs may lie outside its domain; pass --inputs");
  oxr_claim *claim;
  OXR_TRY(oxr_claim_that(checker, OXR_NUMBERS, is_fault, birth->claim.finding.kind,
                         birth->claim.nodes.items[0], &text, &claim));
  claim->exhibit = birth->claim.exhibit;
  return OXR_OK;
}

oxr_status oxr_conclude_numbers(oxr_checker *checker, const oxr_taint *taints, bool complete) {
  double effect = NAN;
  bool measured = false, raw = false;
  size_t absorbed = 0, reported = 0;
  for (size_t i = 0; i < checker->births.count; i++) {
    const oxr_birth *birth = &checker->births.items[i];
    const char *output = output_reached(checker, taints, i);
    if (birth->is_overflow && !output && !measured) {
      oxr_arena scratch = {0};
      oxr_status status = measure_true_precision(checker, &scratch, &effect);
      oxr_arena_free(&scratch);
      OXR_TRY(status);
      measured = true;
    }
    ++*(output || birth->is_overflow ? &reported : &absorbed);
    raw |= output && birth->is_raw;
    if (output || birth->is_overflow) OXR_TRY(report_birth(checker, birth, output, effect));
  }
  oxr_taint outputs = {0};
  OXR_EACH (output, checker->program->outputs) oxr_merge_taint(&outputs, taints[*output]);
  checker->stages[OXR_NUMBERS].failed |= outputs.is_reported;
  bool given_nan = outputs.has_nan && !outputs.births && !outputs.is_reported;
  const char *detail =
      !complete             ? "not every node ran"
      : outputs.is_reported ? "the outputs have NaN or infinity, from a fault above"
      : raw                 ? "the generated inputs give NaN or infinity"
      : reported  ? oxr_format(checker->arena, "NaN or infinity is born at %zu node%s", reported,
                               oxr_plural(reported))
      : given_nan ? "the outputs have NaN from an input or a constant"
      : absorbed  ? oxr_format(checker->arena, "NaN or infinity at %zu node%s reaches no output",
                               absorbed, oxr_plural(absorbed))
                  : "no NaN, and no infinity but in masks";
  return oxr_end_stage(checker, OXR_NUMBERS, complete && !raw ? OXR_DONE : OXR_NOT_DONE, detail);
}
