/* The states that a recurrent model carries from one window of a recording to the next. */
#pragma once

#include "data/sample.h"

/* Ready for use when zeroed, with `program` set. Free it with oxr_free_states. */
typedef struct oxr_states {
  const oxr_program *program;
  oxr_feeds latest; /* a tensor is NULL until a run has given one */
} oxr_states;

/* Takes `void *` so that it can be deferred. */
void oxr_free_states(void *states);

/* Finds the next value of each of the sample's generated states among a run's `results`, which are
 * for the program's `values`. */
OXR_RESULT oxr_keep_states(oxr_arena *arena, oxr_states *states, const oxr_data_sample *sample,
                           const oxr_ids *values, const oxr_tensor *const *results);

/* Copies the sample's feeds, with the latest states if it continues a recording. `*carried` is
 * then set. */
OXR_RESULT oxr_feeds_with_states(oxr_arena *arena, const oxr_states *states,
                                 const oxr_data_sample *sample, oxr_feeds *feeds, bool *carried);
