#include "score/gallery.h"

#include "tensor/describe.h"
#include "tolerance/boxes.h"
#include "tolerance/outputs.h"

#include <math.h>

enum { LEVELS = 64, LONGEST_SIDE = 160, SOUND_COLUMNS = 240, SHORTEST_SOUND = 256 };
enum { CHOICES_SHOWN = 3, VALUES_SHOWN = 4, BOXES_SHOWN = 50 };

static void add_level(oxr_text *text, double number, const oxr_summary *range) {
  double share = (number - range->min) / (range->max - range->min);
  char letter = (char)('?' + (share > 0 ? lround(fmin(share, 1) * (LEVELS - 1)) : 0));
  oxr_text_bytes(text, &letter, 1);
}

/* Draws the first of a batch, between the darkest and the brightest of `range`. */
static void draw_picture(oxr_text *text, const oxr_tensor *tensor, oxr_picture picture,
                         const oxr_summary *range, bool is_bgr) {
  size_t step = (OXR_MAX(picture.height, picture.width) + LONGEST_SIDE - 1) / LONGEST_SIDE,
         height = OXR_MAX(picture.height / step, 1), width = OXR_MAX(picture.width / step, 1);
  oxr_text_add(text, "%zu %zu %zu ", width, height, picture.channels);
  for (size_t i = 0; i < height * width * picture.channels; i++) {
    size_t channel = i % picture.channels, place = i / picture.channels,
           pixel = place / width * step * picture.width + place % width * step;
    if (is_bgr) channel = picture.channels - 1 - channel;
    add_level(text,
              oxr_tensor_at(tensor, picture.channels_first
                                        ? channel * picture.height * picture.width + pixel
                                        : pixel * picture.channels + channel),
              range);
  }
}

static void draw_sound(oxr_text *text, const oxr_tensor *tensor, const oxr_summary *summary) {
  size_t length = tensor->rank ? (size_t)tensor->dims[tensor->rank - 1] : 0;
  double peak = fmax(summary->max, -summary->min);
  const oxr_summary range = {-peak, peak};
  if (length < SHORTEST_SOUND || !tensor->count) return;
  oxr_text_add(text, "%d 1 0 ", SOUND_COLUMNS);
  for (size_t column = 0; column < SOUND_COLUMNS; column++) {
    double low = INFINITY, high = -INFINITY;
    for (size_t i = column * length / SOUND_COLUMNS; i < (column + 1) * length / SOUND_COLUMNS;
         i++) {
      low = fmin(low, oxr_tensor_at(tensor, i));
      high = fmax(high, oxr_tensor_at(tensor, i));
    }
    add_level(text, low, &range);
    add_level(text, high, &range);
  }
}

/* Draws the class that each pixel of a segmentation gets, in a colour of its own. */
static oxr_status draw_classes(oxr_text *text, oxr_arena *scratch, const oxr_reading *reading,
                               const oxr_tensor *tensor) {
  const oxr_vectors vectors = oxr_vectors_of(reading, tensor);
  const int64_t *sides = tensor->dims + 1 + reading->channels_first;
  oxr_tensor *colours =
      oxr_tensor_new(OXR_UINT8, (oxr_shape){3, (int64_t[]){sides[0], sides[1], 3}});
  double *scores;
  OXR_TRY(oxr_tensor_keep(scratch, colours));
  OXR_NEW(scratch, scores, vectors.length);
  for (size_t pixel = 0; pixel < colours->count / 3; pixel++) {
    oxr_load_vector(tensor, vectors, pixel, scores);
    uint64_t colour = oxr_mix(0, oxr_choice_of(scores, vectors.length));
    memcpy(colours->data + 3 * pixel, &colour, 3);
  }
  draw_picture(text, colours, (oxr_picture){(size_t)sides[0], (size_t)sides[1], 3},
               &(oxr_summary){0, UINT8_MAX}, false);
  return OXR_OK;
}

