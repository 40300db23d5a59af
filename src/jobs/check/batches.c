/* Checks that one row of a batch does not depend on the other rows. Both runs have the same shapes,
 * so the kernels round alike and the row should be identical. */
#include "data/trial.h"
#include "jobs/check/sizes.h"

/* The row that stays the same is neither first nor last, so that a leak from either side shows. */
enum { KEPT_ROW = 1, MOST_AXES = 6 };

/* The ratio between 16-bit sound and sound that is scaled to 1. It passes the 80 dB at which
 * spectrograms are usually cut off. */
static const double LOUDER = 32768;

/* What the other rows hold. The first is the run that the others are compared with. */
typedef enum company { COPIES, OWN, DRAWN, LOUD_AND_QUIET, COMPANIES } company;
static const char *const COMPANY_WORDS[COMPANIES] = {
    [OWN] = "with other rows of the given inputs beside it",
    [DRAWN] = "with other data in the other rows",
    [LOUD_AND_QUIET] = "with much larger values in the row before it, and much smaller ones after"};

/* These take their first axis as a batch by definition, and these keep it first. */
static const char BATCHED[] = "Conv ConvInteger QLinearConv ConvTranspose MaxPool AveragePool "
                              "GlobalAveragePool GlobalMaxPool InstanceNormalization Attention "
                              "MultiHeadAttention GroupQueryAttention EmbedLayerNormalization";
static const char KEEPS_AXES[] = "Identity Cast Add Sub Mul Div Clip Pad Resize Relu Tanh Sigmoid "
                                 "BatchNormalization QuantizeLinear DequantizeLinear "
                                 "DynamicQuantizeLinear";

typedef struct experiment {
  oxr_checker *checker;
  oxr_arena *arena;
  int64_t rows, usual_rows;
  oxr_feeds own, drawn;     /* inputs with the usual number of rows, and others with `rows` */
  size_t quietest, loudest; /* rows of `own` */
  bool has_levels;          /* some input of the batch can be made louder */
  oxr_feeds feeds[2];
  oxr_trial trial;
  uint64_t (*hashes)[MOST_AXES + 1]; /* for each value: the kept row along each axis, then all */
  oxr_agreement *agreements;
  bool second;
} experiment;

/* Whether an operator that is defined on batches reads the input's first axis as one. */
static bool is_read_as_batch(const oxr_program *program, int value, int distance) {
  if (value < 0 || !distance) return false;
  OXR_EACH (consumer, oxr_value_at(program, value)->consumers) {
    const oxr_step *step = &program->steps.items[*consumer];
    if (oxr_node_is(step->node, BATCHED)
            ? oxr_operand(step, 0) == value
            : oxr_node_is(step->node, KEEPS_AXES) &&
                  is_read_as_batch(program, step->outputs.items[0], distance - 1))
      return true;
  }
  return false;
}

bool oxr_is_batch(const oxr_checker *checker, const oxr_free_dim *dim) {
  enum { FURTHEST_READER = 8 };
  if (oxr_mentions(dim->name, "batch")) return true;
  /* N as often counts the points of a cloud or the nodes of a graph, so the model must confirm it.
   * A short name must also be the first axis, and no other, of every input with several axes. */
  bool leads_all = oxr_among(dim->name, "B b bs") ||
                   (oxr_among(dim->name, "N n") &&
                    is_read_as_batch(checker->program, dim->value, FURTHEST_READER));
  OXR_EACH (feed, checker->inputs.feeds) {
    const oxr_tensor_type *type =
        oxr_declared_tensor(oxr_value_at(checker->program, feed->value)->declared);
    for (size_t i = 0;
         type && type->shape && type->shape->dims.count > 1 && i < type->shape->dims.count; i++)
      leads_all &= oxr_equal(type->shape->dims.items[i].symbol, dim->name) == (i == 0);
  }
  return leads_all;
}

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

/* Some row of a tensor, along the axis of the batch. */
typedef struct source_row {
  const oxr_tensor *tensor;
  size_t index;
} source_row;

static void copy_row(oxr_tensor *target, size_t axis, size_t index, source_row source) {
  size_t size = oxr_packed_size(target->dtype, 1), rows = (size_t)target->dims[axis],
         source_rows = (size_t)source.tensor->dims[axis];
  for (size_t k = axis + 1; k < target->rank; k++) size *= (size_t)target->dims[k];
  for (size_t outer = 0; outer * rows * size < target->size; outer++)
    memcpy(target->data + (outer * rows + index) * size,
           source.tensor->data + (outer * source_rows + source.index) * size, size);
}

/* Makes the rows before the kept one louder, and those after it quieter. */
static void change_levels(oxr_tensor *tensor, size_t axis) {
  size_t size = 1;
  double largest = oxr_largest(tensor->dtype);
  for (size_t k = axis + 1; k < tensor->rank; k++) size *= (size_t)tensor->dims[k];
  for (size_t i = 0; i < tensor->count; i++) {
    size_t index = i / size % (size_t)tensor->dims[axis];
    double number = oxr_tensor_at(tensor, i);
    if (index == KEPT_ROW || !isfinite(number)) continue;
    number = index < KEPT_ROW ? fmax(fmin(number * LOUDER, largest), -largest) : number / LOUDER;
    oxr_encode(tensor->dtype, tensor->data, i, 1, &number);
  }
}

