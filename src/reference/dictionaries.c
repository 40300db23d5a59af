/* The operators of ai.onnx.ml that make or read maps. */
#include "reference/encoders.h"
#include "reference/families.h"
#include "reference/layout.h"
#include "reference/scores.h"

static const oxr_array *array_of(oxr_call *call, const oxr_tensor *tensor) {
  const oxr_array *array;
  oxr_insist(call, oxr_array_from(tensor, &array, call->error));
  oxr_insist(call, oxr_defer(&call->scratch, oxr_array_drop, (void *)array));
  return array;
}

static const oxr_tensor *tensor_of(oxr_call *call, const oxr_array *array) {
  oxr_tensor *tensor = oxr_array_to(array, call->precise);
  oxr_insist(call, oxr_tensor_keep(&call->scratch, tensor));
  return tensor;
}

static void zip(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 1, 2), *labels = oxr_class_labels(call);
  oxr_require_floats(call, x);
  x = oxr_shaped(call, x->rank == 1 ? oxr_unsqueezed(call, x, 0) : x, OXR_DIMS(-1, labels->count));
  if (!x->count) {
    /* Without a map, a runtime has no keys to give. */
    oxr_give(call, 0, oxr_blank_array(call, OXR_UNDEFINED, OXR_FLOAT32, OXR_DIMS(0)));
    return;
  }
  oxr_tensor *maps;
  oxr_insist(call, oxr_tensor_map(tensor_of(call, labels), tensor_of(call, x), &maps, call->error));
  oxr_insist(call, oxr_tensor_keep(&call->scratch, maps));
  oxr_give(call, 0, array_of(call, maps));
}

/* Returns the keys of input 0, which must be a map. */
static const oxr_array *keys_of_input(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  OXR_REQUIRE(call, x->keys && x->rank == 1, "it got %s where a map is needed",
              oxr_spelled(call, x));
  return array_of(call, x->keys);
}

static const oxr_array *string_scalar(oxr_call *call, const char *text) {
  oxr_array *scalar = oxr_blank_array(call, OXR_STRING, OXR_STRING, 0, NULL);
  *scalar->strings = (oxr_span){(const uint8_t *)text, strlen(text)};
  return scalar;
}

static void vectorize(oxr_call *call) {
  const oxr_array *keys = keys_of_input(call), *x = call->inputs[0],
                  *vocabulary = oxr_list_attribute(call, "string_vocabulary int64_vocabulary");
  const oxr_array *y =
      oxr_picked(call, x, 0, vocabulary->count, oxr_look_up(call, vocabulary, keys),
                 x->dtype == OXR_STRING ? string_scalar(call, "") : NULL);
  oxr_give(call, 0, oxr_unsqueezed(call, y, 0));
}

static void cast_map(oxr_call *call) {
  static const oxr_dtype TYPES[] = {OXR_FLOAT32, OXR_STRING, OXR_INT64};
  const oxr_array *keys = keys_of_input(call), *x = call->inputs[0];
  OXR_REQUIRE(call, keys->dtype == OXR_INT64, "the keys of its map are not integers");
  oxr_dtype dtype = TYPES[oxr_choice(call, "cast_to", "TO_FLOAT TO_STRING TO_INT64")];
  bool is_sparse = oxr_choice(call, "map_form", "DENSE SPARSE");
  int64_t count = is_sparse ? oxr_count(call, "max_map", 1) : x->count,
          *positions = OXR_ROOM(call, int64_t, count);
  /* ONNX says neither how a number is spelled, nor which string fills a gap. */
  bool is_open = call->tilt > 0 && dtype == OXR_STRING && x->dtype != OXR_STRING;
  OXR_FOR (i, count) positions[i] = -1;
  OXR_FOR (i, x->count) {
    int64_t place = is_sparse ? keys->integers[i] : i;
    OXR_REQUIRE(call, place >= 0 && place < count,
                "the key %" PRId64 " is not from 0 to max_map - 1", place);
    if (!is_open) positions[place] = i;
  }
  const oxr_array *filler =
      dtype == OXR_STRING ? string_scalar(call, call->tilt > 0 ? "0" : "") : NULL;
  const oxr_array *y = oxr_picked(call, oxr_cast(call, x, dtype), 0, count, positions, filler);
  oxr_give(call, 0, oxr_unsqueezed(call, y, 0));
}

const oxr_operator oxr_dictionary_rows[] = {
    {"CastMap", cast_map, 1, .takes_sequences = true},
    {"DictVectorizer", vectorize, 1, .takes_sequences = true},
    {"ZipMap", zip, 1},
    {0}};
