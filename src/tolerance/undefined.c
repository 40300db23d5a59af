/* Results on which two right engines may differ. */
#include "graph/trees.h"
#include "reference/reference.h"
#include "tensor/describe.h"
#include "tensor/maps.h"
#include "tolerance/indices.h"
#include "tolerance/rules.h"

#include <math.h>

/* ONNX does not say how many digits a Cast to strings writes. Runtimes write at least eight. */
static const double EIGHT_DIGITS = 2e-7;
enum { LONGEST_NUMBER = 400 };
/* Scores within their bounds get a note only from this error on. A probit is never much closer. */
static const double NOTABLE_SLACK = 0.01;

/* Whether it reads a NaN for which ONNX has no rule. To these operators NaN is a missing value. */
static bool reads_nan(const oxr_segment *segment) {
  const oxr_node *first = segment->program->steps.items[segment->steps.items[0]].node;
  if (segment->steps.count == 1 &&
      (oxr_is_tree_ensemble(first) || oxr_node_is(first, "Imputer LabelEncoder")))
    return false;
  OXR_EACH (feed, segment->feeds)
    if (oxr_is_float(feed->tensor->dtype) && oxr_summarize(feed->tensor).nans) return true;
  return false;
}

/* Whether a Cast to integers differs only where the number does not fit them. */
static bool differs_out_of_range(const oxr_segment *segment, const oxr_tensor *expected,
                                 const oxr_tensor *got) {
  const oxr_program *program = segment->program;
  const oxr_step *step = &program->steps.items[segment->steps.items[0]];
  const oxr_tensor *source = oxr_segment_input(segment, oxr_operand(step, 0));
  if (segment->steps.count > 1 || !oxr_node_is(step->node, "Cast CastLike") || !source ||
      !oxr_is_float(source->dtype) || !oxr_is_integer(got->dtype) || got->count != source->count)
    return false;
  for (size_t i = 0; i < source->count; i++) {
    double number = oxr_tensor_at(source, i);
    if (number >= oxr_lowest(got->dtype) && number < oxr_largest(got->dtype) &&
        oxr_tensor_at(got, i) != oxr_tensor_at(expected, i))
      return false;
  }
  return true;
}

/* Whether a power of integers may pass their type. Some kernels then wrap, and others saturate. */
static bool may_overflow(const oxr_evidence *evidence) {
  const oxr_segment *segment = evidence->own.segment;
  const oxr_step *step = oxr_producer(segment->program, evidence->own.value);
  const oxr_tensor *base = oxr_segment_input(segment, oxr_operand(step, 0)),
                   *exponent = oxr_segment_input(segment, oxr_operand(step, 1));
  if (!oxr_node_is(step->node, "Pow") || !base || !exponent || !oxr_is_integer(base->dtype))
    return false;
  oxr_summary range = oxr_summarize(base);
  return pow(fmax(range.max, -range.min), oxr_summarize(exponent).max) > oxr_largest(base->dtype);
}

static bool read_number(oxr_span string, double *number) {
  char text[LONGEST_NUMBER] = {0};
  if (!string.size || string.size >= sizeof text) return false;
  memcpy(text, string.data, string.size);
  const char *end = oxr_read_number(text, number);
  return end && !*end;
}

/* Whether a Cast of floats to strings differs only in how it spells the numbers. */
static bool differs_in_spelling(const oxr_evidence *evidence) {
  const oxr_segment *segment = evidence->own.segment;
  const oxr_step *step = oxr_producer(segment->program, evidence->own.value);
  const oxr_tensor *source = oxr_segment_input(segment, oxr_operand(step, 0)), *got = evidence->got;
  if (!oxr_node_is(step->node, "Cast CastLike") || !source || !oxr_is_float(source->dtype) ||
      got->dtype != OXR_STRING || got->count != source->count)
    return false;
  double limit = fmax(EIGHT_DIGITS, oxr_roundoff(source->dtype));
  for (size_t i = 0, offset = 0; i < got->count; i++) {
    double right = oxr_tensor_at(source, i), own;
    if (!read_number(oxr_tensor_next_string(got, &offset), &own)) return false;
    bool same = isfinite(right) ? fabs(own - right) <= limit * fabs(right)
                                : own == right || (isnan(own) && isnan(right));
    if (!same) return false;
  }
  return true;
}

/* Whether a window is larger than its padded image. The formula for the result's size then divides
 * a negative number, which gives 0 or 1 as it is rounded down or towards zero. */
