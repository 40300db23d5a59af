/* The float64 evaluator's opinion on results, and whether rounding the inputs would explain it. */
#include "jobs/check/accuracy.h"
#include "locate/rounding.h"
#include "reference/reference.h"
#include "tensor/describe.h"

/* A good kernel gives the exact result of inputs that are a few roundings off. A nudge is one, and
 * one sample of what it does may be small by chance. */
static const double NUDGE_MARGIN = 16;
enum { NUDGES = 3 };

bool oxr_is_finite(const oxr_tensor *tensor) {
  bool finite = true;
  for (size_t i = 0; oxr_is_sequence(tensor) && i < tensor->count; i++)
    finite &= oxr_is_finite(tensor->items[i]);
  if (!oxr_is_float(tensor->dtype)) return finite;
  oxr_summary summary = oxr_summarize(tensor);
  return !summary.nans && !summary.infinities;
}

oxr_status oxr_fetch(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                     const oxr_ids *values, oxr_execution **run) {
  OXR_TRY(oxr_execution_new(arena, checker->job, checker->program, run));
  (*run)->in_one_piece = true;
  OXR_EACH (feed, *feeds) oxr_execution_give(*run, feed->value, feed->tensor);
  OXR_EACH (value, *values) oxr_execution_hold(*run, *value);
  OXR_TRY(oxr_execution_start(*run));
  return oxr_execution_finish(*run);
}

oxr_status oxr_evaluate_segment(const oxr_checker *checker, oxr_arena *arena,
                                const oxr_segment *segment, oxr_attempt *attempt,
                                const char **lack) {
  oxr_status status = oxr_run_segment(&checker->evaluator, arena, segment, OXR_TO_RUN, 0, attempt);
  *lack = NULL;
  if (status == OXR_UNAVAILABLE) {
    const char *message = checker->evaluator.error->message,
               *start = strstr(message, "the evaluator does not"), *end = strrchr(message, ';');
    *lack = start && end > start ? oxr_copy_text(arena, start, (size_t)(end - start)) : "";
  } else if (!status && attempt->outcome) {
    *lack = oxr_format(arena, "the evaluator refuses it: %s", attempt->cause.message);
  } else {
    return status;
  }
  return *lack ? OXR_OK : OXR_NO_MEMORY;
}

/* The evaluator holds operands and results in float64, unless it only moves them. */
static bool fits_budget(const oxr_checker *checker, const oxr_segment *segment,
                        oxr_tensor *const *results) {
  bool moves = true;
  OXR_EACH (step, segment->steps) moves &= oxr_is_exact(segment->program->steps.items[*step].node);
  size_t bytes = 0;
  for (size_t i = 0; !moves && i < segment->feeds.count; i++)
    bytes += segment->feeds.items[i].tensor->count * sizeof(double);
  for (size_t i = 0; i < segment->wanted.count; i++)
    bytes += moves ? results[i]->size : results[i]->count * sizeof(double);
  return bytes <= checker->job->options->memory;
}

/* Exponents, scales and the like are meant exactly, and are no roundings of something else. */
static bool is_setting(const oxr_step *step, size_t position, const oxr_tensor *tensor,
                       bool fixed) {
  return (fixed && tensor->count <= 1) ||
         (position > 0 && oxr_node_is(step->node, "Pow Resize Upsample"));
}

static oxr_status nudge_inputs(oxr_arena *arena, const oxr_segment *segment, uint64_t round,
                               oxr_segment *nudged) {
  const oxr_program *program = segment->program;
  oxr_ids seen = {0};
  *nudged = *segment;
  nudged->feeds = (oxr_feeds){0};
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &program->steps.items[*index];
    OXR_EACH (input, step->inputs) {
      if (*input < 0 || oxr_ids_find(&seen, *input) >= 0) continue;
      OXR_PUSH(arena, seen, *input);
      const oxr_value *value = oxr_value_at(program, *input);
      oxr_feed own = {*input, value->constant};
      OXR_EACH (feed, segment->feeds)
        if (feed->value == *input) own = *feed;
      if (!own.tensor) continue;
      if (oxr_dtype_of(own.tensor->dtype)->bits >= 16 &&
          !is_setting(step, (size_t)(input - step->inputs.items), own.tensor, value->is_fixed))
        OXR_TRY(oxr_nudge(arena, own.tensor, 2 * oxr_roundoff(own.tensor->dtype),
                          oxr_mix(round, (uint64_t)*input), &own.tensor));
      OXR_PUSH(arena, nudged->feeds, own);
    }
  }
  return OXR_OK;
}

static oxr_status measure_nudge(const oxr_checker *checker, oxr_arena *arena,
                                const oxr_segment *segment, uint64_t round, oxr_opinion *opinion) {
  oxr_segment nudged;
  oxr_attempt attempt;
  const char *lack;
  OXR_TRY(nudge_inputs(arena, segment, round, &nudged));
  OXR_TRY(oxr_evaluate_segment(checker, arena, &nudged, &attempt, &lack));
  const oxr_tensor *answer = opinion->answers[opinion->result];
  if (lack || !oxr_comparable(answer, attempt.results[opinion->result])) return OXR_OK;
  oxr_comparison moved = oxr_compare(answer, attempt.results[opinion->result], OXR_FOR_JUDGEMENT);
  double margin = NUDGE_MARGIN;
  /* The partial sums of a long reduction are larger than its terms, and are rounded too. */
  OXR_EACH (feed, segment->feeds)
    if (feed->tensor->dtype != OXR_FLOAT16 && feed->tensor->dtype != OXR_BFLOAT16)
      margin = fmax(margin, sqrt((double)feed->tensor->count / (double)answer->count) / 2);
  if (moved.reference_squares > 0)
    opinion->good_error =
        fmax(opinion->good_error, sqrt(moved.difference_squares / moved.reference_squares));
  if (moved.largest_difference > 0 &&
      opinion->sums.difference_squares <= margin * margin * moved.difference_squares &&
      opinion->sums.largest_difference <= margin * moved.largest_difference)
    opinion->accuracy = OXR_ILL_CONDITIONED;
  return OXR_OK;
}

