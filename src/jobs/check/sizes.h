/* Runs the model on inputs of other sizes. */
#pragma once

#include "data/sizes.h"
#include "jobs/check/checker.h"

/* variants.c */

/* Generates inputs of these sizes, from the seed plus `draw`. */
OXR_RESULT oxr_make_inputs(const oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                           int64_t draw, oxr_input_search *inputs);
/* Slices elements `first` to `first + count` of one axis, into `arena`. Gives NULL for strings and
 * packed types. */
OXR_RESULT oxr_take_range(oxr_arena *arena, const oxr_tensor *tensor, size_t axis, size_t first,
                          size_t count, const oxr_tensor **range);
/* Runs the model on `feeds`, and passes `observe` every result that an output depends on. */
OXR_RESULT oxr_watch_all(const oxr_checker *checker, const oxr_feeds *feeds,
                         oxr_status (*observe)(void *context, int value, const oxr_tensor *tensor),
                         void *context);

/* How a value compares between two runs. */
typedef enum oxr_agreement { OXR_CANNOT_TELL, OXR_ALIKE, OXR_UNLIKE } oxr_agreement;
/* Finds the step at which the difference in `output` starts, or NULL. */
OXR_RESULT oxr_trace_difference(oxr_arena *arena, const oxr_program *program,
                                const oxr_agreement *agreements, int output,
                                const oxr_step **origin);

/* large_outputs.c */

/* Returns the size of the outputs in `plain`. */
double oxr_output_bytes(const oxr_checker *checker);
/* Whether so many times those outputs fit the budget plus a second copy of the first outputs. */
bool oxr_has_room_for(const oxr_checker *checker, double times);
/* Returns a size of the dimension at which the outputs should be small enough for any test. That is
 * its own size if they are already. */
int64_t oxr_shorter_size(const oxr_checker *checker, const oxr_free_dim *dim);
/* Replaces the checker's `inputs`, `plain` and `sizes` by those at `dims`, if the model runs there.
 * `arena` owns the new ones. */
OXR_RESULT oxr_start_from(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                          bool *runs);

/* frozen.c */

/* A constant, and the step that reads it. */
typedef struct oxr_constant_use {
  const oxr_step *step;
  int constant;
  bool holds_size;
} oxr_constant_use;
/* Finds the nearest constant before `step` that holds `size`, as a value or as a dimension. The
 * result's step is NULL if there is none. */
OXR_RESULT oxr_find_freezing_constant(oxr_arena *arena, const oxr_program *program,
                                      const oxr_step *step, int64_t size,
                                      oxr_constant_use *reading);
/* Finds the nearest Squeeze without axes at or before `step`, or NULL. */
OXR_RESULT oxr_find_squeeze_without_axes(oxr_arena *arena, const oxr_program *program,
                                         const oxr_step *step, const oxr_step **squeeze);
/* Sets `*stale` if a tensor of the run on `feeds` contradicts a fixed size in its declaration. Only
 * the first such tensor is reported. */
OXR_RESULT oxr_find_stale_declaration(oxr_checker *checker, const oxr_feeds *feeds,
                                      const char *where, bool *stale);

/* The two checks below add a clause to `detail`, and clear `*complete` if they apply to the model
 * but reach no answer. */

/* batches.c */
/* Whether the dimension is a batch, whose rows must be independent. */
bool oxr_is_batch(const oxr_checker *checker, const oxr_free_dim *dim);
OXR_RESULT oxr_check_rows(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                          const oxr_ids *batch, oxr_text *detail, bool *complete);
/* decoding.c */
/* Whether an input is a cache, and an output could be its updated value. */
bool oxr_has_cache(const oxr_checker *checker);
OXR_RESULT oxr_check_cache(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                           const oxr_ids *batch, oxr_text *detail, bool *complete);
