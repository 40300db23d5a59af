#include "engine/extents.h"

#include <stdlib.h>
#include <string.h>

/* Returns the first extent that starts after `offset`. */
static size_t position_after(const oxr_extents *extents, uint64_t offset) {
  size_t low = 0, high = extents->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (extents->items[middle].offset <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static bool insert(oxr_extents *extents, size_t at, oxr_extent range) {
  if (extents->count == extents->capacity) {
    size_t capacity = extents->capacity * 2 + 16;
    oxr_extent *items = realloc(extents->items, capacity * sizeof *items);
    if (!items) return false;
    extents->items = items;
    extents->capacity = capacity;
  }
  memmove(extents->items + at + 1, extents->items + at, (extents->count++ - at) * sizeof range);
  extents->items[at] = range;
  return true;
}

static void erase(oxr_extents *extents, size_t at) {
  memmove(extents->items + at, extents->items + at + 1,
          (--extents->count - at) * sizeof *extents->items);
}

bool oxr_extents_take(oxr_extents *extents, uint64_t size, uint64_t *offset) {
  for (size_t i = 0; i < extents->count; i++) {
    if (extents->items[i].size < size) continue;
    *offset = extents->items[i].offset;
    return oxr_extents_claim(extents, (oxr_extent){*offset, size});
  }
  return false;
}

bool oxr_extents_hold(const oxr_extents *extents, oxr_extent range) {
  size_t after = position_after(extents, range.offset);
  if (!after) return false;
  oxr_extent around = extents->items[after - 1];
  uint64_t before = range.offset - around.offset;
  return before <= around.size && range.size <= around.size - before;
}

bool oxr_extents_claim(oxr_extents *extents, oxr_extent range) {
  if (!oxr_extents_hold(extents, range)) return false;
  size_t after = position_after(extents, range.offset);
  oxr_extent around = extents->items[after - 1];
  uint64_t before = range.offset - around.offset;
  oxr_extent rest = {range.offset + range.size, around.size - before - range.size};
  if (before && rest.size && !insert(extents, after, rest)) return false;
  if (before)
    extents->items[after - 1].size = before;
  else if (rest.size)
    extents->items[after - 1] = rest;
  else
    erase(extents, after - 1);
  return true;
}

void oxr_extents_give(oxr_extents *extents, oxr_extent range) {
  size_t at = position_after(extents, range.offset);
  if (!range.size || !insert(extents, at, range)) return;
  oxr_extent *items = extents->items;
  if (at + 1 < extents->count && range.offset + range.size == items[at + 1].offset) {
    items[at].size += items[at + 1].size;
    erase(extents, at + 1);
  }
  if (at && items[at - 1].offset + items[at - 1].size == range.offset) {
    items[at - 1].size += items[at].size;
    erase(extents, at);
  }
}
