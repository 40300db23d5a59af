#include "format/protobuf.h"

#include <string.h>

/* Protobuf's own parsers stop at 100 levels. A subgraph takes three. */
enum { DEEPEST_MESSAGE = 200 };

/* Once reading has taken this much memory, the whole input is surveyed before it goes on. */
enum { UNSURVEYED_MEMORY = 64 << 20 };

/* Bytes of structs for each byte of input, not counting weights. A node with the shortest names
 * and one attribute needs about 12, and an empty one 84. */
enum { LARGEST_GROWTH = 32 };

/* Ten times the nodes of the largest real graphs. */
enum { LONGEST_LIST = 10000000 };

typedef struct reader {
  oxr_arena *arena;
  const uint8_t *start;
  oxr_error *error;
  const oxr_schema *schema;
  size_t size, survey_at;
} reader;

typedef struct survey {
  size_t memory, opaque; /* what reading would allocate; the input that it would only point to */
} survey;

bool oxr_take_varint(oxr_span *bytes, uint64_t *value) {
  *value = 0;
  for (size_t i = 0; i < bytes->size && i < 10; i++) {
    *value |= (uint64_t)(bytes->data[i] & 0x7f) << 7 * i;
    if (bytes->data[i] & 0x80) continue;
    bytes->data += i + 1;
    bytes->size -= i + 1;
    return true;
  }
  return false;
}

static oxr_status malformed(const reader *self, const uint8_t *where, const char *what) {
  return OXR_FAIL(self->error, OXR_INVALID, "%s at byte %zu", what, (size_t)(where - self->start));
}

static oxr_status take_field(const reader *self, oxr_span *bytes, oxr_raw_field *field) {
  const uint8_t *where = bytes->data;
  uint64_t tag, size = 0;
  if (!oxr_take_varint(bytes, &tag) || tag < 8 || tag > UINT32_MAX)
    return malformed(self, where, "an invalid field");
  field->number = (uint32_t)tag >> 3;
  field->wire = tag & 7;
  oxr_span rest = *bytes;
  switch (field->wire) {
  case OXR_WIRE_VARINT:
    size = oxr_take_varint(&rest, &size) ? bytes->size - rest.size : UINT64_MAX;
    break;
  case OXR_WIRE_FIXED64: size = 8; break;
  case OXR_WIRE_FIXED32: size = 4; break;
  case OXR_WIRE_BYTES:
    if (!oxr_take_varint(bytes, &size)) size = UINT64_MAX;
    break;
  default: return malformed(self, where, "an invalid field");
  }
  if (size > bytes->size) return malformed(self, where, "a field that runs past the end");
  field->payload = (oxr_span){bytes->data, size};
  bytes->data += size;
  bytes->size -= size;
  return OXR_OK;
}

bool oxr_take_field(oxr_span *bytes, oxr_raw_field *field) {
  oxr_error ignored;
  return !take_field(&(reader){.start = bytes->data, .error = &ignored}, bytes, field);
}

const oxr_raw_field *oxr_unknown_field(const oxr_message *message, uint32_t number) {
  for (size_t i = message->unknown.count; i-- > 0;)
    if (message->unknown.items[i].number == number) return &message->unknown.items[i];
  return NULL;
}

/* Reads one number, or all those of a packed list. */
static oxr_status read_numbers(const reader *self, const oxr_field *field, oxr_span bytes,
                               void *member) {
  while (bytes.size) {
    void *slot =
        field->repeated ? oxr_append(self->arena, member, oxr_field_item_size(field)) : member;
    OXR_NEED(slot);
    if (field->kind == OXR_INT ? !oxr_take_varint(&bytes, slot) : bytes.size < sizeof(float))
      return malformed(self, bytes.data, "a number that is cut short");
    if (field->kind == OXR_FLOAT) {
      memcpy(slot, bytes.data, sizeof(float));
      bytes = (oxr_span){bytes.data + sizeof(float), bytes.size - sizeof(float)};
    }
  }
  return OXR_OK;
}

static const oxr_field *find_field(const oxr_schema *schema, const oxr_raw_field *raw) {
  for (const oxr_field *field = schema->fields; field < schema->fields + schema->field_count;
       field++) {
    if (field->number != raw->number) continue;
    if (raw->wire != oxr_field_wire(field) && !(field->repeated && raw->wire == OXR_WIRE_BYTES))
      return NULL;
    /* Text with a NUL is no C string, but it can still be written back. */
    bool binary = field->kind == OXR_TEXT && memchr(raw->payload.data, 0, raw->payload.size);
    return binary && !field->repeated ? NULL : field;
  }
  return NULL;
}

static oxr_status check_depth(const reader *self, oxr_span bytes, int depth) {
  if (depth <= DEEPEST_MESSAGE) return OXR_OK;
  return OXR_FAIL(self->error, OXR_LIMIT, "nesting past the limit of %d levels at byte %zu",
                  DEEPEST_MESSAGE, (size_t)(bytes.data - self->start));
}

