/* A node's inputs and attributes, checked as they are read. */
#include "reference/call.h"

oxr_dims oxr_dims_of(const oxr_array *array) {
  oxr_dims dims = {array->rank};
  OXR_FOR (i, array->rank) dims.at[i] = array->dims[i];
  return dims;
}

void oxr_add_dims(oxr_call *call, oxr_dims *dims, int64_t count, const int64_t *sizes) {
  OXR_REQUIRE(call, count <= OXR_MAX_RANK - dims->rank, "a tensor would have more than %d axes",
              OXR_MAX_RANK);
  OXR_FOR (i, count) dims->at[dims->rank++] = sizes[i];
}

const oxr_array *oxr_ranked(oxr_call *call, int64_t input, int64_t lowest, int64_t highest) {
  const oxr_array *array = oxr_input(call, input);
  bool low = array->rank < lowest;
  OXR_REQUIRE(call, !low && array->rank <= highest,
              "input %" PRId64 " is %s, but its rank must be %s%" PRId64, input,
              oxr_spelled(call, array),
              lowest == highest ? ""
              : low             ? "at least "
                                : "at most ",
              low ? lowest : highest);
  return array;
}

void oxr_require_floats(oxr_call *call, const oxr_array *array) {
  OXR_REQUIRE(call, oxr_is_float(array->dtype), "it got %s where floats are needed",
              oxr_spelled(call, array));
}

void oxr_require_same_type(oxr_call *call, const oxr_array *first, const oxr_array *second) {
  /* Without rounding, a result that went through a conversion has lost its declared type, so types
   * that are held alike pass. */
  OXR_REQUIRE(call,
              !first || !second || first->dtype == second->dtype ||
                  oxr_final(call, first->dtype) == oxr_final(call, second->dtype),
              "it got %s and %s, which must have one type", oxr_spelled(call, first),
              oxr_spelled(call, second));
}

const double *oxr_reals(oxr_call *call, const oxr_array *array) {
  if (!array) return NULL;
  oxr_require_numbers(call, array);
  if (array->held != OXR_FLOAT64) array = oxr_converted(call, array, OXR_FLOAT64, OXR_FLOAT64);
  return array->reals;
}

const int64_t *oxr_whole_numbers(oxr_call *call, const oxr_array *array) {
  if (!array) return NULL;
  oxr_require_numbers(call, array);
  if (array->held != OXR_INT64 && array->held != OXR_UINT64)
    array = oxr_converted(call, array, OXR_INT64, OXR_INT64);
  return array->integers;
}

static const oxr_array *counted(oxr_call *call, int64_t input, int64_t count) {
  const oxr_array *array = oxr_optional(call, input);
  OXR_REQUIRE(call, !array || array->count == count,
              "input %" PRId64 " is %s, but must have %" PRId64 " element%s", input,
              oxr_spelled(call, array), count, oxr_plural((size_t)count));
  return array;
}

const double *oxr_real_vector(oxr_call *call, int64_t input, int64_t count) {
  return oxr_reals(call, counted(call, input, count));
}

const int64_t *oxr_index_vector(oxr_call *call, int64_t input, int64_t count) {
  return oxr_whole_numbers(call, counted(call, input, count));
}

double oxr_real_input(oxr_call *call, int64_t input, double usual) {
  return oxr_optional(call, input) ? *oxr_real_vector(call, input, 1) : usual;
}

int64_t oxr_integer_input(oxr_call *call, int64_t input, int64_t usual) {
  return oxr_optional(call, input) ? *oxr_index_vector(call, input, 1) : usual;
}

const oxr_attribute *oxr_attribute_of(const oxr_call *call, const char *name) {
  return name ? oxr_find_attribute(&call->node->attributes, name) : NULL;
}

int64_t oxr_int(const oxr_call *call, const char *name, int64_t usual) {
  return oxr_int_attribute(call->node, name, usual);
}

double oxr_float(const oxr_call *call, const char *name, double usual) {
  const oxr_attribute *attribute = oxr_attribute_of(call, name);
  if (!attribute) return usual;
  return attribute->type == OXR_ATTRIBUTE_INT ? (double)attribute->i : attribute->f;
}

const char *oxr_terminated(oxr_call *call, oxr_span string) {
  char *text = OXR_ROOM(call, char, (int64_t)string.size + 1);
  return string.size ? memcpy(text, string.data, string.size) : text;
}

