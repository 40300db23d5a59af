#include "data/size_search.h"

#include "data/constants.h"
#include "data/sizes.h"
#include "data/trial.h"
#include "data/windows.h"

/* Each trial runs the model until it fails. Inputs grow to at most so many elements. */
enum { MOST_FROM_CONSTANTS = 6, MOST_TRIALS = 192, MOST_ELEMENTS = 1 << 23 };

/* Text lines, patches, photos and frames of sound. All but a few can be halved five times. */
static const int COMMON_SIZES[] = {48, 32, 64, 128, 256, 512, 320, 640, 1024, 4096, 16000};
/* The first so many are heights of a text line. */
enum { LINE_HEIGHTS = 3 };

static bool may_change(const oxr_free_dim *dim) { return oxr_is_resizable(dim) && !dim->is_given; }

/* Whether the inputs stay small enough, assuming that the largest has every changed dimension. */
static bool is_affordable(const oxr_input_search *start, const oxr_free_dims *dims) {
  double elements = 0;
  OXR_EACH (feed, start->feeds) {
    double own = (double)feed->tensor->count;
    for (size_t i = 0; i < dims->count; i++)
      if (dims->items[i].value == feed->value)
        own *= (double)dims->items[i].size / (double)OXR_MAX(start->dims.items[i].size, 1);
    elements += own;
  }
  bool short_enough = true;
  OXR_EACH (dim, *dims) short_enough &= !may_change(dim) || dim->size <= OXR_LARGEST_SIZE_TRIED;
  return short_enough && elements <= MOST_ELEMENTS;
}

static oxr_status windows_fit_at(const oxr_job_context *job, const oxr_input_search *start,
                                 const oxr_free_dims *dims, bool *fit) {
  oxr_arena scratch = {0};
  oxr_input_search inputs;
  oxr_status status = oxr_resize_inputs(&scratch, job, start, dims, 0, &inputs);
  if (!status) status = oxr_windows_fit(start->program, &inputs.feeds, fit);
  oxr_arena_free(&scratch);
  return status;
}

oxr_status oxr_lengthen_for_windows(oxr_arena *arena, const oxr_job_context *job,
                                    oxr_input_search *search) {
  oxr_ids lengths = {0};
  OXR_EACH (dim, search->dims)
    if (may_change(dim) && dim->meaning != OXR_BATCH && dim->size > 0)
      OXR_PUSH(arena, lengths, (int)(dim - search->dims.items));
  bool fit = true;
  if (lengths.count) OXR_TRY(oxr_windows_fit(search->program, &search->feeds, &fit));
  if (fit) return OXR_OK;
  oxr_free_dims dims;
  OXR_TRY(oxr_resize(arena, &search->dims, &(oxr_ids){0}, 0, &dims));
  while (!fit) {
    OXR_EACH (position, lengths) dims.items[*position].size *= 2;
    if (!is_affordable(search, &dims)) return OXR_OK;
    OXR_TRY(windows_fit_at(job, search, &dims, &fit));
  }
  /* Take back what no window needs. The rest doubles once more, so that windows can move. */
  OXR_EACH (position, lengths) {
    int64_t *size = &dims.items[*position].size, enough = *size;
    *size = search->dims.items[*position].size;
    OXR_TRY(windows_fit_at(job, search, &dims, &fit));
    if (!fit) *size = 2 * enough;
  }
  return oxr_resize_inputs(arena, job, search, &dims, 0, search);
}

typedef struct size_search {
  oxr_arena *arena;
  const oxr_job_context *job;
  const oxr_input_search *start;
  OXR_VECTOR(oxr_ids) moves; /* each lists dimensions that are set to one size */
  size_t trials;
  oxr_free_dims dims; /* the first that work */
  bool found;
} size_search;

