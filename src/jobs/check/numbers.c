/* Finds where NaNs and infinities start, and whether they matter. */
#include "jobs/check/survey.h"
#include "reference/reference.h"
#include "tensor/describe.h"

enum { MOST_ORIGINS = 64 }; /* one for each bit of a taint */

/* Masks write "minus infinity" as this or lower. */
static const double MASK_LEVEL = -9000;

/* If these operators give a finite result, a NaN in their inputs did no harm. Any other node that
 * swallows a NaN, such as ArgMax, Relu or a comparison, gives a result that depends on the
 * runtime. */
static const char GUARDS[] = "Where IsNaN IsInf Equal Shape Size If Loop Scan Imputer TreeEnsemble "
                             "TreeEnsembleClassifier TreeEnsembleRegressor";
static const char SELECTORS[] = "Slice Split Gather GatherElements GatherND Compress Trilu Pad "
                                "ScatterND ScatterElements SequenceAt CastLike";

static oxr_taint measure(const oxr_tensor *tensor) {
  oxr_taint taint = {true};
  for (size_t i = 0; oxr_is_sequence(tensor) && i < tensor->count; i++)
    oxr_merge_taint(&taint, measure(tensor->items[i]));
  if (!oxr_is_float(tensor->dtype) || oxr_is_finite(tensor)) return taint;
  oxr_summary summary = oxr_summarize(tensor);
  return (oxr_taint){true, summary.nans > 0, summary.infinities > 0};
}

void oxr_merge_taint(oxr_taint *taint, oxr_taint other) {
  taint->has_nan |= other.has_nan;
  taint->has_infinity |= other.has_infinity;
  taint->is_reported |= other.is_reported;
  taint->origins |= other.origins;
  taint->traces |= other.traces;
}

oxr_taint oxr_taint_of(const oxr_visit *visit, int value) {
  oxr_taint *taint = &visit->taints[value];
  if (taint->known || !visit->values[value]) return *taint;
  *taint = measure(visit->values[value]);
  const oxr_value *own = oxr_value_at(visit->program, value);
  OXR_EACH (finding, visit->checker->findings)
    taint->is_reported |= own->constant && (taint->has_nan || taint->has_infinity) &&
                          finding->reason == OXR_WHY_WEIGHT_NOT_FINITE;
  return *taint;
}

/* Whether the node makes -inf on purpose: from a mask's large negative values, or as the logarithm
 * of its zeros and ones. */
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

/* Whether the node reduces an empty tensor, whose maximum is minus infinity by definition. */
static bool reduces_nothing(const oxr_visit *visit) {
  int value = oxr_operand(visit->step, 0);
  return value >= 0 && !visit->values[value]->count;
}

/* Whether the exact result is infinite too. */
static bool has_pole(const oxr_visit *visit) {
  const oxr_node *node = visit->step->node;
  int value = oxr_operand(visit->step, oxr_node_is(node, "Div"));
  if (oxr_node_is(node, "Log ReduceLogSum Atanh")) return true;
  if (value < 0 || !oxr_node_is(node, "Div Reciprocal Pow")) return false;
  const oxr_tensor *tensor = visit->values[value];
  for (size_t i = 0; oxr_is_real(tensor->dtype) && i < tensor->count; i++)
    if (oxr_tensor_at(tensor, i) == 0) return true;
  return false;
}

static oxr_status record_origin(oxr_visit *visit, const oxr_tensor *result, oxr_taint *taint) {
  oxr_checker *checker = visit->checker;
  const oxr_node *node = visit->step->node;
  size_t number = 0;
  while (number < checker->origins.count &&
         checker->origins.items[number].finding.nodes.items[0] != node)
    number++;
  taint->origins |= (uint64_t)1 << OXR_MIN(number, MOST_ORIGINS - 1);
  if (number < checker->origins.count) return OXR_OK;

  oxr_non_finite_origin origin = {.is_overflow = !taint->has_nan && oxr_is_float(result->dtype) &&
                                                 !has_pole(visit),
                                  .is_narrow = oxr_is_narrow(oxr_roundoff(result->dtype))};
  if (number == MOST_ORIGINS) {
    checker->lost_overflow |= origin.is_overflow;
    return OXR_OK;
  }
  origin.is_raw = oxr_reads_raw_value(checker, visit->program, visit->step);
  oxr_text text = {.arena = visit->scratch};
  oxr_summary summary = oxr_summarize(result);
  size_t count = taint->has_nan ? summary.nans : summary.infinities;
  if (origin.is_overflow)
    oxr_text_add(&text, "it overflows %s, which ends at %g", oxr_dtype_name(result->dtype),
                 oxr_largest(result->dtype));
  else
    oxr_text_add(&text, "%s first appears here", taint->has_nan ? "NaN" : "infinity");
  if (count)
    oxr_text_add(&text, ", in %zu of %zu value%s", count, result->count, oxr_plural(result->count));
  oxr_text_operands(&text, visit->program, visit->step, visit->values);
  origin.finding = oxr_new_finding(origin.is_overflow ? OXR_WHY_OVERFLOW : OXR_WHY_NAN_ORIGIN,
                                   false, oxr_keep_text(checker->report, &text));
  OXR_NEED(origin.finding.message);
  OXR_TRY(oxr_blame_node(checker->arena, &origin.finding, node));
  OXR_TRY(oxr_attach_reproducer(checker, &origin.finding,
                                (oxr_reproducer){OXR_IS_NOT_FINITE, visit->segment,
                                                 (const oxr_tensor *const *)visit->results}));
  OXR_PUSH(checker->arena, checker->origins, origin);
  return OXR_OK;
}