static bool has_no_room(const oxr_evidence *evidence) {
  const oxr_step *step = oxr_producer(evidence->own.segment->program, evidence->own.value);
  return !evidence->expected->count && oxr_node_is(step->node, "MaxPool AveragePool LpPool Conv");
}

/* Whether any result would do: random numbers, the elements of an unsorted TopK, or the mask of a
 * Dropout from before it had a training mode. */
static bool has_no_answer(const oxr_computation *reference) {
  const oxr_segment *segment = reference->segment;
  const oxr_program *program = segment->program;
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &program->steps.items[*index];
    const oxr_node *node = step->node;
    if (oxr_trust_in(reference->job->engine, node) == OXR_ARBITRARY ||
        (oxr_node_is(node, "TopK") && !oxr_int_attribute(node, "sorted", 1)) ||
        (oxr_node_is(node, "Dropout") && oxr_ids_find(&step->outputs, reference->value) == 1 &&
         oxr_opset_version(&program->flat->opsets, "") < 12))
      return true;
  }
  return false;
}

void oxr_excuse_undefined(const oxr_evidence *evidence, oxr_ruling *ruling) {
  const oxr_segment *segment = evidence->own.segment;
  bool is_undefined =
      ruling->reason == OXR_WHY_SHAPE_DIFFERS
          ? has_no_room(evidence)
          : has_no_answer(&evidence->reference) ||
                (ruling->grade == OXR_WRONG &&
                 (reads_nan(segment) || differs_in_spelling(evidence) || may_overflow(evidence) ||
                  differs_out_of_range(segment, evidence->expected, evidence->got)));
  if (is_undefined) oxr_rule(ruling, OXR_NO_RIGHT_ANSWER, OXR_WHY_UNDEFINED_RESULT);
}

/* Computes the result with the evaluator tilted each way. Leaves a NULL if that fails. */
static oxr_status run_tilted(const oxr_evidence *evidence, oxr_arena *arena,
                             const oxr_tensor *sides[2]) {
  oxr_segment segment = *evidence->own.segment;
  int value = evidence->own.value;
  segment.wanted = (oxr_ids){&value, 1};
  for (int side = 0; side < 2; side++) {
    oxr_job_context tilted = *evidence->reference.job;
    oxr_attempt attempt;
    OXR_TRY(oxr_open_reference(arena, tilted.options,
                               (oxr_reference_settings){.tilt = 2 * side - 1}, &tilted.engine));
    oxr_status status = oxr_run_segment(&tilted, arena, &segment, 0, &attempt);
    if (attempt.lack) return OXR_OK;
    if (status || attempt.outcome || attempt.results[0]->count != evidence->got->count)
      return status;
    sides[side] = attempt.results[0];
  }
  return OXR_OK;
}

/* Whether the elements that do not depend on the tilt are within the relative error `limit`. */
static bool is_right_elsewhere(const oxr_evidence *evidence, const oxr_tensor *const sides[2],
                               double limit) {
  double largest = 0, worst = 0, squares = 0, errors = 0;
  for (size_t i = 0; i < evidence->got->count; i++) {
    double right = oxr_tensor_at(evidence->expected, i), own = oxr_tensor_at(evidence->got, i);
    if (oxr_tensor_at(sides[0], i) != oxr_tensor_at(sides[1], i) || !isfinite(right)) continue;
    largest = fmax(largest, fabs(right));
    worst = fmax(worst, fabs(own - right));
    squares += right * right;
    errors += (own - right) * (own - right);
  }
  return errors <= limit * limit * squares && worst <= OXR_PEAK_FACTOR * limit * largest;
}

/* Whether two results agree wherever the tilt changes nothing. */
static oxr_status compare_labels(oxr_arena *arena, const oxr_evidence *evidence,
                                 const oxr_tensor *const sides[2], bool *agree) {
  const oxr_tensor *tensors[] = {sides[0], sides[1], evidence->expected, evidence->got};
  oxr_span *labels[OXR_COUNT(tensors)];
  for (size_t i = 0; i < OXR_COUNT(tensors); i++) {
    if (tensors[i]->dtype != sides[0]->dtype) return OXR_OK;
    if (tensors[i]->dtype == OXR_STRING) {
      OXR_TRY(oxr_list_strings(arena, tensors[i], &labels[i]));
      continue;
    }
    size_t width = oxr_packed_size(tensors[i]->dtype, 1);
    OXR_NEW(arena, labels[i], tensors[i]->count);
    for (size_t k = 0; k < tensors[i]->count; k++)
      labels[i][k] = (oxr_span){tensors[i]->data + k * width, width};
  }
  *agree = true;
  for (size_t k = 0; k < evidence->got->count; k++)
    *agree &= oxr_order_of_strings(labels[0][k], labels[1][k]) ||
              !oxr_order_of_strings(labels[2][k], labels[3][k]);
  return OXR_OK;
}

