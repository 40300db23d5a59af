#include "jobs/sbs/recording.h"

#include "tensor/describe.h"
#include "tensor/maps.h"

/* Scores this close, for their size, may come out in either order. */
static const double TIE = 1e-5;
/* Numbers with fewer decimals were more likely exact than rounded, and with more it is no matter.
 */
enum { FEWEST_DECIMALS = 3, MOST_DECIMALS = 12, NAMES_LISTED = 6 };

static bool holds_labels(const oxr_program *program, int value) {
  const oxr_tensor_type *type = oxr_declared_tensor(oxr_value_at(program, value)->declared);
  return type && (oxr_is_integer((oxr_dtype)type->dtype) || type->dtype == OXR_STRING);
}

/* Returns the value that a recorded tensor is for, or -1. Unnamed ones are the outputs in order,
 * but floats alone are a classifier's scores, not the labels before them. */
static int value_for(const oxr_program *program, const oxr_data_sample *sample,
                     const oxr_named_tensor *entry, size_t *unnamed) {
  const oxr_ids *outputs = &program->outputs;
  int value = oxr_map_get(&program->by_name, entry->name);
  if (value >= 0 || !oxr_is_positional(entry->name)) return value;
  if (sample->expected->entries.count == 1 && oxr_is_float(entry->tensor->dtype))
    OXR_EACH (output, *outputs)
      if (!holds_labels(program, *output)) return *output;
  return *unnamed < outputs->count ? outputs->items[(*unnamed)++] : -1;
}

static oxr_status add_remark(oxr_report *report, const char *before, const oxr_names *names) {
  oxr_text text = {.arena = &report->arena};
  oxr_text_add(&text, "%s", before);
  oxr_text_list(&text, names, NAMES_LISTED);
  return names->count ? oxr_add_remark(report, OXR_WHY_NOT_RECORDED, oxr_text_string(&text))
                      : OXR_OK;
}

oxr_status oxr_choose_recorded(oxr_scoreboard *board, const oxr_data_sample *sample,
                               oxr_report *report) {
  const oxr_program *program = board->candidate;
  oxr_arena *arena = board->arena;
  oxr_names unknown = {0}, missing = {0};
  oxr_ids values = {0};
  size_t unnamed = 0;
  bool *recorded;
  OXR_NEW(arena, recorded, program->values.count);
  OXR_EACH (entry, sample->expected->entries) {
    int value = value_for(program, sample, entry, &unnamed);
    if (value >= 0)
      recorded[value] = true;
    else if (!oxr_ends_with(entry->name, OXR_KEYS_SUFFIX))
      OXR_PUSH(arena, unknown, entry->name);
  }
  OXR_EACH (output, program->outputs) {
    if (recorded[*output])
      OXR_TRY(oxr_ids_add_once(arena, &values, *output));
    else
      OXR_PUSH(arena, missing, oxr_value_at(program, *output)->name);
  }
  OXR_EACH (step, program->steps)
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && recorded[*output] && !oxr_value_at(program, *output)->is_output)
        OXR_PUSH(arena, values, *output);
  if (!values.count || (unknown.count && missing.count)) {
    const char *outputs = oxr_list_values(arena, program, &program->outputs);
    OXR_NEED(outputs);
    return OXR_FAIL(board->job->error, OXR_INVALID, "%s: %s%s%s of %s; its outputs are %s",
                    sample->expected->last_file ? sample->expected->last_file : "expected",
                    unknown.count ? "'" : "", unknown.count ? *unknown.items : "",
                    unknown.count ? "' is not an output" : "it has no output",
                    program->flat->model->label, outputs);
  }
  board->values = board->partners = values;
  OXR_TRY(add_remark(report, "not compared, since they were not recorded: ", &missing));
  return add_remark(report, "not compared, since the model has no such tensors: ", &unknown);
}

