#include "data/literal.h"

#include "format/json.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

typedef struct literal {
  oxr_arena *arena;
  oxr_shape shape;
  oxr_names leaves;
  unsigned kinds; /* a bit for each oxr_json_kind among them */
  bool is_ragged;
} literal;

static oxr_status collect(literal *self, const oxr_json *value, size_t depth) {
  bool is_list = value->kind == OXR_JSON_ARRAY;
  if (is_list != (depth < self->shape.rank) ||
      (is_list && (int64_t)value->children.count != self->shape.dims[depth])) {
    self->is_ragged = true;
  } else if (is_list) {
    OXR_EACH (child, value->children) OXR_TRY(collect(self, child, depth + 1));
  } else {
    self->kinds |= 1U << value->kind;
    OXR_PUSH(self->arena, self->leaves, value->text);
  }
  return OXR_OK;
}

static oxr_status make_strings(const literal *self, oxr_tensor **tensor) {
  oxr_span *strings;
  OXR_NEW(self->arena, strings, self->leaves.count);
  for (size_t i = 0; i < self->leaves.count; i++)
    strings[i] = (oxr_span){(const uint8_t *)self->leaves.items[i], strlen(self->leaves.items[i])};
  *tensor = oxr_tensor_of_strings(self->shape, strings);
  return oxr_tensor_keep(self->arena, *tensor);
}

static bool read_whole(const char *text, int64_t *number) {
  char *end;
  errno = 0;
  *number = strtoll(text, &end, 10);
  return !*end && !errno;
}

static oxr_status make_numbers(const literal *self, oxr_tensor **tensor) {
  oxr_dtype dtype = self->kinds == 1U << OXR_JSON_BOOL ? OXR_BOOL : OXR_INT64;
  int64_t whole;
  OXR_EACH (leaf, self->leaves)
    if (dtype == OXR_INT64 && !read_whole(*leaf, &whole)) dtype = OXR_FLOAT64;
  OXR_TRY(oxr_tensor_keep(self->arena, *tensor = oxr_tensor_new(dtype, self->shape)));
  for (size_t i = 0; i < self->leaves.count; i++) {
    const char *leaf = self->leaves.items[i];
    double number = oxr_equal(leaf, "true");
    if (dtype == OXR_FLOAT64) oxr_read_number(leaf, &number);
    if (dtype == OXR_INT64 && read_whole(leaf, &whole))
      oxr_store_bits((*tensor)->data, 64, i, (uint64_t)whole);
    else
      oxr_encode(dtype, (*tensor)->data, i, 1, &number);
  }
  return OXR_OK;
}

static oxr_status read_json(oxr_arena *arena, const char *text, bool of_strings,
                            oxr_tensor **tensor) {
  oxr_json root;
  oxr_error unused;
  oxr_status status =
      oxr_json_read(arena, (oxr_span){(const uint8_t *)text, strlen(text)}, &root, &unused);
  if (status) return status == OXR_NO_MEMORY ? status : OXR_OK;
  int64_t dims[OXR_MAX_RANK];
  literal self = {arena, {0, dims}};
  for (const oxr_json *list = &root;
       list && list->kind == OXR_JSON_ARRAY && self.shape.rank < OXR_MAX_RANK;
       list = list->children.items)
    dims[self.shape.rank++] = (int64_t)list->children.count;
  OXR_TRY(collect(&self, &root, 0));
  if (self.is_ragged) return OXR_OK;
  if (of_strings)
    return self.kinds & ~(1U << OXR_JSON_STRING) ? OXR_OK : make_strings(&self, tensor);
  return self.kinds == 1U << OXR_JSON_BOOL || !(self.kinds & ~(1U << OXR_JSON_NUMBER))
             ? make_numbers(&self, tensor)
             : OXR_OK;
}

oxr_status oxr_read_literal(oxr_arena *arena, const char *text, bool of_strings,
                            const oxr_tensor **tensor) {
  oxr_tensor *result = NULL;
  double number;
  const char *rest = oxr_read_number(text, &number);
  if (of_strings) {
    if (*text == '[') OXR_TRY(read_json(arena, text, true, &result));
    if (!result) OXR_TRY(make_strings(&(literal){arena, .leaves = {&text, 1}}, &result));
  } else if (rest && !*rest) {
    OXR_TRY(make_numbers(&(literal){arena, .leaves = {&text, 1}}, &result));
  } else {
    bool is_bare_list = *text != '[' && strchr(text, ',');
    char *json = oxr_format(arena, is_bare_list ? "[%s]" : "%s", text);
    OXR_NEED(json);
    /* Python writes True and False. */
    for (char *at = json; *at; at++)
      if (*at == 'T' || *at == 'F') *at = (char)tolower(*at);
    OXR_TRY(read_json(arena, json, false, &result));
  }
  *tensor = result;
  return OXR_OK;
}
