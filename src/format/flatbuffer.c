#include "format/flatbuffer.h"

#include <string.h>

enum { OFFSET_SIZE = 4 };

static uint64_t load(oxr_span bytes, uint64_t at, size_t size) {
  uint64_t number = 0;
  if (at <= bytes.size && size <= bytes.size - at) memcpy(&number, bytes.data + at, size);
  return number;
}

static oxr_flat_item follow(oxr_span bytes, size_t at) {
  uint64_t offset = load(bytes, at, OFFSET_SIZE);
  return (oxr_flat_item){bytes,
                         offset && at + offset + OFFSET_SIZE <= bytes.size ? at + offset : 0};
}

oxr_flat_item oxr_flat_root(oxr_span bytes) { return follow(bytes, 0); }

/* A table starts with the distance back to its list of field positions. */
static size_t position_of(oxr_flat_item table, size_t field) {
  uint64_t list = table.at - (uint64_t)(int64_t)(int32_t)load(table.bytes, table.at, OFFSET_SIZE);
  size_t slot = 2 * (2 + field);
  uint64_t offset =
      table.at && slot < load(table.bytes, list, 2) ? load(table.bytes, list + slot, 2) : 0;
  return offset ? table.at + offset : 0;
}

oxr_flat_item oxr_flat_field(oxr_flat_item table, size_t field) {
  size_t at = position_of(table, field);
  return at ? follow(table.bytes, at) : (oxr_flat_item){table.bytes};
}

uint64_t oxr_flat_number(oxr_flat_item table, size_t field, size_t size) {
  size_t at = position_of(table, field);
  return at ? load(table.bytes, at, size) : 0;
}

static size_t length_of(oxr_flat_item item, size_t element_size) {
  uint64_t length = item.at ? load(item.bytes, item.at, OFFSET_SIZE) : 0;
  return length && length <= (item.bytes.size - item.at - OFFSET_SIZE) / element_size ? length : 0;
}

size_t oxr_flat_count(oxr_flat_item vector) { return length_of(vector, OFFSET_SIZE); }

oxr_flat_item oxr_flat_element(oxr_flat_item vector, size_t index) {
  return follow(vector.bytes, vector.at + OFFSET_SIZE * (1 + index));
}

oxr_span oxr_flat_string(oxr_flat_item string) {
  size_t length = length_of(string, 1);
  return (oxr_span){string.bytes.data + (length ? string.at + OFFSET_SIZE : 0), length};
}
