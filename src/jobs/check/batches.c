/* Checks that one row of a batch does not depend on the other rows. Both runs have the same shapes,
 * so the kernels round alike and the row should be identical. */
#include "jobs/check/sizes.h"

/* The row that stays the same is neither first nor last, so that a leak from either side shows. */
enum { KEPT_ROW = 1, MOST_AXES = 6 };

typedef struct experiment {
  oxr_checker *checker;
  oxr_arena *arena;
  int64_t rows, usual_rows;
  oxr_feeds feeds[2];
  uint64_t (*hashes)[MOST_AXES + 1]; /* for each value: the kept row along each axis, then all */
  oxr_agreement *agreements;
  bool second;
} experiment;

/* Returns the one axis that changed with the batch size from `usual` to `tensor`, or the rank if
 * there is none. */
static size_t batch_axis(const experiment *self, const oxr_tensor *usual,
                         const oxr_tensor *tensor) {
  size_t axis = tensor->rank, count = 0;
  for (size_t i = 0; usual->rank == tensor->rank && i < tensor->rank; i++)
    if (tensor->dims[i] == self->rows && usual->dims[i] == self->usual_rows && !count++) axis = i;
  return count == 1 && oxr_is_real(tensor->dtype) && oxr_dtype_of(tensor->dtype)->bits >= 8
             ? axis
             : tensor->rank;
}

static oxr_status make_feeds(experiment *self, const oxr_free_dims *dims, const oxr_ids *batch) {
  oxr_free_dims resized;
  oxr_input_search usual, draws[2];
  OXR_TRY(oxr_make_inputs(self->checker, self->arena, dims, 0, &usual));
  OXR_TRY(oxr_resize(self->arena, dims, batch, self->rows, &resized));
  for (int draw = 0; draw < 2; draw++) {
    OXR_TRY(oxr_make_inputs(self->checker, self->arena, &resized, draw, &draws[draw]));
    self->feeds[draw] = draws[draw].feeds;
  }
  for (size_t i = 0; i < usual.feeds.count; i++) {
    const oxr_tensor *kept = self->feeds[0].items[i].tensor,
                     *other = self->feeds[1].items[i].tensor;
    size_t axis = batch_axis(self, usual.feeds.items[i].tensor, kept),
           row = oxr_packed_size(kept->dtype, 1);
    if (axis == kept->rank) self->feeds[1].items[i].tensor = kept;
    for (size_t k = axis + 1; k < kept->rank; k++) row *= (size_t)kept->dims[k];
    for (size_t at = KEPT_ROW * row; axis < kept->rank && at < kept->size;
         at += (size_t)self->rows * row)
      memcpy(other->data + at, kept->data + at, row);
  }
  return OXR_OK;
}

/* Hashes a value's kept row along each axis that could be the batch. The value is alike in both
 * runs if any of those hashes is. */
static oxr_status observe(void *context, int value, const oxr_tensor *tensor) {
  const experiment *self = context;
  if (!tensor || !oxr_is_real(tensor->dtype) || oxr_dtype_of(tensor->dtype)->bits < 8)
    return OXR_OK;
  uint64_t hashes[MOST_AXES + 1] = {[MOST_AXES] = oxr_hash_bytes(tensor->data, tensor->size) | 1};
  size_t block = tensor->size;
  for (size_t axis = 0; tensor->size && axis < OXR_MIN(tensor->rank, MOST_AXES);
       block /= (size_t)tensor->dims[axis++]) {
    size_t row = block / (size_t)self->rows;
    for (size_t at = KEPT_ROW * row; tensor->dims[axis] % self->rows == 0 && at < tensor->size;
         at += block)
      hashes[axis] = oxr_mix(hashes[axis], oxr_hash_bytes(tensor->data + at, row)) | 1;
  }
  if (self->second) self->agreements[value] = OXR_UNLIKE;
  for (size_t i = 0; self->second && i <= MOST_AXES; i++)
    if (hashes[i] && hashes[i] == self->hashes[value][i]) self->agreements[value] = OXR_ALIKE;
  memcpy(self->hashes[value], hashes, sizeof hashes);
  return OXR_OK;
}