/* Excuses scores that differ by no more than the tilt moves them. */
static void excuse_scores(const oxr_evidence *evidence, const oxr_tensor *const sides[2],
                          const oxr_limits *limits, oxr_ruling *ruling) {
  bool is_open = false;
  for (size_t i = 0; i < evidence->got->count; i++) {
    double right = oxr_tensor_at(evidence->expected, i), own = oxr_tensor_at(evidence->got, i),
           slack = (oxr_tensor_at(sides[1], i) - oxr_tensor_at(sides[0], i)) / 2;
    if (right == own || (isnan(right) && isnan(own))) continue;
    is_open |= isinf(slack);
    if (!isinf(slack) &&
        !(fabs(own - right) <= slack + limits->relative * fabs(right) + limits->floor))
      return;
  }
  if (is_open)
    oxr_rule(ruling, OXR_NO_RIGHT_ANSWER, OXR_WHY_UNDEFINED_RESULT);
  else if (ruling->error > NOTABLE_SLACK)
    oxr_rule(ruling, OXR_EXPECTED_LOSS, OXR_WHY_ILL_CONDITIONED);
  else
    oxr_rule(ruling, OXR_ACCURATE, OXR_WHY_ROUNDING);
}

oxr_status oxr_excuse_within_bounds(const oxr_evidence *evidence, oxr_arena *arena,
                                    const oxr_limits *limits, oxr_ruling *ruling) {
  const oxr_node *node = oxr_producer(evidence->own.segment->program, evidence->own.value)->node;
  bool is_spelled = oxr_node_is(node, "CastMap"), agree = false;
  const oxr_tensor *sides[2] = {0};
  if (!evidence->reference.job || !(oxr_has_error_bounds(node) || is_spelled)) return OXR_OK;
  OXR_TRY(run_tilted(evidence, arena, sides));
  if (!sides[1]) return OXR_OK;
  if (oxr_is_float(evidence->got->dtype))
    excuse_scores(evidence, sides, limits, ruling);
  else
    OXR_TRY(compare_labels(arena, evidence, sides, &agree));
  if (agree)
    oxr_rule(ruling, is_spelled ? OXR_NO_RIGHT_ANSWER : OXR_EXPECTED_LOSS,
             is_spelled ? OXR_WHY_UNDEFINED_RESULT : OXR_WHY_NEAR_TIES);
  return OXR_OK;
}

oxr_status oxr_excuse_open_elements(const oxr_evidence *evidence, oxr_arena *arena,
                                    const oxr_limits *limits, oxr_ruling *ruling) {
  const oxr_segment *segment = evidence->own.segment;
  const oxr_step *step = oxr_producer(segment->program, evidence->own.value);
  size_t repeats = 0;
  /* ONNX does not say which of two updates of one place wins. */
  if (oxr_node_is(step->node, "ScatterND ScatterElements Scatter") &&
      !oxr_scatter_combines(step->node))
    OXR_TRY(oxr_count_repeated_indices(arena, segment, step, &repeats));
  if (repeats) oxr_rule(ruling, OXR_NO_RIGHT_ANSWER, OXR_WHY_UNDEFINED_RESULT);
  bool resizes = segment->steps.count == 1 && oxr_node_is(step->node, "Resize Upsample");
  if (!oxr_is_real(evidence->got->dtype) ||
      !(resizes || oxr_mentions(step->node->op_type, "attention")))
    return OXR_OK;
  const oxr_tensor *sides[2] = {0};
  OXR_TRY(run_tilted(evidence, arena, sides));
  if (!sides[1] || !is_right_elsewhere(evidence, sides, resizes ? 0 : limits->relative))
    return OXR_OK;
  oxr_rule(ruling, resizes ? OXR_EXPECTED_LOSS : OXR_NO_RIGHT_ANSWER,
           resizes ? OXR_WHY_TIED_PIXELS : OXR_WHY_UNDEFINED_RESULT);
  return OXR_OK;
}