/* Makes a batch around the kept row. An input without a batch stays as it is. */
static oxr_status make_feeds(const experiment *self, company others, oxr_feeds *feeds) {
  *feeds = (oxr_feeds){0};
  for (size_t i = 0; i < self->own.count; i++) {
    const oxr_tensor *own = self->own.items[i].tensor, *drawn = self->drawn.items[i].tensor;
    size_t axis = batch_axis(self, own, drawn), count = (size_t)self->usual_rows;
    OXR_PUSH(self->arena, *feeds, self->own.items[i]);
    if (axis == drawn->rank) {
      if (!oxr_same_shape(oxr_shape_of(own), oxr_shape_of(drawn))) feeds->items[i].tensor = drawn;
      continue;
    }
    oxr_tensor *tensor = oxr_tensor_new(drawn->dtype, oxr_shape_of(drawn));
    OXR_TRY(oxr_tensor_keep(self->arena, tensor));
    feeds->items[i].tensor = tensor;
    for (size_t index = 0; index < (size_t)self->rows; index++) {
      source_row source = {own, self->quietest};
      if (index != KEPT_ROW && others == DRAWN)
        source = (source_row){drawn, index};
      else if (index != KEPT_ROW && others != COPIES)
        source.index = index ? (self->quietest + index - 1) % count : self->loudest;
      copy_row(tensor, axis, index, source);
    }
    if (others == LOUD_AND_QUIET && oxr_holds_measurements(own)) change_levels(tensor, axis);
  }
  return OXR_OK;
}

/* Finds the quietest and the loudest row. The quietest is kept, as others move it most easily. */
static oxr_status rank_rows(experiment *self) {
  size_t count = (size_t)self->usual_rows;
  double *energies;
  OXR_NEW(self->arena, energies, count);
  for (size_t i = 0; i < self->own.count; i++) {
    const oxr_tensor *own = self->own.items[i].tensor;
    size_t axis = batch_axis(self, own, self->drawn.items[i].tensor), size = 1;
    if (axis == own->rank || !oxr_holds_measurements(own)) continue;
    self->has_levels = true;
    for (size_t k = axis + 1; k < own->rank; k++) size *= (size_t)own->dims[k];
    for (size_t k = 0; k < own->count; k++)
      energies[k / size % count] += pow(oxr_tensor_at(own, k), 2);
  }
  for (size_t index = 0; index < count; index++) {
    if (energies[index] < energies[self->quietest]) self->quietest = index;
    if (energies[index] >= energies[self->loudest]) self->loudest = index;
  }
  return OXR_OK;
}

/* Whether a tensor is like the generated one, but for the number of its rows. */
static bool is_alike(const experiment *self, const oxr_tensor *own, const oxr_tensor *drawn) {
  bool alike = own->dtype == drawn->dtype && own->rank == drawn->rank;
  for (size_t i = 0; alike && i < own->rank; i++)
    alike = own->dims[i] == drawn->dims[i] ||
            (own->dims[i] == self->usual_rows && drawn->dims[i] == self->rows);
  return alike;
}

/* Takes the rows from the checker's inputs, or generates some if those have other shapes. */
static oxr_status gather_rows(experiment *self, const oxr_free_dims *dims, const oxr_ids *batch) {
  oxr_free_dims resized;
  oxr_input_search inputs;
  OXR_TRY(oxr_resize(self->arena, dims, batch, self->rows, &resized));
  OXR_TRY(oxr_make_inputs(self->checker, self->arena, &resized, 1, &inputs));
  self->drawn = inputs.feeds;
  OXR_EACH (drawn, self->drawn)
    OXR_EACH (feed, self->checker->inputs.feeds)
      if (feed->value == drawn->value && is_alike(self, feed->tensor, drawn->tensor))
        OXR_PUSH(self->arena, self->own, *feed);
  if (self->own.count != self->drawn.count) {
    OXR_TRY(oxr_make_inputs(self->checker, self->arena, dims, 0, &inputs));
    self->own = inputs.feeds;
  }
  return rank_rows(self);
}

/* Hashes a value's kept row along each axis that could be the batch. The value is alike in both
 * runs if any of those hashes is. */