static oxr_status draw_output(oxr_text *text, oxr_arena *scratch, const oxr_reading *reading,
                              const oxr_tensor *expected, const oxr_tensor *tensor) {
  const oxr_picture picture = oxr_as_picture(tensor);
  if (!tensor->count || !oxr_is_real(tensor->dtype) || !oxr_is_real(expected->dtype)) return OXR_OK;
  const oxr_summary range = oxr_summarize(expected);
  if (reading->kind == OXR_SCORES && tensor->rank == 4)
    return draw_classes(text, scratch, reading, tensor);
  if (picture.channels) draw_picture(text, tensor, picture, &range, false);
  if (reading->kind == OXR_SOUND && !picture.channels) draw_sound(text, tensor, &range);
  return OXR_OK;
}

/* Draws the sample's first picture or recording, and returns the picture's sides. */
static oxr_picture draw_input(oxr_text *text, const oxr_options *options,
                              const oxr_data_sample *sample) {
  OXR_EACH (entry, sample->tensors->entries) {
    const oxr_tensor *tensor = entry->tensor;
    const oxr_picture picture = oxr_as_picture(tensor);
    bool is_sound = sample->is_sound && oxr_is_float(tensor->dtype) && tensor->rank &&
                    (size_t)tensor->dims[tensor->rank - 1] == tensor->count;
    if (!picture.channels && !is_sound) continue;
    const oxr_summary range = oxr_summarize(tensor);
    if (picture.channels)
      draw_picture(text, tensor, picture, &range, oxr_equal(options->channels, "bgr"));
    else
      draw_sound(text, tensor, &range);
    if (text->size) return picture;
  }
  return (oxr_picture){0};
}

static void write_boxes(oxr_text *text, const oxr_detections *boxes, oxr_picture picture) {
  for (size_t i = 0; picture.channels && i < OXR_MIN(boxes->count, BOXES_SHOWN); i++) {
    const oxr_detection *box = &boxes->items[i];
    bool in_pixels = fmax(box->right, box->bottom) > 2;
    double width = in_pixels ? (double)picture.width : 1,
           height = in_pixels ? (double)picture.height : 1;
    const double numbers[] = {box->left / width,    box->top / height, box->right / width,
                              box->bottom / height, box->label,        box->score};
    for (size_t k = 0; !box->image && k < OXR_COUNT(numbers); k++) {
      oxr_text_digits(text, numbers[k], 4);
      oxr_text_add(text, k + 1 < OXR_COUNT(numbers) ? " " : ";");
    }
  }
}

static void write_choices(oxr_text *text, double *scores, size_t count) {
  for (size_t i = 0; i < OXR_MIN(count, CHOICES_SHOWN); i++) {
    size_t choice = oxr_choice_of(scores, count);
    oxr_text_add(text, "%s%s", i ? ", " : "", choice == count ? "NaN" : "");
    if (choice == count) return;
    oxr_text_add(text, "%zu (", choice);
    oxr_text_digits(text, scores[choice], 3);
    oxr_text_add(text, ")");
    scores[choice] = -INFINITY;
  }
}

/* Writes each side's best classes, at the first position where the two choose differently. */
static oxr_status compare_choices(oxr_text texts[2], oxr_arena *scratch, const oxr_reading *reading,
                                  const oxr_tensor *const sides[2]) {
  const oxr_vectors vectors = oxr_vectors_of(reading, sides[0]);
  double *scores[2];
  size_t position = 0;
  OXR_NEW(scratch, scores[0], vectors.length);
  OXR_NEW(scratch, scores[1], vectors.length);
  for (; position < vectors.count; position++) {
    for (int side = 0; side < 2; side++)
      oxr_load_vector(sides[side], vectors, position, scores[side]);
    if (oxr_choice_of(scores[0], vectors.length) != oxr_choice_of(scores[1], vectors.length) ||
        position + 1 == vectors.count)
      break;
  }
  for (int side = 0; side < 2; side++) {
    if (vectors.count > 1) oxr_text_add(&texts[side], "at %zu: ", position);
    write_choices(&texts[side], scores[side], vectors.length);
  }
  return OXR_OK;
}

