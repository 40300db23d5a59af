/* Narrows a fault down inside a region of several nodes. The wrong result of a fused node cannot be
 * paired by structure or by value, so it is paired by trial: if replacing a tensor with one of the
 * reference's makes the rest of the region right, those two are a pair. */
#include "locate/explain.h"
#include "locate/pairing.h"

/* Each trial is a small session. Real fusions span a few dozen nodes. */
enum { MOST_TRIALS = 64, MOST_STEPS = 96, BUDGET_SHARE = 4 };

/* A replacement repairs the region if at most this share of the error remains. In a lossy region,
 * the remaining error must also be below the second limit. */
static const double REMAINING_SHARE = 0.2, REMAINING_LOSSY = 0.1;

typedef struct search {
  const oxr_isolated_run *isolation;
  const oxr_node_comparison *comparison;
  oxr_feeds replacements; /* the reference's tensors in and before its region */
  double goal;
  size_t trials;
} search;

/* Runs a region from the isolated run's values, with `extra` in the place of one of them. */
static oxr_status run_region(oxr_arena *arena, const oxr_execution *run, const oxr_region *region,
                             const oxr_feed *extra, const oxr_ids *wanted, oxr_attempt *attempt) {
  const oxr_job_context *job = run->job;
  oxr_segment segment = {.program = run->program, .steps = region->steps, .wanted = *wanted};
  attempt->outcome = OXR_FAILED;
  if (extra) OXR_PUSH(arena, segment.feeds, *extra);
  OXR_EACH (value, region->boundary) {
    if (!run->values[*value]) return OXR_OK;
    if (!extra || extra->value != *value)
      OXR_PUSH(arena, segment.feeds, (oxr_feed){*value, run->values[*value]});
  }
  return oxr_run_segment(job, arena, &segment, job->options->memory / BUDGET_SHARE, attempt);
}

static oxr_status collect_replacements(search *self) {
  const oxr_isolated_run *isolation = self->isolation;
  const oxr_region *region = &self->comparison->reference;
  oxr_ids inner = {0};
  OXR_EACH (value, region->boundary)
    if (isolation->reference->values[*value])
      OXR_PUSH(isolation->scratch, self->replacements,
               (oxr_feed){*value, isolation->reference->values[*value]});
  OXR_EACH (step, region->steps)
    OXR_EACH (output, isolation->reference->program->steps.items[*step].outputs)
      if (*output >= 0 && *output != self->comparison->partner &&
          oxr_ids_find(&region->boundary, *output) < 0)
        OXR_PUSH(isolation->scratch, inner, *output);
  if (!inner.count) return OXR_OK;
  oxr_attempt attempt;
  OXR_TRY(run_region(isolation->scratch, isolation->reference, region, NULL, &inner, &attempt));
  for (size_t i = 0; !attempt.outcome && i < inner.count; i++)
    OXR_PUSH(isolation->scratch, self->replacements,
             (oxr_feed){inner.items[i], attempt.results[i]});
  return OXR_OK;
}

static oxr_status try_replacement(const search *self, oxr_arena *arena, int value,
                                  const oxr_tensor *replacement, bool *repairs) {
  const oxr_isolated_run *isolation = self->isolation;
  const oxr_tensor *expected = isolation->reference->values[self->comparison->partner];
  oxr_tensor *converted = oxr_as_candidate(isolation->scope, value, replacement);
  OXR_TRY(oxr_tensor_keep(arena, converted));
  oxr_attempt attempt;
  int result = self->comparison->value;
  OXR_TRY(run_region(arena, isolation->candidate, &self->comparison->candidate,
                     &(oxr_feed){value, converted}, &(oxr_ids){&result, 1, 1}, &attempt));
  if (attempt.outcome || !oxr_comparable(expected, attempt.results[0])) return OXR_OK;
  oxr_comparison sums = oxr_compare(expected, attempt.results[0], OXR_FOR_JUDGEMENT);
  *repairs = oxr_relative_error(&sums) <= self->goal &&
             oxr_peak_error(&sums) <= self->goal / REMAINING_SHARE;
  return OXR_OK;
}