static bool alike_but_for_ones(oxr_shape a, oxr_shape b) {
  for (size_t i = 0, k = 0;; i++, k++) {
    while (i < a.rank && a.dims[i] == 1) i++;
    while (k < b.rank && b.dims[k] == 1) k++;
    if (i == a.rank || k == b.rank) return i == a.rank && k == b.rank;
    if (a.dims[i] != b.dims[k]) return false;
  }
}

/* TensorFlow keeps channels last. */
static bool has_channels_last(const oxr_tensor *recorded, const oxr_tensor *got) {
  size_t rank = got->rank;
  return rank == 4 && recorded->rank == rank && oxr_is_real(recorded->dtype) &&
         recorded->dims[0] == got->dims[0] && recorded->dims[rank - 1] == got->dims[1] &&
         oxr_same_shape((oxr_shape){rank - 2, recorded->dims + 1},
                        (oxr_shape){rank - 2, got->dims + 2});
}

static oxr_tensor *with_channels_first(const oxr_tensor *recorded, oxr_shape shape) {
  oxr_tensor *moved = oxr_tensor_new(recorded->dtype, shape);
  size_t channels = (size_t)shape.dims[1], pixels = (size_t)(shape.dims[2] * shape.dims[3]);
  int bits = oxr_dtype_of(recorded->dtype)->bits;
  for (size_t i = 0; moved && i < moved->count; i++) {
    size_t image = i / (channels * pixels), channel = i / pixels % channels;
    oxr_store_bits(
        moved->data, bits, i,
        oxr_load_bits(recorded->data, bits, (image * pixels + i % pixels) * channels + channel));
  }
  return moved;
}

/* Takes the model's value wherever the recorded one is that, rounded to so many decimals. */
static oxr_tensor *unrounded(const oxr_tensor *recorded, const oxr_tensor *got, int decimals) {
  oxr_tensor *result = oxr_tensor_new(OXR_FLOAT64, oxr_shape_of(recorded));
  double half = 0.5 * pow(10, -decimals);
  for (size_t i = 0; result && i < result->count; i++) {
    double number = oxr_tensor_at(recorded, i), own = oxr_tensor_at(got, i);
    if (isfinite(own)) number = fmin(fmax(own, number - half), number + half);
    oxr_encode(OXR_FLOAT64, result->data, i, 1,
               isnan(oxr_tensor_at(recorded, i)) ? &(double){NAN} : &number);
  }
  return result;
}

static oxr_status replace(oxr_arena *arena, const oxr_tensor **tensor, oxr_tensor *made) {
  *tensor = made;
  return oxr_tensor_keep(arena, made);
}

static oxr_status fit(oxr_arena *arena, const oxr_tensor *got, int decimals,
                      const oxr_tensor **recorded) {
  if (oxr_is_sequence(got) || oxr_is_sequence(*recorded)) return OXR_OK;
  const oxr_shape shape = oxr_shape_of(got);
  if (!oxr_is_float(got->dtype) || !oxr_is_float((*recorded)->dtype))
    OXR_TRY(oxr_fit_type(arena, got->dtype, recorded));
  if (alike_but_for_ones(oxr_shape_of(*recorded), shape))
    OXR_TRY(replace(arena, recorded, oxr_tensor_reshape(*recorded, shape)));
  else if (has_channels_last(*recorded, got))
    OXR_TRY(replace(arena, recorded, with_channels_first(*recorded, shape)));
  else
    return OXR_OK;
  return decimals >= FEWEST_DECIMALS && decimals <= MOST_DECIMALS && oxr_is_float(got->dtype) &&
                 oxr_is_float((*recorded)->dtype)
             ? replace(arena, recorded, unrounded(*recorded, got, decimals))
             : OXR_OK;
}

/* Refuses a recording that cannot be of this output. Only the size of a free axis may be a result.
 */
