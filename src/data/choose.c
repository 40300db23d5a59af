/* The one search for a job's inputs: the user's, or the first generated ones that suit the model.
 */
#include "data/generate.h"
#include "data/size_search.h"
#include "data/sizes.h"
#include "tensor/describe.h"

/* After the usual inputs, those for models that need one row, a first step, one token, or positive
 * numbers. */
static const oxr_recipe RECIPES[] = {OXR_USUAL_RECIPE, {1, 8, 3},       {1, 8, 0},
                                     {1, 1, 3},        {2, 8, 3, true}, {1, 64, 0, true}};

bool oxr_inputs_are_valid(const oxr_input_search *search) {
  bool valid = !search->dims.count;
  OXR_EACH (feed, search->feeds) {
    const oxr_tensor_type *type =
        oxr_declared_tensor(oxr_value_at(search->program, feed->value)->declared);
    valid &= oxr_is_float(feed->tensor->dtype) && type && type->shape;
  }
  return valid || (search->given && !search->is_prepared);
}

/* --dim first sets every dimension of that meaning. This gives the others their usual sizes back,
 * unless the model needs them equal. */
static oxr_status release_untied(oxr_arena *arena, const oxr_job_context *job, oxr_recipe recipe,
                                 oxr_input_search *search) {
  bool spread = false, known;
  OXR_EACH (given, search->dims)
    OXR_EACH (dim, search->dims)
      spread |= given->is_given && !dim->is_given && oxr_is_resizable(dim) &&
                dim->meaning == given->meaning;
  if (!spread) return OXR_OK;
  oxr_options options;
  OXR_TRY(oxr_without_sizes(arena, job->options, search->program, &options));
  oxr_input_search usual = *search;
  OXR_TRY(oxr_generate_inputs(arena, &(oxr_job_context){job->engine, &options, job->error}, recipe,
                              &usual));
  OXR_TRY(oxr_learn_dims(arena, job, &usual, &known));
  oxr_free_dim *dims = search->dims.items;
  for (size_t i = 0; i < usual.dims.count; i++) {
    bool tied = false, follows_given = false;
    for (size_t k = 0; k < usual.dims.count; k++) {
      tied |= dims[k].is_given && usual.dims.items[k].group == usual.dims.items[i].group;
      follows_given |= dims[k].is_given && dims[k].meaning == dims[i].meaning;
    }
    if (follows_given && !tied && oxr_is_resizable(&dims[i]))
      dims[i].size = usual.dims.items[i].size;
  }
  return oxr_resize_inputs(arena, job, search, &search->dims, 0, search);
}

/* Empties `arena`, and generates the recipe's inputs in it. */
static oxr_status follow(oxr_arena *arena, const oxr_job_context *job, oxr_recipe recipe,
                         oxr_input_search *search) {
  oxr_arena_free(arena);
  OXR_TRY(oxr_generate_inputs(arena, job, recipe, search));
  OXR_TRY(release_untied(arena, job, recipe, search));
  return oxr_lengthen_for_windows(arena, job, search);
}

static uint64_t fingerprint(const oxr_names *assumptions) {
  uint64_t hash = 0;
  OXR_EACH (line, *assumptions) hash = oxr_mix(hash, oxr_hash_text(*line));
  return hash;
}

static oxr_status search_generated(oxr_arena *arena, const oxr_job_context *job,
                                   oxr_input_search *search) {
  uint64_t tried[OXR_COUNT(RECIPES)];
  bool suitable = false, found;
  size_t index = 0;
  for (; index < OXR_COUNT(RECIPES) && !suitable; index++) {
    OXR_TRY(follow(arena, job, RECIPES[index], search));
    tried[index] = fingerprint(&search->assumptions);
    bool promising = true;
    for (size_t earlier = 0; earlier < index; earlier++)
      promising &= tried[earlier] != tried[index];
    if (index && promising) OXR_TRY(oxr_runs_at(job, search, &search->dims, &promising));
    if (promising) OXR_TRY(search->try_feeds(search->context, arena, &search->feeds, &suitable));
  }
  if (suitable && index > 1)
    OXR_PUSH(arena, search->assumptions,
             "these are a second choice: the model fails or gives only NaN on the usual ones (two "
             "rows, eight positions, a filled cache, normal floats)");
  if (suitable) return OXR_OK;
  OXR_TRY(follow(arena, job, RECIPES[0], search));
  OXR_TRY(oxr_search_sizes(arena, job, search, &found));
  if (found)
    OXR_PUSH(arena, search->assumptions,
             "these sizes were found by trial: the model fails on the usual ones");
  return search->try_feeds(search->context, arena, &search->feeds, &suitable);
}

