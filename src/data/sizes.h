/* Inputs like a job's own, at other sizes. */
#pragma once

#include "data/inputs.h"

static inline bool oxr_is_resizable(const oxr_free_dim *dim) {
  return !dim->is_derived && !dim->is_dictated && !dim->is_narrowed;
}

/* Whether the dimension is a side of an image or a feature map, or a stretch of sound. */
static inline bool oxr_is_spatial(const oxr_free_dim *dim) {
  return dim->meaning >= OXR_PHOTO_SIDE;
}

/* Nobody feeds a model one pixel or one sample. */
static inline bool oxr_may_be_one(const oxr_free_dim *dim) {
  return dim->meaning != OXR_PHOTO_SIDE && dim->meaning != OXR_SAMPLES;
}

/* Models halve an image up to five times, so its sides change in steps of this. */
enum { OXR_SIDE_STEP = 32 };

/* Returns a size near the dimension's own that a model is likely to take. */
int64_t oxr_nearby_size(const oxr_free_dim *dim);

/* Copies `dims`, and sets those at `positions` to `size`. */
OXR_RESULT oxr_resize(oxr_arena *arena, const oxr_free_dims *dims, const oxr_ids *positions,
                      int64_t size, oxr_free_dims *resized);
/* Both list the positions of resizable dimensions. */
OXR_RESULT oxr_dims_meaning(oxr_arena *arena, const oxr_free_dims *dims, oxr_meaning meaning,
                            oxr_ids *positions);
OXR_RESULT oxr_dims_of_group(oxr_arena *arena, const oxr_free_dims *dims, int group,
                             oxr_ids *positions);
/* Writes "height=32, width=32". */
void oxr_text_sizes(oxr_text *text, const oxr_free_dims *dims, const oxr_ids *positions);

/* Makes inputs like those of `start` with the sizes of `dims`, from the seed plus `draw`. For a
 * draw of 0, data that the user gave is repeated or cut to fit. */
OXR_RESULT oxr_resize_inputs(oxr_arena *arena, const oxr_job_context *job,
                             const oxr_input_search *start, const oxr_free_dims *dims, int64_t draw,
                             oxr_input_search *inputs);

/* Tells whether the model runs on such inputs, within its windows and the memory budget. */
OXR_RESULT oxr_runs_at(const oxr_job_context *job, const oxr_input_search *start,
                       const oxr_free_dims *dims, bool *runs);

/* Completes the search's `dims`. Of given inputs it reads the sizes. A dimension leaves the group
 * of its meaning if the model runs with that one alone changed, and joins another that it must
 * equal. `*known` is cleared if inputs cannot be generated for the model. */
OXR_RESULT oxr_learn_dims(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                          bool *known);