static oxr_status check_shape(const oxr_scoreboard *board, oxr_arena *arena,
                              const oxr_data_sample *sample, size_t position,
                              const oxr_tensor *recorded, const oxr_tensor *got) {
  const oxr_value *value = oxr_value_at(board->candidate, board->values.items[position]);
  if (oxr_same_shape(oxr_shape_of(recorded), oxr_shape_of(got)) || !value->is_output ||
      (!oxr_is_map(got) && recorded->rank == got->rank &&
       oxr_fits_shape(value->declared, recorded)))
    return OXR_OK;
  oxr_text text = {.arena = arena};
  oxr_text_shape(&text, oxr_shape_of(recorded));
  oxr_text_add(&text, " for the output '%s', which has the shape ", value->name);
  oxr_text_shape(&text, oxr_shape_of(got));
  const char *shapes = oxr_text_string(&text);
  OXR_NEED(shapes);
  return OXR_FAIL(board->job->error, OXR_INVALID, "%s: it has the shape %s",
                  sample->expected->last_file ? sample->expected->last_file : "expected", shapes);
}

oxr_status oxr_read_recorded(const oxr_scoreboard *board, oxr_arena *arena,
                             const oxr_data_sample *sample, const oxr_tensor *const *got,
                             const oxr_tensor ***expected) {
  size_t unnamed = 0;
  OXR_NEW(arena, *expected, board->values.count);
  OXR_EACH (entry, sample->expected->entries) {
    int position =
        oxr_ids_find(&board->values, value_for(board->candidate, sample, entry, &unnamed));
    if (position < 0) continue;
    (*expected)[position] = entry->tensor;
    if (!got[position]) continue;
    OXR_TRY(fit(arena, got[position], sample->decimals, &(*expected)[position]));
    OXR_TRY(
        check_shape(board, arena, sample, (size_t)position, (*expected)[position], got[position]));
  }
  return OXR_OK;
}

/* Whether the two best scores of a row are too close to tell apart. One score is held against the
 * thresholds 0 and 0.5. */
static bool is_tied(const oxr_tensor *scores, size_t row, size_t length) {
  double best = -INFINITY, second = -INFINITY;
  for (size_t i = row * length; i < (row + 1) * length; i++) {
    double score = oxr_tensor_at(scores, i);
    second = fmax(second, fmin(best, score));
    best = fmax(best, score);
  }
  return length == 1 ? fabs(best) <= TIE || fabs(best - 0.5) <= TIE
                     : best - second <= TIE * fmax(fabs(best), 1);
}

static bool differ_at(const oxr_tensor *a, const oxr_tensor *b, size_t index, size_t offsets[2]) {
  if (a->dtype != OXR_STRING) return oxr_tensor_at(a, index) != oxr_tensor_at(b, index);
  return oxr_order_of_strings(oxr_tensor_next_string(a, &offsets[0]),
                              oxr_tensor_next_string(b, &offsets[1])) != 0;
}

void oxr_excuse_ties(const oxr_scoreboard *board, const oxr_tensor **expected,
                     const oxr_tensor *const *got) {
  for (size_t i = 0; i < board->values.count; i++) {
    const oxr_tensor *labels = got[i];
    const size_t rows = labels ? labels->count : 0;
    if (!rows || !expected[i] || expected[i]->dtype != labels->dtype ||
        !(oxr_is_integer(labels->dtype) || labels->dtype == OXR_STRING) ||
        !oxr_same_shape(oxr_shape_of(labels), oxr_shape_of(expected[i])))
      continue;
    for (size_t k = 0; k < board->values.count; k++) {
      const oxr_tensor *scores = got[k];
      bool excused =
          scores && oxr_is_float(scores->dtype) && scores->count && scores->count % rows == 0;
      size_t offsets[2] = {0};
      const size_t length = excused ? scores->count / rows : 0;
      for (size_t row = 0; excused && row < rows; row++)
        excused = !differ_at(expected[i], labels, row, offsets) || is_tied(scores, row, length);
      if (excused) expected[i] = labels;
    }
  }
}
