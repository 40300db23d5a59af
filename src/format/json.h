/* Reading JSON. */
#pragma once

#include "base/arena.h"

typedef enum {
  OXR_JSON_NULL,
  OXR_JSON_BOOL,
  OXR_JSON_NUMBER,
  OXR_JSON_STRING,
  OXR_JSON_ARRAY,
  OXR_JSON_OBJECT
} oxr_json_kind;

typedef struct oxr_json {
  oxr_json_kind kind;
  const char *key;  /* of an object's member */
  const char *text; /* a string's value, or a number or a keyword as it was written */
  OXR_VECTOR(struct oxr_json) children;
} oxr_json;

/* Parses JSON. It also accepts NaN and Infinity, which Python writes. */
OXR_RESULT oxr_json_read(oxr_arena *arena, oxr_span bytes, oxr_json *root, oxr_error *error);
/* The same for a file that an editor may have saved: UTF-8, perhaps with a byte order mark. */
OXR_RESULT oxr_json_read_file(oxr_arena *arena, oxr_span bytes, oxr_json *root, oxr_error *error);

/* Returns an object's member; NULL if `object` is no object or lacks the key. */
const oxr_json *oxr_json_member(const oxr_json *object, const char *key);
/* Reads a count. Returns false unless `value` is a whole number that is not negative. */
bool oxr_json_count(const oxr_json *value, int64_t *count);
