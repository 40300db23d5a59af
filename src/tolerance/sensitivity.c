#include "tolerance/sensitivity.h"

#include "graph/trees.h"

#include <math.h>

/* One nudge can leave a result where it was, by chance. */
enum { NUDGES = 3 };
/* A good kernel gives the exact result of inputs that are a few roundings off, and a nudge is one.
 * Kernels for narrow types compute in float32, and so round less often. */
static const double MARGIN = 16, NARROW_MARGIN = 8;
/* If the difference is this many margins beyond one nudge, further nudges will not explain it. */
static const double HOPELESS = 100;
/* A weight that takes more than this share of the memory budget is not copied to be nudged. */
enum { WEIGHT_SHARE = 4 };

/* An element strays if it is off by this much more than nudges or its own last bit move it. */
static const double STRAY_MARGIN = 32;
/* Rounding makes a few elements in 100,000 stray, and not far. */
static const double FEWEST_STRAYS = 0.01, FAR_STRAY = 1000;

oxr_status oxr_nudge(oxr_arena *arena, const oxr_tensor *tensor, double size, uint64_t stream,
                     const oxr_tensor **nudged) {
  *nudged = tensor;
  if (!oxr_is_float(tensor->dtype)) return OXR_OK;
  oxr_tensor *result = oxr_tensor_like(tensor, tensor->dtype);
  OXR_TRY(oxr_tensor_keep(arena, result));
  double largest = oxr_largest(tensor->dtype);
  for (size_t first = 0; first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) {
      double moved = numbers[i] * (oxr_mix(stream, first + i) & 1 ? 1 + size : 1 - size);
      if (fabs(moved) <= largest) numbers[i] = moved;
    }
    oxr_encode(tensor->dtype, result->data, first, count, numbers);
  }
  *nudged = result;
  return OXR_OK;
}

/* Whether the input is a setting, such as an exponent or a scale. Those are exact values, not
 * rounded ones, so they are not nudged. Nor are a tree's features: its comparisons are exact, and a
 * nudge across a split would explain any error. */
static bool is_setting(const oxr_step *step, size_t position, const oxr_tensor *tensor,
                       bool fixed) {
  return (fixed && tensor->count <= 1) || oxr_is_tree_ensemble(step->node) ||
         (position > 0 && oxr_node_is(step->node, "Pow Resize Upsample"));
}

static oxr_status nudge_inputs(oxr_arena *arena, const oxr_computation *computation,
                               double roundoff, uint64_t round, oxr_feeds *feeds) {
  const oxr_segment *segment = computation->segment;
  oxr_ids seen = {0};
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &segment->program->steps.items[*index];
    OXR_EACH (input, step->inputs) {
      oxr_feed own = {*input, oxr_segment_input(segment, *input)};
      if (!own.tensor || oxr_ids_find(&seen, *input) >= 0) continue;
      OXR_PUSH(arena, seen, *input);
      const oxr_value *value = oxr_value_at(segment->program, *input);
      bool stays =
          oxr_dtype_of(own.tensor->dtype)->bits < 16 ||
          is_setting(step, (size_t)(input - step->inputs.items), own.tensor, value->is_fixed) ||
          (value->constant && own.tensor->size > computation->job->options->memory / WEIGHT_SHARE);
      if (!stays)
        OXR_TRY(oxr_nudge(arena, own.tensor, 2 * fmax(roundoff, oxr_roundoff(own.tensor->dtype)),
                          oxr_mix(round, (uint64_t)*input), &own.tensor));
      if (own.tensor != value->constant) OXR_PUSH(arena, *feeds, own);
    }
  }
  return OXR_OK;
}

/* Reruns the reference on nudged inputs, nudged another way in each `round`. Leaves NULL if it
 * gives nothing comparable. */
static oxr_status rerun_nudged(const oxr_evidence *evidence, oxr_arena *arena, double roundoff,
                               uint64_t round, const oxr_tensor **result) {
  const oxr_computation *reference = &evidence->reference;
  *result = NULL;
  if (!reference->job || !reference->segment->steps.count) return OXR_OK;
  oxr_segment segment = {reference->segment->program, reference->segment->steps};
  oxr_attempt attempt;
  OXR_PUSH(arena, segment.wanted, reference->value);
  OXR_TRY(nudge_inputs(arena, reference, roundoff, round, &segment.feeds));
  oxr_status status = oxr_run_segment(reference->job, arena, &segment, 0, &attempt);
  if (attempt.lack) return OXR_OK;
  if (!status && !attempt.outcome && oxr_comparable(evidence->expected, attempt.results[0]))
    *result = attempt.results[0];
  return status;
}