static oxr_status observe(void *context, int value, const oxr_tensor *tensor) {
  const experiment *self = context;
  if (!tensor || !oxr_is_real(tensor->dtype) || oxr_dtype_of(tensor->dtype)->bits < 8)
    return OXR_OK;
  uint64_t hashes[MOST_AXES + 1] = {[MOST_AXES] = oxr_hash_bytes(tensor->data, tensor->size) | 1};
  size_t block = tensor->size;
  /* A value that has not grown with the batch has no rows, though an axis may be as long. */
  bool has_rows = block && block != self->checker->sizes[value];
  for (size_t axis = 0; has_rows && axis < OXR_MIN(tensor->rank, MOST_AXES);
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

static oxr_status report(experiment *self, const oxr_free_dim *dim, company others, int output,
                         double error) {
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
  oxr_text_add(&text, "\n%s, row %d of the output '", COMPANY_WORDS[others], KEPT_ROW);
  oxr_text_safe(&text, oxr_value_at(program, output)->name);
  oxr_text_add(&text, isfinite(error) ? "' moves by %.3g%%" : "' changes", 100 * error);
  if (origin && oxr_int_attribute(origin->node, "training_mode", 0))
    oxr_text_add(&text, "\nits training_mode is on; export in evaluation mode, after model.eval()");
  if (!is_batch) oxr_text_add(&text, "\nthat is a fault if this dimension is a batch");
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(checker, OXR_SHAPES, is_batch && !scales,
                           scales ? OXR_WHY_ROWS_SHARE_SCALE : OXR_WHY_ROWS_MIXED,
                           origin ? origin->node : NULL, &text, &finding));
  finding->effect = error;
  return oxr_keep_witness(checker->job, checker->arena, program, &self->feeds[1], finding);
}

/* Runs the model on `feeds`, and finds the output whose kept row differs the most from that of
 * `first`; or -1 if none has one. */
static oxr_status compare_in(experiment *self, oxr_arena *scratch, oxr_tensor *const *first,
                             const oxr_feeds *feeds, int *worst, double *error) {
  const oxr_ids *wanted = &self->trial.segment.wanted;
  oxr_attempt second;
  OXR_TRY(oxr_run_trial(&self->trial, scratch, feeds, true, &second));
  *worst = -1;
  *error = 0;
  for (size_t i = 0; !second.outcome && i < wanted->count; i++) {
    const oxr_tensor *sides[] = {first[i], second.results[i]};
    size_t axis = batch_axis(self, self->checker->plain->values[wanted->items[i]], sides[0]);
    if (axis == sides[0]->rank || !oxr_same_shape(oxr_shape_of(sides[0]), oxr_shape_of(sides[1])))
      continue;
    for (int side = 0; side < 2; side++)
      OXR_TRY(oxr_take_range(scratch, sides[side], axis, KEPT_ROW, 1, &sides[side]));
    double own = oxr_output_error(sides[0], sides[1]);
    if (*worst < 0 || own > *error) *worst = wanted->items[i];
    *error = fmax(*error, own);
  }
  return OXR_OK;
}

static oxr_status compare_with(experiment *self, oxr_tensor *const *first, const oxr_feeds *feeds,
                               int *worst, double *error) {
  oxr_arena scratch = {0};
  oxr_status status = compare_in(self, &scratch, first, feeds, worst, error);
  oxr_arena_free(&scratch);
  return status;
}

static bool is_worth_trying(const experiment *self, const oxr_free_dim *dim, company others,
                            bool compared) {
  if (others == OWN) return self->checker->inputs.given && self->usual_rows > 1;
  return others == DRAWN || (compared && self->has_levels && oxr_is_batch(self->checker, dim));
}

oxr_status oxr_check_rows(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                          const oxr_ids *batch, oxr_text *detail, bool *complete) {
  const oxr_free_dim *dim = &dims->items[batch->items[0]];
  experiment self = {checker, arena, dim->size == 3 ? 4 : 3, dim->size};
  if (dim->value < 0 || dim->size < 1 || checker->races) return OXR_OK;
  /* Two runs' outputs are held, and the session has a copy of its own. */
  if (!oxr_has_room_for(checker, 3 * (double)self.rows / (double)dim->size)) {
    oxr_text_add(detail, "; rows not compared, as that passes --memory");
    *complete = false;
    return OXR_OK;
  }
  oxr_attempt first;
  OXR_TRY(gather_rows(&self, dims, batch));
  OXR_TRY(make_feeds(&self, COPIES, &self.feeds[0]));
  OXR_TRY(
      oxr_open_trial(arena, checker->job, checker->program, (oxr_engine_settings){0}, &self.trial));
  OXR_TRY(oxr_run_trial(&self.trial, arena, &self.feeds[0], true, &first));
  int output, ignored;
  double error, noise, limit = oxr_rounding_limit(checker->roundoff);
  bool compared = false;
  for (company others = OWN; !first.outcome && others < COMPANIES; others++) {
    if (!is_worth_trying(&self, dim, others, compared)) continue;
    OXR_TRY(make_feeds(&self, others, &self.feeds[1]));
    OXR_TRY(compare_with(&self, first.results, &self.feeds[1], &output, &error));
    compared |= output >= 0;
    if (!(error > limit)) continue;
    OXR_TRY(compare_with(&self, first.results, &self.feeds[0], &ignored, &noise));
    *complete &= noise <= limit;
    oxr_text_add(detail, noise <= limit ? "; rows affect each other"
                                        : "; rows not compared, as the model is random");
    return noise <= limit ? report(&self, dim, others, output, error) : OXR_OK;
  }
  oxr_text_add(detail, compared ? "; rows are independent"
                                : "; rows not compared, as no output has them at a steady shape");
  return OXR_OK;
}
