/* Seeded mutations. Random bytes rarely get past a protobuf's lengths, so one kind keeps them. */
#include "fuzz.h"

#include "base/map.h"
#include "format/protobuf.h"

#include <string.h>

enum { LONGEST_VARINT = 10, DEEPEST = 24, LONGEST_NAME = 64 };

static const int64_t EDGES[] = {0,     1,         2,         3,         4,         7,        8,
                                16,    64,        65,        255,       -1,        -2,       -3,
                                65536, INT32_MAX, INT32_MIN, 1LL << 32, INT64_MAX, INT64_MIN};

uint64_t fuzz_random(uint64_t *state) { return oxr_mix(0x9E3779B97F4A7C15U, ++*state); }

static size_t below(uint64_t *state, size_t limit) {
  return limit ? (size_t)(fuzz_random(state) % limit) : 0;
}

size_t fuzz_mutate_bytes(uint8_t *data, size_t size, size_t room, uint64_t *state) {
  size_t at = below(state, size), kind = below(state, 6), width = (size_t)1 << below(state, 4);
  if (!size || kind == 0) {
    if (size + width > room) return size;
    memmove(data + at + width, data + at, size - at);
    memset(data + at, "\0\0\x01\xff"[below(state, 4)], width);
    return size + width;
  }
  if (kind == 1) return at;
  at -= at % width;
  if (kind == 2)
    data[at] ^= (uint8_t)(1U << below(state, 8));
  else if (kind == 3)
    data[at] = (uint8_t)fuzz_random(state);
  else
    memcpy(data + at, &EDGES[below(state, OXR_COUNT(EDGES))], OXR_MIN(width, size - at));
  return size;
}

typedef struct choice {
  oxr_raw_field field;
  const uint8_t *start, *end;
} choice;

/* False unless `bytes` are a message with a field. */
static bool choose_field(oxr_span bytes, uint64_t *state, choice *chosen) {
  size_t count = 0;
  while (bytes.size) {
    choice next = {.start = bytes.data};
    if (!oxr_take_field(&bytes, &next.field)) return false;
    next.end = bytes.data;
    /* Most of a model is in its few long fields. */
    size_t weight = next.field.payload.size > LONGEST_NAME ? 8 : 1;
    if (below(state, count += weight) < weight) *chosen = next;
  }
  return count;
}

/* A short field from anywhere in the file, which is how a node comes to read another name. */
static oxr_span choose_name(oxr_span whole, uint64_t *state) {
  choice chosen = {0};
  for (int depth = 0; depth < DEEPEST && choose_field(whole, state, &chosen); depth++) {
    if (chosen.field.wire != OXR_WIRE_BYTES) break;
    whole = chosen.field.payload;
  }
  return (oxr_span){whole.data, OXR_MIN(whole.size, LONGEST_NAME)};
}

typedef struct mutator {
  oxr_span whole;
  uint64_t *state;
  uint8_t *next, *end; /* of the result; `next` is NULL once it has not fitted */
} mutator;

static void put(mutator *self, const void *data, size_t size) {
  if (self->next && size > (size_t)(self->end - self->next)) self->next = NULL;
  if (self->next && size) self->next = (uint8_t *)memmove(self->next, data, size) + size;
}

static void put_varint(mutator *self, uint64_t value) {
  for (; value > 127; value >>= 7) put(self, &(uint8_t){(uint8_t)(value | 128)}, 1);
  put(self, &(uint8_t){(uint8_t)value}, 1);
}

static bool put_mutated(mutator *self, oxr_span message, int depth);

static void put_payload(mutator *self, oxr_span payload, int depth) {
  uint8_t *length = self->next;
  put(self, (uint8_t[LONGEST_VARINT]){0}, LONGEST_VARINT);
  uint8_t *start = self->next;
  if (depth < DEEPEST && below(self->state, 16) && put_mutated(self, payload, depth + 1)) {
  } else if (payload.size <= LONGEST_NAME && below(self->state, 2)) {
    oxr_span name = choose_name(self->whole, self->state);
    put(self, name.data, name.size);
  } else {
    put(self, payload.data, payload.size);
    if (self->next)
      self->next =
          start + fuzz_mutate_bytes(start, payload.size, (size_t)(self->end - start), self->state);
  }
  if (!self->next) return;
  size_t size = (size_t)(self->next - start);
  self->next = length;
  put_varint(self, size);
  put(self, start, size);
}

static bool put_mutated(mutator *self, oxr_span message, int depth) {
  choice chosen = {.start = message.data, .end = message.data};
  if (!choose_field(message, self->state, &chosen)) return false;
  put(self, message.data, (size_t)(chosen.start - message.data));
  const oxr_raw_field *field = &chosen.field;
  size_t kind = below(self->state, 16);
  if (kind == 1) {
    put(self, chosen.start, (size_t)(chosen.end - chosen.start));
    chosen.end = chosen.start;
  } else if (kind) {
    put_varint(self, (uint64_t)field->number << 3 | field->wire);
    uint64_t number = below(self->state, 2) ? (uint64_t)EDGES[below(self->state, OXR_COUNT(EDGES))]
                                            : below(self->state, 32);
    if (field->wire == OXR_WIRE_BYTES)
      put_payload(self, field->payload, depth);
    else if (field->wire == OXR_WIRE_VARINT)
      put_varint(self, number);
    else
      put(self, &(uint64_t){kind % 2 ? number : fuzz_random(self->state)}, field->payload.size);
  }
  put(self, chosen.end, (size_t)(message.data + message.size - chosen.end));
  return true;
}

size_t fuzz_mutate_message(uint8_t *data, size_t size, size_t room, uint64_t *state) {
  static uint8_t result[1 << 20];
  mutator self = {{data, size}, state, result, result + OXR_MIN(room, sizeof result)};
  if (!put_mutated(&self, self.whole, 0) || !self.next)
    return fuzz_mutate_bytes(data, size, room, state);
  memcpy(data, result, (size_t)(self.next - result));
  return (size_t)(self.next - result);
}