oxr_status oxr_examine_numbers(oxr_visit *visit) {
  for (size_t i = 0; i < visit->segment.wanted.count; i++) {
    const oxr_tensor *result = visit->results[i];
    oxr_taint *own = &visit->taints[visit->segment.wanted.items[i]], before = visit->from_body;
    *own = measure(result);
    bool finite = !own->has_nan && !own->has_infinity;
    own->is_spoiled = visit->spoils_readers;
    OXR_EACH (input, visit->step->inputs)
      own->is_spoiled |= *input >= 0 && visit->taints[*input].is_spoiled;
    if (finite && !visit->checker->origins.count) continue;
    OXR_EACH (input, visit->step->inputs)
      if (*input >= 0 && !(finite && oxr_value_at(visit->program, *input)->constant))
        oxr_merge_taint(&before, oxr_taint_of(visit, *input));
    bool guards = oxr_node_is(visit->step->node, GUARDS);
    own->traces = guards ? 0 : before.traces;
    if (finite && !guards && !oxr_node_is(visit->step->node, SELECTORS) && before.has_nan)
      own->traces |= before.origins;
    if (finite) continue;
    own->origins = before.origins;
    own->is_reported = before.is_reported || visit->is_wrong || own->is_spoiled;
    /* A NaN that is computed from a mask starts here. One that is computed from an overflow belongs
     * to that overflow. */
    bool is_new =
        own->has_nan ? !before.has_nan && !before.origins : !before.has_infinity && !before.has_nan;
    if (is_new && !own->is_reported && !(!own->has_nan && reduces_nothing(visit)) &&
        !oxr_node_is(visit->step->node, "ConstantOfShape") &&
        (own->has_nan || !makes_a_mask(visit, result)))
      OXR_TRY(record_origin(visit, result, own));
  }
  return OXR_OK;
}

/* Measures the largest relative error of an output against the evaluator's, or gives NaN if it
 * cannot. The evaluator rounds each result to its type unless `precise` is set. */
static oxr_status compare_outputs(const oxr_checker *checker, oxr_arena *arena, bool precise,
                                  double *effect) {
  oxr_job_context job = checker->evaluator;
  oxr_execution *run;
  OXR_TRY(oxr_open_reference(arena, job.options, (oxr_reference_settings){precise}, &job.engine));
  oxr_status status = oxr_execute(arena, &job, checker->program, &checker->inputs.feeds, &run);
  *effect = NAN;
  if (status || run->failures.count || job.engine->trust.count)
    return status == OXR_UNAVAILABLE ? OXR_OK : status;
  *effect = 0;
  OXR_EACH (output, checker->program->outputs) {
    const oxr_tensor *own = checker->plain->values[*output], *other = run->values[*output];
    if (own && other)
      *effect =
          fmax(*effect, precise ? oxr_output_error(other, own) : oxr_output_error(own, other));
  }
  return OXR_OK;
}

/* How far the outputs are moved by overflows that never reach them as infinity. An overflow may
 * turn into a wrong 0, and this provider may hide one in a narrow type. */
typedef struct overflow_effect {
  bool measured;
  double here, elsewhere;
} overflow_effect;

