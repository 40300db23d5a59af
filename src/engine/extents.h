/* The free ranges of a region of memory. */
#pragma once

#include "base/error.h"

/* Every offset and size is a multiple of this, the alignment that ONNX Runtime's kernels expect. */
enum { OXR_EXTENT_UNIT = 64 };

typedef struct oxr_extent {
  uint64_t offset, size;
} oxr_extent;

/* The free ranges, by rising offset. The owner frees `items`. */
typedef struct oxr_extents {
  oxr_extent *items;
  size_t count, capacity;
} oxr_extents;

static inline uint64_t oxr_extent_size(uint64_t bytes) {
  return (bytes + OXR_EXTENT_UNIT - 1) / OXR_EXTENT_UNIT * OXR_EXTENT_UNIT;
}

/* Takes the lowest range that fits, which keeps the pages in use few. */
bool oxr_extents_take(oxr_extents *extents, uint64_t size, uint64_t *offset);
/* Whether all of the range is free. */
bool oxr_extents_hold(const oxr_extents *extents, oxr_extent range);
/* Takes this exact range. Returns false unless all of it was free, or if memory runs out. */
bool oxr_extents_claim(oxr_extents *extents, oxr_extent range);
/* Frees a range. If memory runs out, the range stays taken. */
void oxr_extents_give(oxr_extents *extents, oxr_extent range);