const char *oxr_string(oxr_call *call, const char *name, const char *usual) {
  const oxr_attribute *attribute = oxr_attribute_of(call, name);
  return attribute ? oxr_terminated(call, attribute->s) : usual;
}

int oxr_choice(oxr_call *call, const char *name, const char *choices) {
  const char *given = oxr_string(call, name, "");
  int position = 0;
  for (const char *at = choices; *given && *at; position++) {
    size_t size = strcspn(at, " ");
    if (size == strlen(given) && memcmp(at, given, size) == 0) return position;
    at += size + (at[size] != 0);
  }
  OXR_REQUIRE(call, !*given, "%s is '%s', but must be one of: %s", name, given, choices);
  return 0;
}

oxr_dtype oxr_type_attribute(oxr_call *call, const char *name, oxr_dtype usual) {
  int64_t given = oxr_int(call, name, 0), dtype = given ? given : usual;
  OXR_REQUIRE(call, oxr_dtype_of(dtype)->family != OXR_FAMILY_NONE,
              "%s is %" PRId64 ", which is no element type", name, dtype);
  return (oxr_dtype)dtype;
}

const oxr_array *oxr_array_attribute(oxr_call *call, const char *name) {
  const oxr_attribute *attribute = oxr_attribute_of(call, name);
  if (!attribute) return NULL;
  oxr_tensor *tensor;
  const oxr_array *array;
  oxr_insist(call, oxr_attribute_tensor(call->model, attribute, &tensor, call->error));
  OXR_REQUIRE(call, tensor, "%s holds neither numbers nor strings", name);
  oxr_insist(call,
             oxr_tensor_keep(tensor->dtype == OXR_STRING ? call->lasting : &call->scratch, tensor));
  oxr_insist(call, oxr_array_from(tensor, &array, call->error));
  oxr_insist(call, oxr_defer(&call->scratch, oxr_array_drop, (void *)array));
  return array;
}

oxr_list oxr_list_of(oxr_call *call, int64_t input, const char *name) {
  static const int64_t nothing;
  const oxr_array *array = input < 0 ? NULL : oxr_optional(call, input);
  if (array) {
    OXR_REQUIRE(call, oxr_is_integer(array->dtype),
                "input %" PRId64 " is %s, but must hold integers", input, oxr_spelled(call, array));
    return (oxr_list){array->count, oxr_whole_numbers(call, array)};
  }
  const oxr_attribute *attribute = oxr_attribute_of(call, name);
  if (!attribute) return (oxr_list){0};
  return (oxr_list){(int64_t)attribute->ints.count,
                    attribute->ints.count ? attribute->ints.items : &nothing};
}

int64_t oxr_size(oxr_call *call, const char *name, int64_t size, int64_t lowest) {
  OXR_REQUIRE(call, size >= lowest && size <= INT32_MAX,
              "%s is %" PRId64 ", but must be from %" PRId64 " to %d", name, size, lowest,
              INT32_MAX);
  return size;
}

int64_t oxr_count(oxr_call *call, const char *name, int64_t usual) {
  OXR_REQUIRE(call, usual || oxr_attribute_of(call, name), "the attribute %s is missing", name);
  return oxr_size(call, name, oxr_int(call, name, usual), 1);
}

int64_t oxr_times(oxr_call *call, int64_t left, int64_t right) {
  int64_t product;
  OXR_REQUIRE(call, !__builtin_mul_overflow(left, right, &product),
              "a size of %" PRId64 " times %" PRId64 " is too large", left, right);
  return product;
}

int64_t oxr_divided(oxr_call *call, int64_t size, int64_t parts) {
  OXR_REQUIRE(call, parts > 0 && size % parts == 0,
              "a size of %" PRId64 " does not divide into %" PRId64 " parts", size, parts);
  return size / parts;
}

int64_t oxr_axis(oxr_call *call, int64_t axis, int64_t rank) {
  OXR_REQUIRE(call, axis >= -rank && axis < rank,
              "axis %" PRId64 " is out of range for rank %" PRId64, axis, rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t oxr_index(oxr_call *call, int64_t index, int64_t size) {
  OXR_REQUIRE(call, index >= -size && index < size,
              "index %" PRId64 " is out of range for a size of %" PRId64, index, size);
  return index < 0 ? index + size : index;
}

uint64_t oxr_axes(oxr_call *call, oxr_list axes, int64_t rank) {
  uint64_t mask = 0;
  OXR_FOR (i, axes.count) mask |= (uint64_t)1 << oxr_axis(call, axes.at[i], rank);
  return mask;
}
