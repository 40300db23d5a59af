#include "data/sizes.h"

#include "data/generate.h"
#include "data/trial.h"
#include "data/windows.h"

#include <inttypes.h>

/* This makes the usual length odd. */
enum { LENGTH_STEP = 5 };
/* More dimensions of one meaning than this are one that every layer names anew. */
enum { MOST_TESTED_ALONE = 6 };

int64_t oxr_nearby_size(const oxr_free_dim *dim) {
  if (dim->meaning == OXR_BATCH) return dim->size == 3 ? 2 : 3;
  if (dim->meaning == OXR_SAMPLES) return dim->size + dim->size / 2;
  return dim->size + (oxr_is_spatial(dim) ? OXR_SIDE_STEP : LENGTH_STEP);
}

oxr_status oxr_resize(oxr_arena *arena, const oxr_free_dims *dims, const oxr_ids *positions,
                      int64_t size, oxr_free_dims *resized) {
  oxr_free_dims copy = {0};
  OXR_EACH (dim, *dims) {
    OXR_PUSH(arena, copy, *dim);
    if (oxr_ids_find(positions, (int)(dim - dims->items)) >= 0)
      copy.items[copy.count - 1].size = size;
  }
  *resized = copy;
  return OXR_OK;
}

oxr_status oxr_dims_meaning(oxr_arena *arena, const oxr_free_dims *dims, oxr_meaning meaning,
                            oxr_ids *positions) {
  *positions = (oxr_ids){0};
  OXR_EACH (dim, *dims)
    if (dim->meaning == meaning && oxr_is_resizable(dim))
      OXR_PUSH(arena, *positions, (int)(dim - dims->items));
  return OXR_OK;
}

oxr_status oxr_dims_of_group(oxr_arena *arena, const oxr_free_dims *dims, int group,
                             oxr_ids *positions) {
  *positions = (oxr_ids){0};
  OXR_EACH (dim, *dims)
    if (dim->group == group && oxr_is_resizable(dim))
      OXR_PUSH(arena, *positions, (int)(dim - dims->items));
  return OXR_OK;
}

void oxr_text_sizes(oxr_text *text, const oxr_free_dims *dims, const oxr_ids *positions) {
  OXR_EACH (position, *positions) {
    oxr_text_add(text, position == positions->items ? "" : ", ");
    oxr_text_safe(text, dims->items[*position].name);
    oxr_text_add(text, "=%" PRId64, dims->items[*position].size);
  }
}

/* Replaces `*tensor` by `data`, repeated or cut along each axis to its shape, if that can be done.
 */
static oxr_status fill_with(oxr_arena *arena, const oxr_tensor *data, const oxr_tensor **tensor) {
  oxr_shape shape = oxr_shape_of(*tensor);
  if (oxr_same_shape(oxr_shape_of(data), shape) || data->keys) *tensor = data;
  if (*tensor == data || !data->count || data->rank != shape.rank || !oxr_is_real(data->dtype))
    return OXR_OK;
  oxr_tensor *result = oxr_tensor_new(data->dtype, shape);
  OXR_TRY(oxr_tensor_keep(arena, result));
  int bits = oxr_dtype_of(data->dtype)->bits;
  for (size_t i = 0; i < result->count; i++) {
    size_t rest = i, at = 0, stride = 1;
    for (size_t axis = shape.rank; axis-- > 0; rest /= (size_t)shape.dims[axis]) {
      at += rest % (size_t)shape.dims[axis] % (size_t)data->dims[axis] * stride;
      stride *= (size_t)data->dims[axis];
    }
    oxr_store_bits(result->data, bits, i, oxr_load_bits(data->data, bits, at));
  }
  *tensor = result;
  return OXR_OK;
}

/* Puts the user's data in the place of the generated. The feeds keep the user's order, and a
 * default that the user overrides stays overridden. */
static oxr_status use_given_data(oxr_arena *arena, const oxr_input_search *start, bool reuses,
                                 oxr_input_search *inputs) {
  oxr_feeds feeds = {0};
  OXR_EACH (given, start->feeds) {
    oxr_feed feed = *given;
    OXR_EACH (made, inputs->feeds)
      if (made->value == given->value) feed = *made;
    const char *name = oxr_value_at(start->program, feed.value)->name;
    if (reuses && oxr_role_of(name, feed.tensor->dtype, feed.tensor->rank) == OXR_ROLE_DATA)
      OXR_TRY(fill_with(arena, given->tensor, &feed.tensor));
    OXR_PUSH(arena, feeds, feed);
  }
  inputs->feeds = feeds;
  return OXR_OK;
}

oxr_status oxr_resize_inputs(oxr_arena *arena, const oxr_job_context *job,
                             const oxr_input_search *start, const oxr_free_dims *dims, int64_t draw,
                             oxr_input_search *inputs) {
  const oxr_input_search like = *start;
  const oxr_free_dims wanted = *dims;
  oxr_options options;
  OXR_TRY(oxr_without_sizes(arena, job->options, like.program, &options));
  options.seed = (int64_t)((uint64_t)options.seed + (uint64_t)draw);
  /* Masks and positions follow the last dimension of each meaning, so put the decoder's own length
   * last. */
  for (int pass = 0; pass < 2; pass++)
    OXR_EACH (dim, wanted)
      if (!dim->is_derived && pass == !(dim->is_dictated || oxr_mentions(dim->name, "encoder")))
        OXR_PUSH(arena, options.dims, (oxr_dim_size){dim->name, dim->size});
  oxr_recipe recipe = OXR_USUAL_RECIPE;
  recipe.positive = like.positive;
  *inputs = like;
  OXR_TRY(oxr_generate_inputs(arena, &(oxr_job_context){job->engine, &options, job->error}, recipe,
                              inputs));
  for (size_t i = 0; i < wanted.count; i++) {
    oxr_free_dim *made = &inputs->dims.items[i];
    made->meaning = wanted.items[i].meaning;
    made->group = wanted.items[i].group;
    made->is_given = wanted.items[i].is_given;
  }
  return like.given ? use_given_data(arena, &like, !draw, inputs) : OXR_OK;
}