/* Tries each replacement in place of `value`, and sets `*partner` to one that repairs the
 * region. */
static oxr_status try_value(search *self, int value, int *partner) {
  const oxr_scope *scope = self->isolation->scope;
  const oxr_link *link = &scope->links[value];
  if (link->pinned || !(oxr_is_float(link->repaired.dtype) || link->repaired.dtype == OXR_BOOL))
    return OXR_OK;
  for (size_t i = self->replacements.count; i-- > 0 && self->trials < MOST_TRIALS;) {
    oxr_feed replacement = self->replacements.items[i];
    bool taken = link->partner >= 0 && scope->class_pairs[scope->classes[replacement.value]];
    if (taken || oxr_skips_activation(scope, value, replacement.value) ||
        oxr_dtype_of(replacement.tensor->dtype)->family !=
            oxr_dtype_of(link->repaired.dtype)->family ||
        !oxr_same_shape(oxr_shape_of(replacement.tensor), link->repaired.shape))
      continue;
    oxr_arena arena = {0};
    bool repairs = false;
    self->trials++;
    oxr_status status = try_replacement(self, &arena, value, replacement.tensor, &repairs);
    oxr_arena_free(&arena);
    if (repairs) *partner = replacement.value;
    if (status || repairs) return status;
  }
  return OXR_OK;
}

/* Whether the value's pair is worth testing. It is not if its node and its result match the
 * reference's. */
static bool may_be_mispaired(const oxr_scope *scope, int value) {
  const oxr_link *link = &scope->links[value];
  const oxr_node_comparison *comparison = link->comparison;
  if (!comparison || oxr_consumers_agree(scope, value, link->partner)) return false;
  return comparison->status >= OXR_DIFFERS ||
         (!comparison->one_to_one &&
          oxr_value_at(scope->candidate.program, value)->consumers.count == 1);
}

oxr_status oxr_narrow(const oxr_isolated_run *isolation, oxr_node_comparison *comparison) {
  const oxr_program *program = isolation->candidate->program;
  const oxr_ids *steps = &comparison->candidate.steps;
  if (steps->count > MOST_STEPS || comparison->reference.steps.count > MOST_STEPS ||
      steps->count + comparison->reference.steps.count < 3)
    return OXR_OK;
  bool lossy =
      oxr_quantization_bits(program, &comparison->candidate) ||
      oxr_is_narrow(oxr_roundoff(isolation->scope->links[comparison->value].isolated.dtype));
  search self = {isolation, comparison,
                 .goal = fmin(REMAINING_SHARE * comparison->error,
                              lossy ? REMAINING_LOSSY : OXR_FLOAT32_LIMIT)};
  OXR_TRY(collect_replacements(&self));

  oxr_ids values = {0};
  OXR_EACH (value, comparison->candidate.boundary)
    if (may_be_mispaired(isolation->scope, *value)) OXR_PUSH(isolation->scratch, values, *value);
  for (size_t i = 0; i + 1 < steps->count; i++)
    OXR_EACH (output, program->steps.items[steps->items[i]].outputs)
      if (*output >= 0 && isolation->scope->links[*output].partner < 0)
        OXR_PUSH(isolation->scratch, values, *output);
  /* Go backwards, so that the pair that is kept is the earliest found, even if the trials run
   * out. */
  for (size_t i = values.count; i-- > 0;) {
    int partner = -1;
    OXR_TRY(try_value(&self, values.items[i], &partner));
    if (partner < 0) continue;
    comparison->proven_pair.count = 0;
    OXR_PUSH(isolation->scope->arena, comparison->proven_pair, values.items[i]);
    OXR_PUSH(isolation->scope->arena, comparison->proven_pair, partner);
  }
  return OXR_OK;
}
