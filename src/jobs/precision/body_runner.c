#include "jobs/precision/body_runner.h"

/* Returns a number for all that a compiled segment assumes about a feed. */
static int kind_of(const oxr_tensor *tensor) {
  if (oxr_is_sequence(tensor)) return tensor->count ? -1 : -2;
  return (int)tensor->rank * OXR_DTYPE_COUNT + (int)tensor->dtype;
}

static oxr_status compile(oxr_body_runner *self, const oxr_feeds *feeds) {
  const oxr_program *body = self->body;
  oxr_arena *arena = &self->arena;
  oxr_segment segment = {body};
  oxr_arena_free(arena);
  self->compiled = NULL;
  OXR_NEW(arena, self->kinds, feeds->count);
  OXR_EACH (feed, *feeds) {
    self->kinds[segment.feeds.count] = kind_of(feed->tensor);
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(feed->tensor)));
    OXR_PUSH(arena, segment.feeds, *feed);
  }
  for (int id = 0; id < (int)body->values.count; id++) {
    const oxr_value *value = oxr_value_at(body, id);
    if (value->producer >= 0 && (self->gives_all ? value->is_live : value->is_output))
      OXR_PUSH(arena, segment.wanted, id);
  }
  OXR_TRY(oxr_choose_steps(arena, &segment));
  OXR_NEW(arena, self->compiled, 1);
  self->compiled->segment = segment;
  if (!segment.wanted.count) return OXR_OK;
  return oxr_compile(self->job, arena, &segment,
                     &(oxr_engine_settings){self->job->mode, OXR_MANY_RUNS}, self->compiled);
}

oxr_status oxr_run_turn(oxr_body_runner *self, oxr_arena *arena, const oxr_feeds *feeds,
                        oxr_tensor ***values) {
  const oxr_options *options = self->job->options;
  bool suits = self->compiled && !self->compiled->attempt.outcome;
  *values = NULL;
  if (options->progress && !options->progress(options->progress_context, "running a body", 0, 1))
    return OXR_CANCELLED;
  for (size_t i = 0; suits && i < feeds->count; i++)
    suits = self->kinds[i] == kind_of(feeds->items[i].tensor);
  if (!suits) OXR_TRY(compile(self, feeds));
  oxr_compiled *compiled = self->compiled;
  const oxr_ids *wanted = &compiled->segment.wanted;
  if (wanted->count && !compiled->attempt.outcome)
    OXR_TRY(oxr_run_compiled(compiled, arena, feeds, self->job->error));
  if (compiled->attempt.outcome) return OXR_OK;
  OXR_NEW(arena, *values, self->body->values.count);
  for (size_t i = 0; i < self->body->values.count; i++)
    (*values)[i] = (oxr_tensor *)self->body->values.items[i].constant;
  OXR_EACH (feed, *feeds) (*values)[feed->value] = (oxr_tensor *)feed->tensor;
  for (size_t i = 0; i < wanted->count; i++)
    (*values)[wanted->items[i]] = compiled->attempt.results[i];
  return OXR_OK;
}

oxr_status oxr_list_operands(oxr_arena *arena, const oxr_step *step, oxr_tensor *const *values,
                             const oxr_tensor ***operands) {
  OXR_NEW(arena, *operands, step->inputs.count);
  for (size_t i = 0; i < step->inputs.count; i++)
    if (step->inputs.items[i] >= 0) (*operands)[i] = values[step->inputs.items[i]];
  return OXR_OK;
}