static oxr_status try_sizes(oxr_arena *arena, const oxr_job_context *job,
                            const oxr_input_search *start, const oxr_free_dims *dims, bool *runs) {
  oxr_input_search inputs;
  oxr_trial trial;
  oxr_attempt attempt;
  bool fit;
  OXR_TRY(oxr_resize_inputs(arena, job, start, dims, 0, &inputs));
  OXR_TRY(oxr_windows_fit(start->program, &inputs.feeds, &fit));
  if (!fit) return OXR_OK;
  OXR_TRY(oxr_open_trial(arena, job, start->program, (oxr_engine_settings){0}, &trial));
  OXR_TRY(oxr_run_trial(&trial, arena, &inputs.feeds, false, &attempt));
  *runs = !attempt.outcome;
  return OXR_OK;
}

oxr_status oxr_runs_at(const oxr_job_context *job, const oxr_input_search *start,
                       const oxr_free_dims *dims, bool *runs) {
  oxr_arena scratch = {0};
  *runs = false;
  oxr_status status = try_sizes(&scratch, job, start, dims, runs);
  oxr_arena_free(&scratch);
  return oxr_is_refusal(status) ? OXR_OK : status;
}

static oxr_status read_given_sizes(oxr_arena *arena, oxr_arena *scratch, const oxr_job_context *job,
                                   oxr_input_search *search) {
  oxr_input_search usual = *search;
  OXR_TRY(oxr_generate_inputs(scratch, job, (oxr_recipe)OXR_USUAL_RECIPE, &usual));
  OXR_EACH (dim, usual.dims) {
    OXR_EACH (feed, search->feeds)
      if (feed->value == dim->value && dim->axis < feed->tensor->rank &&
          !oxr_is_sequence(feed->tensor))
        dim->size = feed->tensor->dims[dim->axis];
    OXR_NEED(dim->name = oxr_format(arena, "%s", dim->name));
    OXR_PUSH(arena, search->dims, *dim);
  }
  return OXR_OK;
}

/* Splits one group. Dimensions of unequal sizes cannot be tied. */
static oxr_status untie(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                        const oxr_ids *group) {
  oxr_free_dim *dims = search->dims.items;
  /* A model may run on a mask of the wrong length, or broadcast a size of 1, and mean neither. */
  bool testable = group->count > 1 && group->count <= MOST_TESTED_ALONE;
  OXR_EACH (position, *group) testable &= !dims[*position].follows && dims[*position].size > 1;
  oxr_ids tied = {0};
  OXR_EACH (position, *group) {
    oxr_free_dim *dim = &dims[*position];
    oxr_free_dims changed;
    bool is_free = false;
    OXR_TRY(
        oxr_resize(arena, &search->dims, &(oxr_ids){position, 1}, oxr_nearby_size(dim), &changed));
    if (testable) OXR_TRY(oxr_runs_at(job, search, &changed, &is_free));
    dim->group = *position;
    if (is_free) continue;
    OXR_EACH (earlier, tied)
      if (dims[*earlier].size == dim->size) dim->group = dims[*earlier].group;
    OXR_PUSH(arena, tied, *position);
  }
  return OXR_OK;
}

/* Joins two groups of one size and different meanings if the model needs them equal. */
static oxr_status tie(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                      int first, int second) {
  oxr_free_dim *dims = search->dims.items;
  oxr_ids group, other;
  oxr_free_dims changed;
  bool runs;
  OXR_TRY(oxr_dims_of_group(arena, &search->dims, first, &group));
  OXR_TRY(oxr_dims_of_group(arena, &search->dims, second, &other));
  if (!group.count || !other.count || dims[first].size != dims[second].size ||
      dims[first].meaning == dims[second].meaning)
    return OXR_OK;
  int64_t size = oxr_nearby_size(&dims[first]);
  OXR_TRY(oxr_resize(arena, &search->dims, &group, size, &changed));
  OXR_TRY(oxr_runs_at(job, search, &changed, &runs));
  if (runs) return OXR_OK;
  OXR_TRY(oxr_resize(arena, &changed, &other, size, &changed));
  OXR_TRY(oxr_runs_at(job, search, &changed, &runs));
  OXR_EACH (position, other) {
    if (!runs) break;
    dims[*position].group = first;
    dims[*position].meaning = dims[first].meaning;
  }
  return OXR_OK;
}

oxr_status oxr_learn_dims(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                          bool *known) {
  *known = true;
  if (search->knows_ties) return OXR_OK;
  oxr_arena scratch = {0};
  oxr_status status = search->given ? read_given_sizes(arena, &scratch, job, search) : OXR_OK;
  oxr_arena_free(&scratch);
  *known = !status;
  if (status) return oxr_is_refusal(status) ? OXR_OK : status;
  for (int meaning = 0; meaning < OXR_MEANINGS; meaning++) {
    oxr_ids group;
    OXR_TRY(oxr_dims_meaning(arena, &search->dims, (oxr_meaning)meaning, &group));
    OXR_TRY(untie(arena, job, search, &group));
  }
  for (int first = 0; first < (int)search->dims.count; first++)
    for (int second = first + 1; second < (int)search->dims.count; second++)
      OXR_TRY(tie(arena, job, search, first, second));
  search->knows_ties = true;
  return OXR_OK;
}
