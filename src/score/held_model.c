#include "score/held_model.h"

#include "data/inputs.h"

/* A deployed session copies its weights, and a comparison holds two. */
enum { WEIGHTS_SHARE = 2 };

oxr_status oxr_hold_model(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                          const oxr_ids *wanted, oxr_engine_settings settings,
                          const oxr_program *fed, oxr_held_model *self) {
  size_t weights = 0;
  OXR_EACH (value, program->values) weights += value->constant ? value->constant->size : 0;
  if (!settings.repeat && weights > job->options->memory / WEIGHTS_SHARE)
    settings.mode = OXR_FOR_ANALYSIS;
  *self = (oxr_held_model){.fed = fed, .paired_feeds = SIZE_MAX};
  OXR_TRY(oxr_open_trial(arena, job, program, settings, &self->trial));
  self->trial.may_hold = true;
  self->trial.segment.wanted = (oxr_ids){0};
  OXR_EACH (value, *wanted)
    if (*value >= 0) OXR_TRY(oxr_ids_add_once(arena, &self->trial.segment.wanted, *value));
  return OXR_OK;
}

/* Makes the model's own feeds, in its types. */
static oxr_status translate(oxr_held_model *self, oxr_arena *arena, const oxr_feeds *feeds,
                            oxr_feeds *own) {
  const oxr_program *program = self->trial.segment.program;
  if (self->paired_feeds != feeds->count) {
    OXR_TRY(oxr_pair_inputs(self->trial.arena, self->fed, feeds, program, &self->inputs,
                            &self->partners, self->trial.job->error));
    self->paired_feeds = feeds->count;
  }
  for (size_t i = 0; i < self->inputs.count; i++) {
    const oxr_tensor *tensor =
        oxr_segment_input(&(oxr_segment){self->fed, .feeds = *feeds}, self->partners.items[i]);
    const oxr_tensor_type *type =
        oxr_declared_tensor(oxr_value_at(program, self->inputs.items[i])->declared);
    if (type && type->dtype != tensor->dtype && oxr_is_real((oxr_dtype)type->dtype) &&
        oxr_is_real(tensor->dtype)) {
      oxr_tensor *converted = oxr_tensor_convert(tensor, (oxr_dtype)type->dtype);
      OXR_TRY(oxr_tensor_keep(arena, converted));
      tensor = converted;
    }
    OXR_PUSH(arena, *own, (oxr_feed){self->inputs.items[i], tensor});
  }
  return OXR_OK;
}

oxr_status oxr_run_held(oxr_held_model *self, oxr_arena *arena, const oxr_feeds *feeds,
                        const oxr_ids *wanted, oxr_attempt *attempt, const oxr_tensor ***results) {
  oxr_trial *trial = &self->trial;
  oxr_feeds own = {0};
  if (trial->segment.program == self->fed)
    own = *feeds;
  else
    OXR_TRY(translate(self, arena, feeds, &own));
  OXR_TRY(oxr_run_trial(trial, arena, &own, true, attempt));
  if (attempt->outcome == OXR_REFUSED && trial->settings.mode != OXR_FOR_ANALYSIS &&
      !trial->settings.repeat) {
    trial->settings.mode = OXR_FOR_ANALYSIS;
    trial->held = NULL;
    OXR_TRY(oxr_run_trial(trial, arena, &own, true, attempt));
  }
  /* That says nothing about the model or the sample. */
  if (attempt->outcome == OXR_OVER_BUDGET) return OXR_NO_RESOURCES;
  OXR_NEW(arena, *results, wanted->count);
  for (size_t i = 0; i < wanted->count; i++)
    (*results)[i] = oxr_trial_value(trial, &own, attempt, wanted->items[i]);
  return OXR_OK;
}