static void write_values(oxr_text *text, const oxr_tensor *tensor) {
  if (!oxr_is_float(tensor->dtype)) {
    oxr_text_values(text, tensor, VALUES_SHOWN);
    return;
  }
  for (size_t i = 0; i < tensor->count; i++) {
    if (i) oxr_text_add(text, ", ");
    oxr_text_digits(text, oxr_tensor_at(tensor, i), 5);
  }
}

static oxr_status compare_answers(oxr_text texts[2], oxr_arena *scratch, const oxr_reading *reading,
                                  const oxr_tensor *const sides[2]) {
  bool alike = sides[1] && oxr_same_shape(oxr_shape_of(sides[0]), oxr_shape_of(sides[1])),
       are_numbers = alike && oxr_is_real(sides[0]->dtype) && oxr_is_real(sides[1]->dtype);
  if (are_numbers && sides[0]->count > VALUES_SHOWN &&
      (reading->kind == OXR_SCORES || reading->kind == OXR_LOGITS))
    return compare_choices(texts, scratch, reading, sides);
  size_t worst = are_numbers ? oxr_compare(sides[0], sides[1], OXR_FOR_JUDGEMENT).worst : 0;
  for (int side = 0; side < 2; side++) {
    const oxr_tensor *tensor = sides[side];
    if (!tensor) {
      oxr_text_add(&texts[side], "no result");
    } else if (alike && tensor->count <= VALUES_SHOWN && !oxr_is_sequence(tensor)) {
      write_values(&texts[side], tensor);
    } else if (are_numbers && oxr_is_finite(tensor)) {
      oxr_text_digits(&texts[side], oxr_tensor_at(tensor, worst), 5);
      oxr_text_add(&texts[side], " at ");
      oxr_text_position(&texts[side], tensor, worst);
    } else {
      oxr_text_tensor(&texts[side], tensor);
    }
  }
  return OXR_OK;
}

static oxr_status keep(oxr_arena *arena, oxr_text *text, const char **copy) {
  if (text->size) OXR_NEED(*copy = oxr_copy_text(arena, text->data, text->size));
  text->size = 0;
  return text->status;
}

oxr_status oxr_view_sample(const oxr_scoreboard *board, oxr_arena *scratch,
                           oxr_ranked_sample *ranked, size_t position,
                           const oxr_tensor *const *expected, const oxr_tensor *const *got) {
  if (board->readings[position].part_of >= 0) position = (size_t)board->readings[position].part_of;
  const oxr_reading *reading = &board->readings[position];
  const oxr_tensor *const sides[] = {expected[position], got[position]};
  oxr_arena *arena = &ranked->sample->arena;
  oxr_sample_view *view = &ranked->view;
  oxr_text texts[] = {{.arena = scratch}, {.arena = scratch}};
  oxr_detections boxes[2];
  view->output = oxr_scored_name(board, position);
  const oxr_picture picture = draw_input(texts, board->job->options, ranked->sample);
  OXR_TRY(keep(arena, texts, &view->input_picture));
  if (!sides[0]) return OXR_OK;
  bool has_boxes = reading->kind == OXR_BOXES;
  OXR_TRY(has_boxes ? oxr_detect(scratch, reading, position, expected, got, &boxes[0], &boxes[1])
                    : compare_answers(texts, scratch, reading, sides));
  for (int side = 0; side < 2; side++) {
    oxr_text *text = &texts[side];
    if (has_boxes)
      oxr_text_add(text, "%zu box%s", boxes[side].count, boxes[side].count == 1 ? "" : "es");
    OXR_TRY(keep(arena, text, &view->answers[side]));
    if (has_boxes) write_boxes(text, &boxes[side], picture);
    OXR_TRY(keep(arena, text, &view->boxes[side]));
    if (!has_boxes && sides[side])
      OXR_TRY(draw_output(text, scratch, reading, sides[0], sides[side]));
    OXR_TRY(keep(arena, text, &view->pictures[side]));
  }
  return OXR_OK;
}
