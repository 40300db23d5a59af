#include "locate/black_box/search.h"

/* An engine that is wrong in more ways than this is not worth more compiles. */
enum { MOST_FAULTS = 16 };

/* Computes the reference's values in one run, if they fit the budget. */
static oxr_status fetch_values(oxr_engine_search *self) {
  oxr_reducer *reducer = &self->reducer;
  const oxr_program *program = reducer->program;
  oxr_ids values = {0};
  oxr_execution *run;
  size_t bytes = 0;
  for (size_t i = 0; i < program->steps.count; i++)
    OXR_EACH (output, program->steps.items[i].outputs) {
      if (!program->steps.items[i].is_live || *output < 0) continue;
      bytes += reducer->sizes[*output];
      OXR_PUSH(reducer->arena, values, *output);
    }
  if (bytes > reducer->job->options->memory) return OXR_OK;
  OXR_TRY(oxr_fetch(reducer->arena, reducer->job, program, reducer->feeds, &values, &run));
  OXR_EACH (value, values) reducer->known[*value] = run->values[*value];
  return OXR_OK;
}

/* Where the model runs, a part that fails does so only because it was cut. */
static bool shows_fault(const oxr_engine_search *self, const oxr_engine_part *part) {
  return part->result == OXR_PART_WRONG || (part->result == OXR_PART_FAILS && self->model_fails);
}

/* Keeps the windows that still show a fault without the steps that are blamed. */
static oxr_status try_again(oxr_engine_search *self, oxr_engine_parts *windows) {
  oxr_engine_parts unchanged = {0}, changed = {0};
  oxr_arena *arena = self->reducer.arena;
  OXR_EACH (window, *windows) {
    oxr_engine_part rest = {0};
    if (!shows_fault(self, window)) continue;
    OXR_EACH (step, window->steps)
      if (!self->is_blamed[*step]) OXR_PUSH(arena, rest.steps, *step);
    if (rest.steps.count == window->steps.count)
      OXR_PUSH(arena, unchanged, *window);
    else
      OXR_PUSH(arena, changed, rest);
  }
  OXR_TRY(oxr_try_parts(self, &changed));
  OXR_EACH (window, changed)
    if (shows_fault(self, window)) OXR_PUSH(arena, unchanged, *window);
  *windows = unchanged;
  return OXR_OK;
}

/* Blames the part's work on weights, if that is wrong without the nodes that read its result. */
static oxr_status explain_by_folding(oxr_engine_search *self, const oxr_engine_part *part,
                                     bool *confirmed) {
  oxr_engine_part folded = {0};
  *confirmed = false;
  OXR_EACH (step, part->steps)
    if (oxr_is_static_step(self, *step)) OXR_PUSH(self->reducer.arena, folded.steps, *step);
  if (self->folding || !folded.steps.count) return OXR_OK;
  self->folding = OXR_JUDGES_SIZES;
  OXR_TRY(oxr_try_parts(self, &(oxr_engine_parts){&folded, 1}));
  if (folded.result == OXR_PART_WRONG) {
    OXR_TRY(oxr_shrink_engine_part(self, &folded));
    OXR_TRY(oxr_blame_part(self, &folded, confirmed));
  }
  if (*confirmed) OXR_TRY(oxr_blame_repeats(self, &folded));
  self->folding = OXR_JUDGES_DATA;
  return OXR_OK;
}

static oxr_status explain_first(oxr_engine_search *self, oxr_engine_parts *windows) {
  oxr_engine_part part = {.result = windows->items->result};
  bool confirmed;
  OXR_EACH (step, windows->items->steps) OXR_PUSH(self->reducer.arena, part.steps, *step);
  OXR_TRY(oxr_shrink_engine_part(self, &part));
  OXR_TRY(explain_by_folding(self, &part, &confirmed));
  if (confirmed) return OXR_OK;
  OXR_TRY(oxr_blame_part(self, &part, &confirmed));
  if (confirmed) return oxr_blame_repeats(self, &part);
  self->is_blamed[part.steps.items[part.steps.count - 1]] = true;
  return OXR_OK;
}

static oxr_status search(oxr_engine_search *self) {
  oxr_engine_parts windows;
  OXR_TRY(oxr_make_windows(self, &windows));
  OXR_TRY(oxr_try_parts(self, &windows));
  OXR_EACH (window, windows)
    self->has_gaps |= window->result == OXR_PART_UNJUDGED || window->result == OXR_PART_FAILS;
  for (int round = 0; round < MOST_FAULTS; round++) {
    OXR_TRY(try_again(self, &windows));
    if (!windows.count) break;
    OXR_TRY(explain_first(self, &windows));
  }
  return OXR_OK;
}

oxr_status oxr_search_engine(oxr_engine_search *self) {
  const oxr_program *program = self->reducer.program;
  OXR_NEW(self->reducer.arena, self->is_blamed, program->steps.count);
  OXR_TRY(fetch_values(self));
  OXR_TRY(oxr_mark_static_values(self));
  self->folding = OXR_JUDGES_WEIGHTS;
  if (self->model_fails) OXR_TRY(oxr_find_unsupported(self));
  /* Around the nodes that it cannot run, cuts would make failures of their own. */
  self->model_fails &= !self->findings.count;
  self->folding = OXR_JUDGES_DATA;
  for (size_t i = 0; !self->model_fails && i < program->steps.count; i++)
    self->is_blamed[i] |= oxr_node_is(program->steps.items[i].node, OXR_RANDOM_OPERATORS);
  if (self->seeks_failures && !self->model_fails) return OXR_OK;
  OXR_TRY(search(self));
  bool has_static = false;
  for (size_t i = 0; i < program->steps.count; i++)
    has_static |= program->steps.items[i].is_live && oxr_is_static_step(self, (int)i);
  if (self->findings.count || self->model_fails || !has_static) return OXR_OK;
  self->folding = OXR_JUDGES_SIZES;
  return search(self);
}
