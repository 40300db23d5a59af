/* Shrinks a part in a few compiles, each of which tries many smaller ones side by side. */
#include "locate/black_box/search.h"

/* Tries the candidates, and makes the smallest that shows the fault the part. */
static oxr_status take_smallest(oxr_engine_search *self, oxr_engine_parts *candidates,
                                oxr_engine_part *part) {
  OXR_TRY(oxr_try_parts(self, candidates));
  OXR_EACH (each, *candidates)
    if (each->result == part->result && each->steps.count < part->steps.count) *part = *each;
  return OXR_OK;
}

/* Finds the step at which the fault first shows. Each step is also tried alone. */
static oxr_status find_last_step(oxr_engine_search *self, oxr_engine_part *part) {
  oxr_arena *arena = self->reducer.arena;
  oxr_engine_parts cones = {0};
  OXR_EACH (step, part->steps) {
    oxr_engine_part cone = {0};
    if (oxr_is_static_step(self, *step)) continue;
    OXR_TRY(oxr_cone_of(self, &part->steps, *step, &cone.steps));
    if (cone.steps.count < part->steps.count) OXR_PUSH(arena, cones, cone);
  }
  return take_smallest(self, &cones, part);
}

/* Tries each ending of the part. */
static oxr_status find_first_step(oxr_engine_search *self, oxr_engine_part *part) {
  oxr_engine_parts endings = {0};
  for (size_t first = 1; first < part->steps.count; first++)
    OXR_PUSH(self->reducer.arena, endings,
             (oxr_engine_part){{part->steps.items + first, part->steps.count - first}});
  return take_smallest(self, &endings, part);
}

static oxr_status add_without(const oxr_engine_search *self, const oxr_ids *steps,
                              const oxr_ids *removed, oxr_engine_parts *candidates) {
  oxr_engine_part rest = {0};
  OXR_EACH (step, *steps)
    if (oxr_ids_find(removed, *step) < 0) OXR_PUSH(self->reducer.arena, rest.steps, *step);
  OXR_PUSH(self->reducer.arena, *candidates, rest);
  return OXR_OK;
}

/* Tries the part without each step, and then without more and more of those that it can spare. */
static oxr_status remove_steps(oxr_engine_search *self, oxr_engine_part *part, bool *is_minimal) {
  const oxr_ids steps = part->steps;
  oxr_engine_parts singly = {0}, together = {0};
  oxr_ids spare = {0};
  OXR_EACH (step, steps) OXR_TRY(add_without(self, &steps, &(oxr_ids){step, 1}, &singly));
  OXR_TRY(take_smallest(self, &singly, part));
  for (size_t i = 0; i < steps.count; i++) {
    if (singly.items[i].result != part->result) continue;
    OXR_PUSH(self->reducer.arena, spare, steps.items[i]);
    if (spare.count > 1) OXR_TRY(add_without(self, &steps, &spare, &together));
  }
  OXR_TRY(take_smallest(self, &together, part));
  *is_minimal = part->steps.count == steps.count - spare.count;
  return OXR_OK;
}

static oxr_status still_fails(void *context, oxr_arena *scratch, const oxr_ids *steps,
                              bool *fails) {
  oxr_engine_part part = {*steps};
  (void)scratch;
  OXR_TRY(oxr_try_parts(context, &(oxr_engine_parts){&part, 1}));
  *fails = part.result == OXR_PART_FAILS;
  return OXR_OK;
}

/* A node may fail because of a wrong result before it, and the part is then the one that is wrong.
 */
static oxr_status shrink_failure(oxr_engine_search *self, oxr_engine_part *part) {
  /* A compile tells only whether one of its parts fails, so these are tried one at a time. */
  OXR_TRY(oxr_shrink_list(&part->steps, still_fails, self));
  oxr_engine_part before = {{part->steps.items, part->steps.count - 1}};
  if (before.steps.count) OXR_TRY(oxr_try_parts(self, &(oxr_engine_parts){&before, 1}));
  if (before.result == OXR_PART_WRONG) *part = before;
  return OXR_OK;
}

oxr_status oxr_shrink_engine_part(oxr_engine_search *self, oxr_engine_part *part) {
  if (part->result == OXR_PART_FAILS) OXR_TRY(shrink_failure(self, part));
  if (part->result == OXR_PART_FAILS) return OXR_OK;
  OXR_TRY(find_last_step(self, part));
  OXR_TRY(find_first_step(self, part));
  for (bool is_minimal = false; !is_minimal && part->steps.count > 1;)
    OXR_TRY(remove_steps(self, part, &is_minimal));
  return OXR_OK;
}