static double margin_for(const oxr_evidence *evidence, const oxr_ruling *ruling) {
  double margin = oxr_is_narrow(ruling->roundoff) ? NARROW_MARGIN : MARGIN;
  /* The partial sums of a long reduction are larger than its terms, and are rounded too. */
  OXR_EACH (feed, evidence->own.segment->feeds)
    if (!oxr_is_narrow(oxr_roundoff(feed->tensor->dtype)))
      margin = fmax(margin, sqrt((double)feed->tensor->count / (double)ruling->sums.count) / 2);
  return margin;
}

/* Tries one nudge. `*excess` is the difference divided by what the nudge explains; NaN if the nudge
 * moved nothing. */
static oxr_status measure_nudge(const oxr_evidence *evidence, oxr_arena *arena, uint64_t round,
                                oxr_ruling *ruling, double *excess) {
  const oxr_tensor *result;
  *excess = NAN;
  OXR_TRY(rerun_nudged(evidence, arena, ruling->roundoff, round, &result));
  if (!result) return OXR_OK;
  oxr_comparison moved = oxr_compare(evidence->expected, result, OXR_FOR_JUDGEMENT);
  if (moved.largest_difference == 0) return OXR_OK;
  if (moved.reference_squares > 0)
    ruling->good_error =
        fmax(ruling->good_error, sqrt(moved.difference_squares / moved.reference_squares));
  /* For integers, the sum of squares counts the elements that flipped. */
  double squares = ruling->sums.difference_squares / moved.difference_squares,
         overall = oxr_is_float(result->dtype) ? sqrt(squares) : squares;
  *excess = fmax(overall, ruling->sums.largest_difference / moved.largest_difference) /
            margin_for(evidence, ruling);
  return OXR_OK;
}

oxr_status oxr_test_sensitivity(const oxr_evidence *evidence, oxr_ruling *ruling, bool *explains) {
  double excess = NAN;
  bool is_smooth = oxr_is_float(evidence->expected->dtype) && evidence->expected->count > 1;
  *explains = false;
  for (uint64_t round = 0; round < NUDGES && !*explains && !(is_smooth && excess > HOPELESS);
       round++) {
    oxr_arena arena = {0};
    oxr_status status = measure_nudge(evidence, &arena, round, ruling, &excess);
    oxr_arena_free(&arena);
    OXR_TRY(status);
    *explains = excess <= 1;
  }
  return OXR_OK;
}

oxr_status oxr_find_hidden_errors(const oxr_evidence *evidence, oxr_arena *arena,
                                  oxr_ruling *ruling, bool *found) {
  const oxr_tensor *expected = evidence->expected, *nudged[NUDGES];
  for (uint64_t round = 0; round < NUDGES; round++)
    OXR_TRY(rerun_nudged(evidence, arena, ruling->roundoff, round, &nudged[round]));
  double smallest = ldexp(1, 1 - oxr_dtype_of(evidence->got->dtype)->bias), furthest = 1;
  size_t strays = 0;
  for (size_t i = 0; i < expected->count; i++) {
    double right = oxr_tensor_at(expected, i), own = oxr_tensor_at(evidence->got, i),
           noise = ruling->roundoff * (fabs(right) + smallest);
    if (!(fabs(own - right) > STRAY_MARGIN * noise) || oxr_both_masked(right, own)) continue;
    for (size_t round = 0; round < NUDGES; round++)
      if (nudged[round]) noise = fmax(noise, fabs(oxr_tensor_at(nudged[round], i) - right));
    double excess = fabs(own - right) / (STRAY_MARGIN * noise);
    strays += excess > 1;
    if (excess > furthest) ruling->at = i;
    furthest = fmax(furthest, excess);
  }
  *found = furthest > FAR_STRAY || (double)strays >= FEWEST_STRAYS * (double)expected->count;
  return OXR_OK;
}
