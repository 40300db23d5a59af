#include "format/protobuf.h"

#include <string.h>

/* The messages in the order in which they are written. */
struct oxr_planned_message {
  const void *message;
  size_t size;
};

/* One walk serves both steps: it measures when it has `planning`, and writes otherwise. */
typedef struct walk {
  oxr_encoding *planning;
  const struct oxr_planned_message *next;
  oxr_writer write;
  void *context;
  size_t size;
} walk;

static void put(walk *self, const void *data, size_t size) {
  self->size += size;
  if (!self->planning && size) self->write(self->context, data, size);
}

static void put_varint(walk *self, uint64_t value) {
  uint8_t bytes[10];
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
  bytes[size++] = (uint8_t)value;
  put(self, bytes, size);
}

static void put_raw(walk *self, oxr_raw_field field) {
  put_varint(self, (uint64_t)field.number << 3 | field.wire);
  if (field.wire == OXR_WIRE_BYTES) put_varint(self, field.payload.size);
  put(self, field.payload.data, field.payload.size);
}

static oxr_status put_fields(walk *self, const oxr_schema *schema, const oxr_message *message);

static oxr_status put_message(walk *self, const oxr_schema *schema, const void *message,
                              bool with_length) {
  oxr_encoding *encoding = self->planning;
  if (!encoding) {
    const struct oxr_planned_message *planned = self->next++;
    if (with_length) put_varint(self, planned->size);
    return put_fields(self, schema, planned->message);
  }
  if (schema == encoding->replaced) OXR_TRY(encoding->replace(encoding->context, &message));
  size_t position = encoding->plan.count, before = self->size;
  OXR_PUSH(encoding->arena, encoding->plan, (struct oxr_planned_message){message, 0});
  OXR_TRY(put_fields(self, schema, message));
  encoding->plan.items[position].size = self->size - before;
  if (with_length) put_varint(self, self->size - before);
  return OXR_OK;
}

static oxr_status put_item(walk *self, const oxr_field *field, const void *item) {
  oxr_raw_field raw = {field->number, oxr_field_wire(field), {item, sizeof(float)}};
  if (field->kind == OXR_INT || field->kind == OXR_MESSAGE) {
    put_varint(self, (uint64_t)raw.number << 3 | raw.wire);
    if (field->kind == OXR_MESSAGE) return put_message(self, field->schema, item, true);
    put_varint(self, *(const uint64_t *)item);
    return OXR_OK;
  }
  if (field->kind == OXR_BYTES) raw.payload = *(const oxr_span *)item;
  if (field->kind == OXR_TEXT)
    raw.payload = (oxr_span){*(const uint8_t *const *)item, strlen(*(const char *const *)item)};
  put_raw(self, raw);
  return OXR_OK;
}

/* Returns the value of a field that is not repeated, or NULL if it is absent. */
static const void *single_item(const oxr_field *field, const oxr_message *message) {
  const void *member = (const char *)message + field->offset;
  if (field->kind == OXR_INT || field->kind == OXR_FLOAT) {
    bool zero = field->kind == OXR_INT ? !*(const int64_t *)member : *(const float *)member == 0;
    return !zero || (field->number < 32 && message->present >> field->number & 1) ? member : NULL;
  }
  const void *pointer = *(const void *const *)member;
  return field->kind == OXR_MESSAGE || !pointer ? pointer : member;
}

static oxr_status put_fields(walk *self, const oxr_schema *schema, const oxr_message *message) {
  size_t kept = 0;
  for (const oxr_field *field = schema->fields; field < schema->fields + schema->field_count;
       field++) {
    /* Merging by number gives back the very bytes that protobuf's own writers produce. */
    while (kept < message->unknown.count && message->unknown.items[kept].number < field->number)
      put_raw(self, message->unknown.items[kept++]);
    if (field->repeated) {
      oxr_vector vector;
      memcpy(&vector, (const char *)message + field->offset, sizeof vector);
      for (size_t i = 0; i < vector.count; i++)
        OXR_TRY(put_item(self, field, (const char *)vector.items + i * oxr_field_item_size(field)));
    } else {
      const void *item = single_item(field, message);
      if (item) OXR_TRY(put_item(self, field, item));
    }
  }
  while (kept < message->unknown.count) put_raw(self, message->unknown.items[kept++]);
  return OXR_OK;
}

oxr_status oxr_message_measure(oxr_encoding *encoding, const oxr_schema *schema,
                               const void *message) {
  walk self = {.planning = encoding};
  encoding->plan.count = 0;
  encoding->schema = schema;
  OXR_TRY(put_message(&self, schema, message, false));
  encoding->size = self.size;
  return OXR_OK;
}

void oxr_message_write(const oxr_encoding *encoding, oxr_writer write, void *context) {
  walk self = {.next = encoding->plan.items, .write = write, .context = context};
  put_message(&self, encoding->schema, NULL, false);
}

static bool copy_to(void *cursor, const char *data, size_t size) {
  memcpy(*(uint8_t **)cursor, data, size);
  *(uint8_t **)cursor += size;
  return true;
}

oxr_status oxr_message_bytes(oxr_encoding *encoding, const oxr_schema *schema, const void *message,
                             oxr_span *bytes) {
  OXR_TRY(oxr_message_measure(encoding, schema, message));
  uint8_t *cursor;
  OXR_NEW(encoding->arena, cursor, encoding->size);
  *bytes = (oxr_span){cursor, encoding->size};
  oxr_message_write(encoding, copy_to, &cursor);
  return OXR_OK;
}
