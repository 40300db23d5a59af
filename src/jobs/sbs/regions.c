/* Runs a region alone, on inputs that the whole model need not have reached. */
#include "jobs/sbs/probing.h"

static oxr_status move(oxr_arena *arena, const oxr_scope *scope, oxr_push how, int value,
                       const oxr_tensor **tensor) {
  const oxr_tensor *old = *tensor;
  if (how.only >= 0
          ? scope->classes[value] != scope->classes[how.only]
          : !oxr_is_float(old->dtype) || oxr_value_at(scope->reference.program, value)->is_fixed)
    return OXR_OK;
  oxr_tensor *moved = oxr_tensor_new(old->dtype, oxr_shape_of(old));
  OXR_TRY(oxr_tensor_keep(arena, moved));
  for (size_t i = 0; i < old->count; i++) {
    double number = oxr_tensor_at(old, i) * how.factor + how.offset;
    oxr_encode(old->dtype, moved->data, i, 1, &number);
  }
  *tensor = moved;
  return OXR_OK;
}

oxr_status oxr_run_region(oxr_arena *arena, const oxr_scope *scope,
                          const oxr_node_comparison *region, size_t side, oxr_tensor *const *values,
                          oxr_push how, int wanted, const oxr_tensor **result) {
  bool is_candidate = side == OXR_CANDIDATE_SIDE;
  const oxr_region *own = is_candidate ? &region->candidate : &region->reference;
  oxr_segment segment = {(is_candidate ? &scope->candidate : &scope->reference)->program,
                         own->steps, .wanted = {&wanted, 1}};
  *result = NULL;
  OXR_EACH (value, own->boundary) {
    int source = is_candidate ? scope->links[*value].partner : *value;
    const oxr_tensor *tensor = source < 0 ? NULL : values[source];
    if (!tensor) return OXR_OK;
    OXR_TRY(move(arena, scope, how, source, &tensor));
    if (is_candidate) {
      oxr_tensor *converted = oxr_as_candidate(scope, *value, tensor);
      OXR_TRY(oxr_tensor_keep(arena, converted));
      tensor = converted;
    }
    OXR_PUSH(arena, segment.feeds, (oxr_feed){*value, tensor});
  }
  *result = oxr_segment_input(&segment, wanted);
  if (*result || !own->steps.count) return OXR_OK;
  const oxr_job_context *job = is_candidate ? scope->locator->job : scope->locator->reference_job;
  oxr_attempt attempt;
  oxr_status status = oxr_run_segment(job, arena, &segment, job->options->memory / 2, &attempt);
  if (attempt.outcome == OXR_SHORT_OF_RESOURCES) return OXR_OK;
  if (!status && !attempt.outcome) *result = attempt.results[0];
  return status;
}

oxr_status oxr_fetch_boundary(oxr_arena *arena, const oxr_scope *scope,
                              const oxr_node_comparison *region, oxr_execution **run) {
  oxr_ids wanted = {0};
  oxr_feeds known = {0};
  OXR_EACH (value, region->reference.boundary) OXR_PUSH(arena, wanted, *value);
  OXR_EACH (value, region->candidate.boundary)
    OXR_PUSH(arena, wanted, scope->links[*value].partner);
  OXR_EACH (feed, scope->reference.feeds) OXR_PUSH(arena, known, *feed);
  OXR_EACH (value, wanted)
    if (*value >= 0 && scope->cache[*value])
      OXR_PUSH(arena, known, (oxr_feed){*value, scope->cache[*value]});
  return oxr_fetch(arena, scope->locator->reference_job, scope->reference.program, &known, &wanted,
                   run);
}