static bool reads_nan(const oxr_segment *segment) {
  OXR_EACH (feed, segment->feeds)
    if (oxr_is_float(feed->tensor->dtype) && oxr_summarize(feed->tensor).nans) return true;
  return false;
}

/* Whether a Cast to integers differs only where the number does not fit them. */
static bool differs_out_of_range(const oxr_segment *segment, const oxr_tensor *answer,
                                 const oxr_tensor *got) {
  const oxr_program *program = segment->program;
  const oxr_step *step = &program->steps.items[segment->steps.items[0]];
  const oxr_tensor *source = oxr_constant_operand(program, step, 0);
  OXR_EACH (feed, segment->feeds)
    if (feed->value == oxr_operand(step, 0)) source = feed->tensor;
  if (segment->steps.count > 1 || !oxr_node_is(step->node, "Cast CastLike") || !source ||
      !oxr_is_float(source->dtype) || !oxr_is_integer(got->dtype) || got->count != source->count)
    return false;
  for (size_t i = 0; i < source->count; i++) {
    double number = oxr_tensor_at(source, i);
    if (number >= oxr_lowest(got->dtype) && number < oxr_largest(got->dtype) &&
        oxr_tensor_at(got, i) != oxr_tensor_at(answer, i))
      return false;
  }
  return true;
}

/* A nearest Resize picks either pixel at a position that is right between two. */
static oxr_status excuse_ties(const oxr_checker *checker, oxr_arena *arena,
                              const oxr_segment *segment, const oxr_tensor *got,
                              oxr_opinion *opinion) {
  const oxr_tensor *answer = opinion->answers[0], *sides[2];
  for (int side = 0; side < 2; side++) {
    oxr_job_context tilted = checker->evaluator;
    oxr_attempt attempt;
    OXR_TRY(oxr_open_reference(arena, tilted.options,
                               (oxr_reference_settings){.tilt = 2 * side - 1}, &tilted.engine));
    OXR_TRY(oxr_run_segment(&tilted, arena, segment, OXR_TO_RUN, 0, &attempt));
    if (attempt.outcome) return OXR_OK;
    sides[side] = attempt.results[0];
  }
  for (size_t i = 0; i < got->count; i++)
    if (oxr_tensor_at(got, i) != oxr_tensor_at(answer, i) &&
        oxr_tensor_at(sides[0], i) == oxr_tensor_at(sides[1], i))
      return OXR_OK;
  opinion->accuracy = OXR_TIED;
  return OXR_OK;
}

static bool has_no_answer(const oxr_checker *checker, const oxr_segment *segment) {
  OXR_EACH (index, segment->steps) {
    const oxr_node *node = segment->program->steps.items[*index].node;
    if (oxr_trust_in(checker->evaluator.engine, node) ||
        (oxr_node_is(node, "TopK") && !oxr_int_attribute(node, "sorted", 1)))
      return true;
  }
  return false;
}

oxr_status oxr_ask_evaluator(const oxr_checker *checker, oxr_arena *arena,
                             const oxr_segment *segment, oxr_tensor *const *results,
                             oxr_opinion *opinion) {
  *opinion = (oxr_opinion){OXR_UNKNOWN_ACCURACY, .error = NAN,
                           .lack = "in float64 its tensors pass the budget; raise --memory"};
  if (!fits_budget(checker, segment, results)) return OXR_OK;
  oxr_attempt attempt;
  OXR_TRY(oxr_evaluate_segment(checker, arena, segment, &attempt, &opinion->lack));
  if (opinion->lack) return OXR_OK;
  *opinion = oxr_weigh_results(segment, attempt.results, results);
  if (opinion->accuracy == OXR_ACCURATE) return OXR_OK;
  if (has_no_answer(checker, segment) ||
      (opinion->accuracy == OXR_INACCURATE &&
       (reads_nan(segment) || differs_out_of_range(segment, attempt.results[opinion->result],
                                                   results[opinion->result])))) {
    opinion->accuracy = OXR_UNDEFINED_RESULT;
    return OXR_OK;
  }
  const oxr_node *first = segment->program->steps.items[segment->steps.items[0]].node;
  const oxr_comparison *sums = &opinion->sums;
  if (opinion->accuracy == OXR_INACCURATE && sums->count && segment->steps.count == 1 &&
      oxr_node_is(first, "Resize Upsample") && oxr_is_real(results[0]->dtype))
    OXR_TRY(excuse_ties(checker, arena, segment, results[0], opinion));
  bool may_be_sensitive = sums->count && !sums->nan_mismatches && !sums->infinity_mismatches &&
                          (segment->steps.count > 1 ||
                           !(oxr_is_exact(first) || oxr_node_is(first, "Add Sub Cast CastLike")));
  for (uint64_t round = 0;
       may_be_sensitive && round < NUDGES && opinion->accuracy == OXR_INACCURATE; round++) {
    oxr_arena scratch = {0};
    oxr_status status = measure_nudge(checker, &scratch, segment, round, opinion);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  return OXR_OK;
}