static oxr_status report(experiment *self, const oxr_free_dim *dim, int output, double error) {
  oxr_checker *checker = self->checker;
  const oxr_program *program = checker->program;
  const oxr_step *origin;
  OXR_NEW(self->arena, self->hashes, program->values.count);
  OXR_NEW(self->arena, self->agreements, program->values.count);
  OXR_TRY(oxr_watch_all(checker, &self->feeds[0], observe, self));
  self->second = true;
  OXR_TRY(oxr_watch_all(checker, &self->feeds[1], observe, self));
  OXR_TRY(oxr_trace_difference(self->arena, program, self->agreements, output, &origin));
  bool scales = origin && oxr_mentions(origin->node->op_type, "dynamicquantize"),
       is_batch = oxr_is_batch(checker, dim);
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text,
               scales ? "it takes one scale for all rows along " : "it mixes the rows along ");
  oxr_text_safe(&text, dim->name);
  oxr_text_add(&text, "\nwith other data in the other rows, row %d of the output '", KEPT_ROW);
  oxr_text_safe(&text, oxr_value_at(program, output)->name);
  oxr_text_add(&text, isfinite(error) ? "' moves by %.3g%%" : "' changes", 100 * error);
  if (!is_batch) oxr_text_add(&text, "\nthat is a fault if this dimension is a batch");
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(checker, OXR_SHAPES, is_batch && !scales,
                           scales ? OXR_WHY_ROWS_SHARE_SCALE : OXR_WHY_ROWS_MIXED,
                           origin ? origin->node : NULL, &text, &finding));
  finding->effect = error;
  return OXR_OK;
}

/* Finds the output whose kept row differs the most, or -1 if none has one. */
static oxr_status compare_runs(const experiment *self, const oxr_feeds *first,
                               const oxr_feeds *second, int *worst, double *error) {
  const oxr_checker *checker = self->checker;
  oxr_execution *runs[2];
  OXR_TRY(oxr_execute(self->arena, checker->job, checker->program, first, &runs[0]));
  OXR_TRY(oxr_execute(self->arena, checker->job, checker->program, second, &runs[1]));
  *worst = -1;
  *error = 0;
  OXR_EACH (output, checker->program->outputs) {
    const oxr_tensor *sides[] = {runs[0]->values[*output], runs[1]->values[*output]};
    if (!sides[0] || !sides[1] || !oxr_same_shape(oxr_shape_of(sides[0]), oxr_shape_of(sides[1])))
      continue;
    size_t axis = batch_axis(self, checker->plain->values[*output], sides[0]);
    if (axis == sides[0]->rank) continue;
    for (int side = 0; side < 2; side++)
      OXR_TRY(oxr_take_range(self->arena, sides[side], axis, KEPT_ROW, 1, &sides[side]));
    double own = oxr_output_error(sides[0], sides[1]);
    if (*worst < 0 || own > *error) *worst = *output;
    *error = fmax(*error, own);
  }
  return OXR_OK;
}

oxr_status oxr_check_rows(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                          const oxr_ids *batch, oxr_text *detail, bool *complete) {
  const oxr_free_dim *dim = &dims->items[batch->items[0]];
  experiment self = {checker, arena, dim->size == 3 ? 4 : 3, dim->size};
  int output, ignored;
  double error, noise = 0, limit = oxr_rounding_limit(checker->roundoff);
  if (dim->value < 0) return OXR_OK;
  OXR_TRY(make_feeds(&self, dims, batch));
  OXR_TRY(compare_runs(&self, &self.feeds[0], &self.feeds[1], &output, &error));
  if (error > limit) OXR_TRY(compare_runs(&self, &self.feeds[0], &self.feeds[0], &ignored, &noise));
  *complete &= noise <= limit;
  oxr_text_add(detail, output < 0 ? "; rows not compared, as no output has them at a steady shape"
                       : noise > limit ? "; rows not compared, as the model is random"
                       : error > limit ? "; rows affect each other"
                                       : "; rows are independent");
  return error > limit && noise <= limit ? report(&self, dim, output, error) : OXR_OK;
}