static oxr_status survey_message(const reader *self, const oxr_schema *schema, oxr_span bytes,
                                 int depth, survey *total) {
  OXR_TRY(check_depth(self, bytes, depth));
  uint32_t lengths[32] = {0}; /* by field number */
  total->memory += schema->size;
  while (bytes.size) {
    oxr_raw_field raw;
    OXR_TRY(take_field(self, &bytes, &raw));
    const oxr_field *field = find_field(schema, &raw);
    if (!field || field->kind == OXR_BYTES) total->opaque += raw.payload.size;
    if (!field || field->kind != OXR_MESSAGE) continue;
    if (++lengths[field->number % OXR_COUNT(lengths)] > LONGEST_LIST)
      return OXR_FAIL(self->error, OXR_LIMIT, "a list past the limit of %d items at byte %zu",
                      LONGEST_LIST, (size_t)(raw.payload.data - self->start));
    OXR_TRY(survey_message(self, field->schema, raw.payload, depth + 1, total));
  }
  return OXR_OK;
}

static oxr_status survey_input(reader *self) {
  survey total = {0};
  self->survey_at = SIZE_MAX;
  OXR_TRY(survey_message(self, self->schema, (oxr_span){self->start, self->size}, 0, &total));
  if (total.memory / LARGEST_GROWTH <= self->size - total.opaque) return OXR_OK;
  return OXR_FAIL(self->error, OXR_LIMIT,
                  "so many empty parts that reading would pass the limit of %d times their size",
                  LARGEST_GROWTH);
}

/* Allocates a long list at its final size, since doubling it repeatedly would touch three times its
 * memory. */
static oxr_status make_room(oxr_arena *arena, const oxr_field *field, oxr_span rest, void *member) {
  enum { LONG_LIST = 256, MOST_BYTES = UNSURVEYED_MEMORY / 4 };
  oxr_vector list;
  memcpy(&list, member, sizeof list);
  if (list.count != LONG_LIST) return OXR_OK;
  size_t size = oxr_field_item_size(field);
  oxr_raw_field raw;
  for (list.capacity = list.count + 1;
       list.capacity * size < MOST_BYTES && oxr_take_field(&rest, &raw);)
    list.capacity += raw.number == field->number;
  void *items = oxr_allocate(arena, list.capacity, size);
  OXR_NEED(items);
  list.items = memcpy(items, list.items, list.count * size);
  memcpy(member, &list, sizeof list);
  return OXR_OK;
}

static oxr_status read_message(reader *self, const oxr_schema *schema, oxr_span bytes,
                               oxr_message *message, int depth) {
  OXR_TRY(check_depth(self, bytes, depth));
  if (self->arena->total > self->survey_at) OXR_TRY(survey_input(self));
  while (bytes.size) {
    oxr_raw_field raw;
    OXR_TRY(take_field(self, &bytes, &raw));
    const oxr_field *field = find_field(schema, &raw);
    if (!field) {
      OXR_PUSH(self->arena, message->unknown, raw);
      continue;
    }
    void *slot = (char *)message + field->offset;
    if (field->kind == OXR_INT || field->kind == OXR_FLOAT) {
      if (field->number < 32) message->present |= 1U << field->number;
      OXR_TRY(read_numbers(self, field, raw.payload, slot));
      continue;
    }
    if (field->repeated) {
      OXR_TRY(make_room(self->arena, field, bytes, slot));
      OXR_NEED(slot = oxr_append(self->arena, slot, oxr_field_item_size(field)));
    }
    if (field->kind == OXR_BYTES) {
      *(oxr_span *)slot = raw.payload;
    } else if (field->kind == OXR_TEXT) {
      if (field->repeated && memchr(raw.payload.data, 0, raw.payload.size))
        return malformed(self, raw.payload.data, "a name with a NUL character");
      OXR_NEED(*(char **)slot = oxr_copy_text(self->arena, raw.payload.data, raw.payload.size));
    } else {
      if (!field->repeated) {
        void **pointer = slot;
        if (!*pointer) OXR_NEED(*pointer = oxr_allocate(self->arena, 1, field->schema->size));
        slot = *pointer;
      }
      OXR_TRY(read_message(self, field->schema, raw.payload, slot, depth + 1));
    }
  }
  return OXR_OK;
}

oxr_status oxr_message_read(oxr_arena *arena, const oxr_schema *schema, oxr_span bytes,
                            void *message, oxr_error *error) {
  reader self = {arena, bytes.data, error, schema, bytes.size, arena->total + UNSURVEYED_MEMORY};
  return read_message(&self, schema, bytes, message, 0);
}

oxr_status oxr_message_visit(const oxr_schema *schema, const void *message,
                             const oxr_schema *wanted, oxr_status (*visit)(void *, const void *),
                             void *context) {
  if (schema == wanted) return visit(context, message);
  for (const oxr_field *field = schema->fields; field < schema->fields + schema->field_count;
       field++) {
    if (field->kind != OXR_MESSAGE) continue;
    oxr_vector inner = oxr_field_messages(field, message);
    for (size_t i = 0; i < inner.count; i++)
      OXR_TRY(oxr_message_visit(field->schema, (char *)inner.items + i * field->schema->size,
                                wanted, visit, context));
  }
  return OXR_OK;
}