/* Lists the sizes in the constants before the step that fails, the nearest first. */
static oxr_status list_constant_sizes(size_search *self, const oxr_step *step, oxr_ids *sizes) {
  const oxr_program *program = self->start->program;
  oxr_ids steps;
  OXR_TRY(oxr_list_ancestors(self->arena, program, step, &steps));
  OXR_EACH (index, steps) {
    const oxr_step *reader = &program->steps.items[*index];
    if (oxr_node_is(reader->node, "Equal")) continue;
    for (size_t i = 0; i < reader->node->inputs.count; i++) {
      const oxr_tensor *constant = oxr_constant_operand(program, reader, i);
      int64_t own[OXR_MAX_RANK];
      size_t count = constant ? oxr_sizes_in_constant(reader, i, constant, reader == step, own) : 0;
      for (size_t k = 0; k < count && sizes->count < MOST_FROM_CONSTANTS; k++)
        if (own[k] <= OXR_LARGEST_SIZE_TRIED)
          OXR_TRY(oxr_ids_add_once(self->arena, sizes, (int)own[k]));
    }
  }
  return OXR_OK;
}

/* Lists the dimensions of each meaning, the batch last, and then each of several alone. */
static oxr_status list_moves(size_search *self) {
  const oxr_free_dims *dims = &self->start->dims;
  for (int meaning = OXR_MEANINGS - 1; meaning >= 0; meaning--) {
    oxr_ids group = {0};
    OXR_EACH (dim, *dims)
      if (may_change(dim) && dim->meaning == (oxr_meaning)meaning)
        OXR_PUSH(self->arena, group, (int)(dim - dims->items));
    if (group.count) OXR_PUSH(self->arena, self->moves, group);
  }
  for (size_t i = 0, groups = self->moves.count; i < groups; i++) {
    const oxr_ids group = self->moves.items[i];
    OXR_EACH (position, group)
      if (group.count > 1 && !dims->items[*position].follows)
        OXR_PUSH(self->arena, self->moves, (oxr_ids){position, 1});
  }
  return OXR_OK;
}

static oxr_status try_each_move(size_search *self, const oxr_free_dims *from, int size,
                                bool singles_first) {
  for (size_t i = 0; i < self->moves.count; i++) {
    const oxr_ids *move = &self->moves.items[singles_first ? self->moves.count - 1 - i : i];
    const oxr_free_dim *first = &from->items[move->items[0]];
    if (self->found || self->trials == MOST_TRIALS) break;
    /* An image of a few pixels may run, but is no fair input. */
    if (first->size == size || (oxr_is_spatial(first) && size <= OXR_SIDE_STEP / 4)) continue;
    OXR_TRY(oxr_resize(self->arena, from, move, size, &self->dims));
    if (!is_affordable(self->start, &self->dims)) continue;
    self->trials++;
    OXR_TRY(oxr_runs_at(self->job, self->start, &self->dims, &self->found));
  }
  return OXR_OK;
}

/* Gives the dimensions that were set to 1 their usual sizes back where that works. Those that
 * refuse may be one batch under several names. */
static oxr_status grow_back(size_search *self) {
  oxr_ids rest = {0};
  oxr_free_dims grown;
  int64_t rows = 1;
  bool runs;
  for (int i = 0; i < (int)self->dims.count; i++) {
    const oxr_free_dim *usual = &self->start->dims.items[i];
    if (self->dims.items[i].size != 1 || usual->size == 1 || !may_change(usual)) continue;
    OXR_TRY(oxr_resize(self->arena, &self->dims, &(oxr_ids){&i, 1}, usual->size, &grown));
    OXR_TRY(oxr_runs_at(self->job, self->start, &grown, &runs));
    if (runs) self->dims = grown;
    if (!runs) OXR_PUSH(self->arena, rest, i);
    if (!runs && usual->meaning == OXR_BATCH) rows = usual->size;
  }
  if (rest.count < 2 || rows == 1) return OXR_OK;
  OXR_TRY(oxr_resize(self->arena, &self->dims, &rest, rows, &grown));
  OXR_TRY(oxr_runs_at(self->job, self->start, &grown, &runs));
  if (!runs) return OXR_OK;
  self->dims = grown;
  OXR_EACH (position, rest) self->dims.items[*position].meaning = OXR_BATCH;
  return OXR_OK;
}

