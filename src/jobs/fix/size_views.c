/* Runs a model with one dimension changed at a time, to see which axes follow which. */
#include "jobs/check/sizes.h"
#include "jobs/fix/frozen.h"

static bool differs_in(const oxr_tensor_set *witness, const char *input, const oxr_free_dim *dim) {
  int position = witness ? oxr_map_get(&witness->positions, input) : -1;
  return position >= 0 && witness->entries.items[position].tensor->dims[dim->axis] != dim->size;
}

static oxr_status make_set(const oxr_fixer *fixer, const oxr_round *round,
                           const oxr_free_dims *dims, const oxr_tensor_set **set, bool *runs) {
  const oxr_checker *checker = &round->checker;
  oxr_input_search inputs;
  OXR_TRY(oxr_runs_at(checker->job, &checker->inputs, dims, runs));
  OXR_TRY(oxr_make_inputs(checker, round->arena, dims, 0, &inputs));
  return oxr_set_of_feeds(fixer->arena, checker->program, &inputs.feeds, set, fixer->job->error);
}

oxr_status oxr_find_frozen_sizes(oxr_fixer *fixer, const oxr_round *round,
                                 const oxr_draft_finding *fault, oxr_frozen_sizes *sizes) {
  const oxr_checker *checker = &round->checker;
  oxr_ids blamed = {0};
  oxr_free_dims old, other;
  bool runs;
  OXR_EACH (dim, checker->inputs.dims)
    if (dim->value >= 0 &&
        differs_in(fault->witness, oxr_value_at(checker->program, dim->value)->name, dim))
      OXR_PUSH(round->arena, blamed, (int)(dim - checker->inputs.dims.items));
  /* A batch that comes out as one row is right at 1. */
  OXR_TRY(oxr_resize(round->arena, &checker->inputs.dims,
                     fault->reason == OXR_WHY_BATCH_FOLDED ? &blamed : &(oxr_ids){0}, 1, &old));
  OXR_TRY(make_set(fixer, round, &old, &sizes->old, &runs));
  for (int i = 0; i < (int)old.count; i++) {
    const oxr_free_dim *dim = &old.items[i];
    if (!oxr_is_resizable(dim) || dim->value < 0) continue;
    oxr_frozen_dim frozen = {
        oxr_format(fixer->arena, "%s", dim->name),
        oxr_format(fixer->arena, "%s", oxr_value_at(checker->program, dim->value)->name),
        (int64_t)dim->axis, dim->size};
    OXR_NEED(frozen.name && frozen.input);
    OXR_TRY(oxr_resize(round->arena, &old, &(oxr_ids){&i, 1}, oxr_nearby_size(dim), &other));
    OXR_TRY(make_set(fixer, round, &other, &frozen.other, &runs));
    if (!runs || oxr_ids_find(&blamed, i) >= 0) OXR_PUSH(fixer->arena, sizes->dims, frozen);
  }
  return OXR_OK;
}

static oxr_status sight_all(oxr_arena *arena, const oxr_round *round, const oxr_program *program,
                            const oxr_tensor_set *inputs, oxr_sightings *sightings) {
  oxr_feeds feeds;
  oxr_ids all = {0};
  *sightings = (oxr_sightings){arena, .keeps_lists_only = true};
  OXR_EACH (value, program->values) {
    int id = (int)(value - program->values.items);
    if (value->constant) OXR_TRY(oxr_record_sighting(sightings, value, value->constant));
    if (value->is_live) OXR_PUSH(arena, all, id);
  }
  OXR_TRY(oxr_feeds_of_set(arena, program, inputs, &feeds));
  return oxr_sight(sightings, round->checker.job, program, &feeds, &all);
}

oxr_status oxr_view_sizes(oxr_arena *arena, const oxr_round *round, const oxr_model *model,
                          const oxr_frozen_sizes *sizes, oxr_size_views *views) {
  oxr_program *program;
  OXR_TRY(oxr_program_of_model(arena, model, &program, round->checker.job->error));
  *views = (oxr_size_views){sizes, program};
  OXR_NEW(arena, views->others, sizes->dims.count);
  for (size_t i = 0; i < sizes->dims.count; i++)
    OXR_TRY(sight_all(arena, round, program, sizes->dims.items[i].other, &views->others[i]));
  return sight_all(arena, round, program, sizes->old, &views->old);
}

const oxr_sighting *oxr_view_of(const oxr_size_views *views, int dim, int value) {
  return value < 0 ? NULL
                   : oxr_sighting_of(dim < 0 ? &views->old : &views->others[dim],
                                     oxr_value_at(views->program, value)->name);
}

bool oxr_axis_moves(const oxr_size_views *views, int dim, int value, size_t axis) {
  const oxr_sighting *old = oxr_view_of(views, -1, value);
  for (int i = 0; old && axis < old->shape.rank && i < (int)views->sizes->dims.count; i++) {
    const oxr_sighting *other = dim < 0 || dim == i ? oxr_view_of(views, i, value) : NULL;
    if (other && other->shape.rank == old->shape.rank &&
        other->shape.dims[axis] != old->shape.dims[axis])
      return true;
  }
  return false;
}
