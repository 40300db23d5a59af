/* Protobuf messages, read into structs and written from them as a table of fields directs. Bytes
 * fields are views of the input, sizes are 64-bit, and fields that are not in the table are kept.
 */
#pragma once

#include "base/arena.h"

#include <string.h>

enum { OXR_WIRE_VARINT = 0, OXR_WIRE_FIXED64 = 1, OXR_WIRE_BYTES = 2, OXR_WIRE_FIXED32 = 5 };

typedef struct oxr_raw_field {
  uint32_t number, wire;
  oxr_span payload; /* without the tag, and without the length of a bytes field */
} oxr_raw_field;

/* The first member of every message struct. */
typedef struct oxr_message {
  uint32_t present; /* bit n: number field n, below 32, was in the input even if it is zero */
  OXR_VECTOR(oxr_raw_field) unknown;
} oxr_message;

/* With the type of the struct's member. NULL is an absent string, span or message. */
typedef enum oxr_field_kind {
  OXR_INT,     /* int64_t */
  OXR_FLOAT,   /* float */
  OXR_TEXT,    /* const char * */
  OXR_BYTES,   /* oxr_span */
  OXR_MESSAGE, /* a pointer to its struct; a repeated one is a vector of the structs themselves */
} oxr_field_kind;

typedef struct oxr_field {
  uint32_t number;
  oxr_field_kind kind;
  bool repeated; /* the member is an OXR_VECTOR */
  size_t offset;
  const struct oxr_schema *schema;
} oxr_field;

typedef struct oxr_schema {
  size_t size, field_count;
  const oxr_field *fields; /* by rising number */
} oxr_schema;

#define OXR_ONE(type, member, number, kind, schema)                                                \
  { number, kind, false, offsetof(type, member), schema }
#define OXR_MANY(type, member, number, kind, schema)                                               \
  { number, kind, true, offsetof(type, member), schema }
#define OXR_SCHEMA(name, type, ...)                                                                \
  static const oxr_field name##_fields[] = {__VA_ARGS__};                                          \
  const oxr_schema name = {sizeof(type), OXR_COUNT(name##_fields), name##_fields}

/* Takes a varint off the front of `bytes`. */
bool oxr_take_varint(oxr_span *bytes, uint64_t *value);

/* Takes a field off the front of `bytes`; false if it is malformed. */
bool oxr_take_field(oxr_span *bytes, oxr_raw_field *field);
/* Returns the last of the message's unknown fields with this number, or NULL. */
const oxr_raw_field *oxr_unknown_field(const oxr_message *message, uint32_t number);

/* Fills a zeroed struct. The message gives the byte offset of what is malformed. */
OXR_RESULT oxr_message_read(oxr_arena *arena, const oxr_schema *schema, oxr_span bytes,
                            void *message, oxr_error *error);

/* Calls `visit` for each message of the schema `wanted` within `message`, at any depth. */
OXR_RESULT oxr_message_visit(const oxr_schema *schema, const void *message,
                             const oxr_schema *wanted,
                             oxr_status (*visit)(void *context, const void *found), void *context);

/* Writing takes two steps, because each length comes before its message. */
typedef struct oxr_encoding {
  oxr_arena *arena;
  /* Optional: may point `*message` at another struct, for each message of the schema `replaced`. */
  const oxr_schema *replaced;
  oxr_status (*replace)(void *context, const void **message);
  void *context;

  size_t size;
  const oxr_schema *schema;
  OXR_VECTOR(struct oxr_planned_message) plan;
} oxr_encoding;

OXR_RESULT oxr_message_measure(oxr_encoding *encoding, const oxr_schema *schema,
                               const void *message);
void oxr_message_write(const oxr_encoding *encoding, oxr_writer write, void *context);
/* Runs both steps, and puts the bytes in the encoding's arena. */
OXR_RESULT oxr_message_bytes(oxr_encoding *encoding, const oxr_schema *schema, const void *message,
                             oxr_span *bytes);

/* Shared by the reader and the writer. */
static inline uint32_t oxr_field_wire(const oxr_field *field) {
  return field->kind == OXR_INT     ? OXR_WIRE_VARINT
         : field->kind == OXR_FLOAT ? OXR_WIRE_FIXED32
                                    : OXR_WIRE_BYTES;
}

static inline size_t oxr_field_item_size(const oxr_field *field) {
  static const size_t sizes[] = {sizeof(int64_t), sizeof(float), sizeof(char *), sizeof(oxr_span)};
  return field->kind == OXR_MESSAGE ? field->schema->size : sizes[field->kind];
}

/* Returns the messages in a field of that kind: none, one, or a repeated field's items. */
static inline oxr_vector oxr_field_messages(const oxr_field *field, const void *message) {
  const char *member = (const char *)message + field->offset;
  oxr_vector inner = {0};
  /* A single message's pointer lies where a vector's items do. */
  memcpy(&inner, member, field->repeated ? sizeof inner : sizeof inner.items);
  if (!field->repeated) inner.count = inner.items != NULL;
  return inner;
}