static oxr_status search_from(size_search *self, const oxr_step *failing) {
  const oxr_free_dims *usual = &self->start->dims;
  oxr_ids sizes = {0}, batch = {0}, short_ones = {0};
  OXR_TRY(list_constant_sizes(self, failing, &sizes));
  size_t from_constants = sizes.count;
  for (size_t i = 0; i < OXR_COUNT(COMMON_SIZES); i++)
    OXR_TRY(oxr_ids_add_once(self->arena, &sizes, COMMON_SIZES[i]));
  for (int i = 0; i < (int)usual->count; i++) {
    const oxr_free_dim *dim = &usual->items[i];
    if (may_change(dim) && dim->meaning == OXR_BATCH) OXR_PUSH(self->arena, batch, i);
    if (may_change(dim) && !oxr_is_spatial(dim)) OXR_PUSH(self->arena, short_ones, i);
  }
  OXR_EACH (size, sizes) OXR_TRY(try_each_move(self, usual, *size, false));
  if (self->found) return OXR_OK;

  /* Most models are traced with one row. A Reshape would also take its length as the batch. */
  oxr_free_dims from;
  OXR_TRY(oxr_resize(self->arena, usual, &batch, 1, &from));
  for (size_t i = 0; batch.count && i < from_constants; i++)
    OXR_TRY(try_each_move(self, &from, sizes.items[i], false));
  if (self->found) return OXR_OK;

  /* Several dimensions may be wrong at once. At 1, those that must be equal are. */
  OXR_TRY(oxr_resize(self->arena, usual, &short_ones, 1, &from));
  OXR_EACH (size, sizes) OXR_TRY(try_each_move(self, &from, *size, true));
  if (self->found) return grow_back(self);

  /* A traced model may have frozen its batch and its length alike. */
  for (size_t rows = 0; batch.count && rows < from_constants; rows++) {
    OXR_TRY(oxr_resize(self->arena, usual, &batch, sizes.items[rows], &from));
    for (size_t i = 0; i < from_constants; i++)
      OXR_TRY(try_each_move(self, &from, sizes.items[i], false));
  }
  return OXR_OK;
}

/* Tries an image of one line of text, before the costlier search. */
static oxr_status try_line_heights(size_search *self) {
  const oxr_free_dims *usual = &self->start->dims;
  int side = 0;
  while (side < (int)usual->count &&
         !(may_change(&usual->items[side]) && usual->items[side].meaning == OXR_PHOTO_SIDE))
    side++;
  for (size_t i = 0; side < (int)usual->count && i < LINE_HEIGHTS && !self->found; i++) {
    OXR_TRY(oxr_resize(self->arena, usual, &(oxr_ids){&side, 1}, COMMON_SIZES[i], &self->dims));
    OXR_TRY(oxr_runs_at(self->job, self->start, &self->dims, &self->found));
  }
  return OXR_OK;
}

static oxr_status search_if_failing(size_search *self, oxr_arena *scratch) {
  const oxr_program *program = self->start->program;
  oxr_trial trial;
  oxr_attempt attempt;
  OXR_TRY(oxr_open_trial(scratch, self->job, program, (oxr_engine_settings){0}, &trial));
  OXR_TRY(oxr_run_trial(&trial, scratch, &self->start->feeds, false, &attempt));
  if (attempt.outcome != OXR_FAILED && attempt.outcome != OXR_CRASHED) return OXR_OK;
  OXR_TRY(try_line_heights(self));
  if (self->found) return OXR_OK;
  oxr_execution *run;
  OXR_TRY(oxr_execute(scratch, self->job, program, &self->start->feeds, &run));
  return run->failures.count ? search_from(self, &program->steps.items[run->failures.items[0].step])
                             : OXR_OK;
}

oxr_status oxr_search_sizes(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                            bool *found) {
  size_search self = {arena, job, search};
  OXR_TRY(list_moves(&self));
  oxr_arena scratch = {0};
  oxr_status status = self.moves.count ? search_if_failing(&self, &scratch) : OXR_OK;
  oxr_arena_free(&scratch);
  OXR_TRY(status);
  *found = self.found;
  return self.found ? oxr_resize_inputs(arena, job, search, &self.dims, 0, search) : OXR_OK;
}
