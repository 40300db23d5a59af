#include "data/states.h"

void oxr_free_states(void *states) {
  OXR_EACH (state, ((oxr_states *)states)->latest) oxr_tensor_release((oxr_tensor *)state->tensor);
}

/* Finds the result that has the state's type and shape, and is named like it. */
static const oxr_tensor *next_value(const oxr_program *program, oxr_feed state,
                                    const oxr_ids *values, const oxr_tensor *const *results) {
  const char *name = oxr_value_at(program, state.value)->name;
  for (size_t i = 0; i < values->count; i++) {
    const char *own = oxr_value_at(program, values->items[i])->name;
    if (results[i] && (oxr_starts_any_case(own, name) || oxr_ends_with(own, name)) &&
        results[i]->dtype == state.tensor->dtype &&
        oxr_same_shape(oxr_shape_of(results[i]), oxr_shape_of(state.tensor)))
      return results[i];
  }
  return NULL;
}

oxr_status oxr_keep_states(oxr_arena *arena, oxr_states *self, const oxr_data_sample *sample,
                           const oxr_ids *values, const oxr_tensor *const *results) {
  oxr_free_states(self);
  self->latest.count = 0;
  OXR_EACH (feed, sample->feeds) {
    if (oxr_ids_find(&sample->states, feed->value) < 0) continue;
    OXR_PUSH(arena, self->latest, (oxr_feed){feed->value});
    self->latest.items[self->latest.count - 1].tensor =
        oxr_tensor_retain(next_value(self->program, *feed, values, results));
  }
  return OXR_OK;
}

oxr_status oxr_feeds_with_states(oxr_arena *arena, const oxr_states *self,
                                 const oxr_data_sample *sample, oxr_feeds *feeds, bool *carried) {
  oxr_feeds own = {0};
  OXR_EACH (feed, sample->feeds) {
    OXR_PUSH(arena, own, *feed);
    OXR_EACH (state, self->latest) {
      if (!sample->continues || state->value != feed->value || !state->tensor) continue;
      OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(state->tensor)));
      own.items[own.count - 1] = *state;
      *carried = true;
    }
  }
  *feeds = own;
  return OXR_OK;
}