/* Beside real data, a model starts afresh: with one row, and nothing in its cache. */
static const oxr_recipe BESIDE_DATA = {1, 8, 0};

static oxr_status bind_given(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                             bool *lacks_inputs) {
  oxr_binding binding = {.is_lenient = true};
  OXR_TRY(oxr_bind_inputs(arena, search->program, search->given, &binding, job->error));
  search->feeds = binding.feeds;
  search->notes = binding.notes;
  search->is_prepared = search->given->is_prepared || binding.lacks_inputs;
  *lacks_inputs = binding.lacks_inputs;
  if (search->is_prepared || !job->options->dims.count) return OXR_OK;
  return OXR_FAIL(job->error, OXR_INVALID,
                  "--dim sizes generated inputs; leave out either it or --inputs");
}

static oxr_status generate_the_rest(oxr_arena *arena, const oxr_job_context *job,
                                    oxr_input_search *search) {
  search->pinned = search->feeds;
  OXR_TRY(oxr_generate_inputs(arena, job, BESIDE_DATA, search));
  search->pinned = (oxr_feeds){0};
  search->dims = (oxr_free_dims){0};
  return OXR_OK;
}

oxr_status oxr_complete_inputs(oxr_arena *arena, const oxr_job_context *job,
                               oxr_input_search *search) {
  bool lacks_inputs;
  OXR_TRY(bind_given(arena, job, search, &lacks_inputs));
  return lacks_inputs ? generate_the_rest(arena, job, search) : OXR_OK;
}

/* Whether the feeds are only settings, such as a rate or a flag, and no data. */
static bool are_settings(const oxr_program *program, const oxr_feeds *feeds) {
  bool are = true;
  OXR_EACH (feed, *feeds) {
    const oxr_tensor_type *type = oxr_declared_tensor(oxr_value_at(program, feed->value)->declared);
    are &= feed->tensor->count <= OXR_TINY_TENSOR && feed->tensor->rank <= 1;
    for (size_t i = 0; type && type->shape && i < type->shape->dims.count; i++)
      are &= oxr_dim_is_fixed(&type->shape->dims.items[i]);
  }
  return are;
}

oxr_status oxr_choose_inputs(oxr_arena *arena, const oxr_job_context *job,
                             oxr_input_search *search) {
  bool lacks_inputs = false, suitable;
  if (search->given) OXR_TRY(bind_given(arena, job, search, &lacks_inputs));
  if (lacks_inputs && are_settings(search->program, &search->feeds)) {
    search->pinned = search->feeds;
    search->given = NULL;
  }
  if (search->given) {
    if (lacks_inputs) OXR_TRY(generate_the_rest(arena, job, search));
    return search->try_feeds(search->context, arena, &search->feeds, &suitable);
  }
  oxr_arena *own;
  OXR_TRY(oxr_arena_in(arena, &own));
  return search_generated(own, job, search);
}

oxr_status oxr_report_inputs(const oxr_input_search *search, oxr_report *report) {
  OXR_EACH (line, search->notes)
    OXR_TRY(oxr_names_add_once(&report->arena, &report->preparation, *line));
  OXR_EACH (line, search->assumptions)
    OXR_TRY(oxr_names_add_once(&report->arena, &report->assumptions, *line));
  return OXR_OK;
}