static oxr_status measure_effect(const oxr_checker *checker, overflow_effect *self) {
  bool narrow = false;
  OXR_EACH (origin, checker->origins) narrow |= origin->is_overflow && origin->is_narrow;
  oxr_arena scratch = {0};
  oxr_status status = compare_outputs(checker, &scratch, true, &self->here);
  if (!status && narrow) status = compare_outputs(checker, &scratch, false, &self->elsewhere);
  oxr_arena_free(&scratch);
  self->measured = true;
  return status;
}

/* Returns the name of the first output that this origin's NaN or infinity reaches, or NULL. */
static const char *output_reached(const oxr_checker *checker, const oxr_taint *taints,
                                  size_t origin) {
  OXR_EACH (output, checker->program->outputs)
    if ((taints[*output].origins | taints[*output].traces) >> origin & 1)
      return oxr_value_at(checker->program, *output)->name;
  return NULL;
}

static oxr_status report_origin(oxr_checker *checker, const oxr_non_finite_origin *origin,
                                const char *output, overflow_effect effect) {
  const char *message = origin->finding.message;
  size_t first_line = strcspn(message, "\n");
  bool is_fault = output ? !origin->is_raw
                         : effect.here > OXR_HARMLESS ||
                               (origin->is_narrow && !(effect.elsewhere <= OXR_HARMLESS));
  oxr_text text = {.arena = checker->arena};
  oxr_text_bytes(&text, message, first_line);
  if (output) {
    oxr_text_add(&text, ", and reaches the output '");
    oxr_text_safe(&text, output);
    oxr_text_add(&text, "'");
  } else if (effect.here > OXR_HARMLESS) {
    oxr_text_add(&text, "\nthe outputs are finite, but off by %.3g%%", 100 * effect.here);
  } else if (is_fault) {
    oxr_text_add(
        &text,
        "\nthis provider hides it by computing in float32; one that does not, as on a GPU, ");
    oxr_text_add(&text,
                 isnan(effect.elsewhere)   ? "will overflow"
                 : isinf(effect.elsewhere) ? "will give NaN or infinity"
                                           : "will be off by %.3g%%",
                 100 * effect.elsewhere);
  } else {
    oxr_text_add(&text, isnan(effect.here) ? ", but reaches no output"
                                           : ", but the outputs do not suffer");
  }
  oxr_text_add(&text, "%s", message + first_line);
  if (origin->is_raw)
    oxr_text_add(&text, "\nthe generated inputs may lie outside its domain; pass --inputs");
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(checker, OXR_NUMBERS, is_fault, origin->finding.reason,
                           origin->finding.nodes.items[0], &text, &finding));
  finding->reproducer = origin->finding.reproducer;
  return OXR_OK;
}

oxr_status oxr_conclude_numbers(oxr_checker *checker, const oxr_taint *taints, bool complete) {
  overflow_effect effect = {0};
  bool raw = false, given_nan = false;
  size_t absorbed = 0, reported = 0;
  for (size_t i = 0; i < checker->origins.count; i++) {
    const oxr_non_finite_origin *origin = &checker->origins.items[i];
    const char *output = output_reached(checker, taints, i);
    if (origin->is_overflow && !output && !effect.measured)
      OXR_TRY(measure_effect(checker, &effect));
    ++*(output || origin->is_overflow ? &reported : &absorbed);
    raw |= output && origin->is_raw;
    if (output || origin->is_overflow) OXR_TRY(report_origin(checker, origin, output, effect));
  }
  oxr_taint outputs = {0};
  OXR_EACH (output, checker->program->outputs) oxr_merge_taint(&outputs, taints[*output]);
  checker->stages[OXR_NUMBERS].failed |= outputs.is_reported;
  OXR_EACH (feed, checker->inputs.feeds)
    given_nan |= outputs.has_nan && measure(feed->tensor).has_nan;
  const char *detail =
      !complete             ? "not every node ran"
      : outputs.is_reported ? "the outputs have NaN or infinity, from a fault above"
      : raw                 ? "the generated inputs give NaN or infinity"
      : reported ? oxr_format(checker->arena, "NaN or infinity first appears at %zu node%s",
                              reported, oxr_plural(reported))
      : checker->lost_overflow
          ? "NaN or infinity first appears at too many nodes to follow each overflow"
      : given_nan ? "an input has NaN, which reaches the outputs"
      : absorbed  ? oxr_format(checker->arena, "NaN or infinity at %zu node%s reaches no output",
                               absorbed, oxr_plural(absorbed))
                  : "no node makes NaN or infinity";
  return oxr_end_stage(
      checker, OXR_NUMBERS,
      complete && !raw && !given_nan && !checker->lost_overflow ? OXR_DONE : OXR_NOT_DONE, detail);
}
