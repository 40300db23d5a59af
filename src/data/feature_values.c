/* Values for the columns of a classical model's inputs. */
#include "data/features.h"
#include "tensor/maps.h"

#include <math.h>

/* A text has so many phrases. The words of one follow each other in the vocabulary, as those of an
 * n-gram do. */
enum { PHRASES = 3, PHRASE_WORDS = 3 };
/* Up to so many categories are drawn at random, which also varies their combinations. */
enum { FEW_CATEGORIES = 16 };

oxr_derivations oxr_columns_of_input(const oxr_features *features, int input,
                                     const oxr_tensor *tensor) {
  oxr_derivations columns =
      features->of_value && input >= 0 ? features->of_value[input] : (oxr_derivations){0};
  size_t width = tensor->rank > 1 && tensor->count ? tensor->count / (size_t)tensor->dims[0]
                 : columns.count == 1              ? 1
                                                   : tensor->count;
  bool fits = tensor->count && width == columns.count &&
              (oxr_is_real(tensor->dtype) || tensor->dtype == OXR_STRING);
  return fits ? columns : (oxr_derivations){0};
}

const char *oxr_describe_feature(const oxr_feature *feature) {
  return feature->words.count        ? "words of the model's vocabulary"
         : feature->categories.count ? "the model's categories"
         : feature->splits.count     ? "between the model's splits"
         : feature->spread > 0       ? "normal in the range that the model expects"
                                     : NULL;
}

static oxr_status draw_text(oxr_arena *arena, const oxr_data *words, uint64_t stream,
                            oxr_datum *datum) {
  oxr_text text = {.arena = arena};
  for (size_t i = 0; i < (size_t)PHRASES * PHRASE_WORDS; i++) {
    size_t start = oxr_mix(stream, i / PHRASE_WORDS) % words->count;
    oxr_span word = words->items[(start + i % PHRASE_WORDS) % words->count].string;
    if (i) oxr_text_add(&text, " ");
    oxr_text_bytes(&text, word.data, word.size);
  }
  datum->string = (oxr_span){(const uint8_t *)text.data, text.size};
  return text.status;
}

/* Each gap between splits is as likely as any other, and so is the stretch beyond each end. */
static double between_splits(const oxr_numbers *splits, uint64_t stream) {
  size_t count = splits->count, gap = oxr_mix(stream, 0) % (count + 1);
  double first = splits->items[0], last = splits->items[count - 1],
         beyond = count > 1 ? (last - first) / (double)(count - 1) : fmax(fabs(first) / 2, 1),
         low = gap ? splits->items[gap - 1] : first - beyond,
         high = gap < count ? splits->items[gap] : last + beyond;
  /* Counts and amounts must stay positive for whatever else reads them. */
  if (first > 0) low = fmax(low, 0);
  return low + (high - low) * oxr_uniform(oxr_mix(stream, 1));
}

oxr_status oxr_draw_feature(oxr_arena *arena, const oxr_feature *feature, uint64_t stream,
                            size_t turn, oxr_datum *datum) {
  size_t count = feature->categories.count;
  stream = oxr_mix(stream, turn);
  if (feature->words.count) return draw_text(arena, &feature->words, stream, datum);
  if (count)
    *datum = feature->categories.items[(count > FEW_CATEGORIES ? turn : stream) % count];
  else if (feature->splits.count)
    datum->number = between_splits(&feature->splits, stream);
  else if (feature->spread > 0)
    datum->number = feature->centre + feature->spread *
                                          sqrt(-2 * log(oxr_uniform(oxr_mix(stream, 0)))) *
                                          cos(2 * M_PI * oxr_uniform(oxr_mix(stream, 1)));
  if (feature->is_whole) datum->number = round(datum->number);
  return OXR_OK;
}

oxr_status oxr_read_data(oxr_arena *arena, const oxr_tensor *tensor, oxr_data *data) {
  OXR_NEW(arena, data->items, tensor->count);
  data->count = data->capacity = tensor->count;
  for (size_t i = 0, offset = 0; i < tensor->count; i++)
    if (tensor->dtype == OXR_STRING)
      data->items[i].string = oxr_tensor_next_string(tensor, &offset);
    else
      data->items[i].number = oxr_tensor_at(tensor, i);
  return OXR_OK;
}

oxr_status oxr_write_data(oxr_arena *arena, const oxr_data *data, const oxr_tensor **tensor) {
  const oxr_tensor *old = *tensor;
  oxr_tensor *result;
  if (old->dtype == OXR_STRING) {
    oxr_span *strings;
    OXR_NEW(arena, strings, data->count);
    for (size_t i = 0; i < data->count; i++) strings[i] = data->items[i].string;
    OXR_TRY(oxr_tensor_keep(arena, result = oxr_tensor_of_strings(oxr_shape_of(old), strings)));
    result->keys = oxr_tensor_retain(old->keys);
  } else {
    OXR_TRY(oxr_tensor_keep(arena, result = oxr_tensor_like(old, old->dtype)));
    for (size_t i = 0; i < data->count; i++)
      oxr_encode(old->dtype, result->data, i, 1, &data->items[i].number);
  }
  *tensor = result;
  return OXR_OK;
}
