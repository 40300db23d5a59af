/* The operators of ai.onnx.ml that look categories up. */
#include "reference/encoders.h"

#include "base/sort.h"
#include "reference/families.h"
#include "reference/layout.h"

const oxr_array *oxr_list_attribute(oxr_call *call, const char *names) {
  const oxr_array *list = NULL;
  OXR_EACH (attribute, call->node->attributes)
    if (oxr_among(attribute->name, names) && !(list && list->count))
      list = oxr_array_attribute(call, attribute->name);
  if (!list) return oxr_new_reals(call, OXR_FLOAT32, OXR_DIMS(0));
  if (list->dtype != OXR_STRING) oxr_require_numbers(call, list);
  if (list->held != oxr_wide(list->dtype))
    list = oxr_converted(call, list, list->dtype, oxr_wide(list->dtype));
  return oxr_reshaped(call, list, OXR_DIMS(list->count));
}

/* Orders elements of arrays that are wide in the same way. NaN comes last. */
static int order_of(const oxr_array *left, int64_t i, const oxr_array *right, int64_t k) {
  if (left->held == OXR_STRING) return oxr_order_of_strings(left->strings[i], right->strings[k]);
  if (left->held == OXR_INT64)
    return (left->integers[i] > right->integers[k]) - (left->integers[i] < right->integers[k]);
  double a = left->reals[i], b = right->reals[k];
  return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static int by_key_then_position(const void *left, const void *right, void *keys) {
  int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
  int order = order_of(keys, a, keys, b);
  return order ? order : (a > b) - (a < b);
}

const int64_t *oxr_look_up(oxr_call *call, const oxr_array *x, const oxr_array *keys) {
  OXR_REQUIRE(call, oxr_wide(x->dtype) == keys->held, "it got %s, but its keys are %s",
              oxr_spelled(call, x), oxr_spelled(call, keys));
  x = oxr_converted(call, x, x->dtype, keys->held);
  int64_t *sorted = OXR_ROOM(call, int64_t, keys->count),
          *positions = OXR_ROOM(call, int64_t, x->count);
  OXR_FOR (i, keys->count) sorted[i] = i;
  oxr_sort_with(sorted, (size_t)keys->count, sizeof *sorted, by_key_then_position, (void *)keys);
  OXR_FOR (i, x->count) {
    int64_t low = 0, high = keys->count;
    while (low < high) {
      int64_t middle = low + (high - low) / 2;
      if (order_of(keys, sorted[middle], x, i) <= 0)
        low = middle + 1;
      else
        high = middle;
    }
    positions[i] = low && !order_of(keys, sorted[low - 1], x, i) ? sorted[low - 1] : -1;
  }
  return positions;
}

static const oxr_array *default_label(oxr_call *call, oxr_dtype dtype) {
  const oxr_array *given = oxr_array_attribute(call, "default_tensor");
  if (given) return oxr_reshaped(call, given, 0, NULL);
  if (oxr_is_float(dtype)) return oxr_scalar(call, dtype, oxr_float(call, "default_float", -0.0));
  oxr_array *label = oxr_blank_array(call, dtype, oxr_wide(dtype), 0, NULL);
  const oxr_attribute *text = oxr_attribute_of(call, "default_string");
  if (dtype == OXR_STRING)
    *label->strings = text ? text->s : (oxr_span){(const uint8_t *)"_Unused", strlen("_Unused")};
  else
    *label->integers = oxr_int(call, "default_int64", -1);
  return label;
}

static void translate(oxr_call *call, const oxr_array *keys, const oxr_array *values) {
  const oxr_array *x = call->inputs[0];
  OXR_REQUIRE(call, keys->count == values->count, "it has %" PRId64 " keys and %" PRId64 " values",
              keys->count, values->count);
  /* Without rounding, a float32 input may be held more precisely than its key. */
  if (x->dtype == OXR_FLOAT32) x = oxr_converted(call, x, x->dtype, x->dtype);
  values = oxr_picked(call, values, 0, x->count, oxr_look_up(call, x, keys),
                      default_label(call, values->dtype));
  oxr_give(call, 0, oxr_reshaped(call, values, x->rank, x->dims));
}

/* Translates strings to integers, or back if the input holds integers. */
static void translate_either_way(oxr_call *call, const oxr_array *strings,
                                 const oxr_array *integers) {
  oxr_require_strings(call, strings);
  OXR_REQUIRE(call, integers->dtype == OXR_INT64, "it has no integers for its strings");
  bool from_strings = call->inputs[0]->dtype == OXR_STRING;
  translate(call, from_strings ? strings : integers, from_strings ? integers : strings);
}

static void map_categories(oxr_call *call) {
  translate_either_way(call, oxr_list_attribute(call, "cats_strings"),
                       oxr_list_attribute(call, "cats_int64s"));
}

static void encode_labels(oxr_call *call) {
  if (call->opset >= 2) {
    translate(call, oxr_list_attribute(call, "keys_tensor keys_strings keys_int64s keys_floats"),
              oxr_list_attribute(call, "values_tensor values_strings values_int64s values_floats"));
    return;
  }
  const oxr_array *classes = oxr_list_attribute(call, "classes_strings");
  oxr_array *positions = oxr_new_integers(call, OXR_INT64, 1, classes->dims);
  OXR_FOR (i, classes->count) positions->integers[i] = i;
  translate_either_way(call, classes, positions);
}

static void encode_one_hot(oxr_call *call) {
  const oxr_array *x = call->inputs[0],
                  *categories = oxr_list_attribute(call, "cats_strings cats_int64s");
  if (x->dtype != OXR_STRING) x = oxr_converted(call, x, OXR_INT64, OXR_INT64);
  const int64_t *positions = oxr_look_up(call, x, categories);
  oxr_dims dims = oxr_dims_of(x);
  oxr_add_dims(call, &dims, 1, &categories->count);
  oxr_array *y = oxr_new_reals(call, OXR_FLOAT32, dims.rank, dims.at);
  bool takes_unknown = oxr_int(call, "zeros", 1);
  OXR_FOR (i, x->count) {
    OXR_REQUIRE(call, positions[i] >= 0 || takes_unknown,
                "element %" PRId64 " of its input is none of its categories", i);
    if (positions[i] >= 0) y->reals[i * categories->count + positions[i]] = 1;
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_encoder_rows[] = {{"CategoryMapper", map_categories, 1},
                                         {"LabelEncoder", encode_labels, 1},
                                         {"OneHotEncoder", encode_one_hot, 1},
                                         {0}};
