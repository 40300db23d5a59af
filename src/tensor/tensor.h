/* The inside of a tensor, and ways to make one from another. */
#pragma once

#include "base/storage.h"
#include "base/text.h"
#include "tensor/dtype.h"

/* NumPy's limit; no model comes near it. */
enum { OXR_MAX_RANK = 64 };

/* How many elements a loop converts at a time, on the stack. */
enum { OXR_BLOCK = 1024 };

struct oxr_tensor {
  atomic_size_t references;
  oxr_dtype dtype; /* OXR_UNDEFINED for a sequence, whose shape is [count] */
  oxr_dtype item_dtype;
  size_t rank, count, size;
  uint8_t *data; /* written only by the tensor's maker */
  oxr_storage *storage;
  oxr_tensor **items;
  oxr_tensor *keys; /* of a map, see maps.h; otherwise NULL */
  int64_t dims[];
};

typedef struct oxr_shape {
  size_t rank;
  const int64_t *dims;
} oxr_shape;

static inline oxr_shape oxr_shape_of(const oxr_tensor *tensor) {
  return (oxr_shape){tensor->rank, tensor->dims};
}
static inline bool oxr_is_sequence(const oxr_tensor *tensor) {
  return tensor->dtype == OXR_UNDEFINED;
}
bool oxr_same_shape(oxr_shape a, oxr_shape b);

/* Counts a shape's elements. Returns false for a negative dimension, too high a rank, or more
 * elements than memory could hold. */
bool oxr_shape_count(oxr_shape shape, size_t *count);
static inline size_t oxr_packed_size(oxr_dtype dtype, size_t count) {
  return (count * (size_t)oxr_dtype_of(dtype)->bits + 7) / 8;
}

/* Checks that `bytes` are exactly such a tensor, and takes a reference to `storage`. */
OXR_RESULT oxr_tensor_view(oxr_dtype dtype, oxr_shape shape, oxr_span bytes, oxr_storage *storage,
                           oxr_tensor **tensor, oxr_error *error);

/* These return NULL when out of memory, and accept no NULL. */

/* Makes a tensor of zeros, or of empty strings. */
oxr_tensor *oxr_tensor_new(oxr_dtype dtype, oxr_shape shape);
/* The same with the shape of `model`, and with its keys if it is a map. */
oxr_tensor *oxr_tensor_like(const oxr_tensor *model, oxr_dtype dtype);
oxr_tensor *oxr_tensor_of_strings(oxr_shape shape, const oxr_span *strings);
/* Makes a sequence whose items are NULL, for the caller to fill with references. */
oxr_tensor *oxr_sequence_new(oxr_dtype item_dtype, size_t count);
/* Makes a view of the same data, under a shape with as many elements. */
oxr_tensor *oxr_tensor_reshape(const oxr_tensor *tensor, oxr_shape shape);
/* Copies the tensor if its data lies in a mapped file, which could change; otherwise returns the
 * tensor itself. */
oxr_tensor *oxr_tensor_detach(const oxr_tensor *tensor);
/* Converts between real types. A finite value near the source's own limit, which is how masks are
 * written, becomes the target's limit rather than an infinity. */
oxr_tensor *oxr_tensor_convert(const oxr_tensor *tensor, oxr_dtype dtype);
/* Returns the slice at `index` of `axis`, without that axis. Not for strings or packed types. */
oxr_tensor *oxr_tensor_slice(const oxr_tensor *tensor, size_t axis, size_t index);

/* Hands the caller's reference to `arena`. NULL gives OXR_NO_MEMORY. */
OXR_RESULT oxr_tensor_keep(oxr_arena *arena, oxr_tensor *tensor);

/* Returns an element of a real tensor. */
double oxr_tensor_at(const oxr_tensor *tensor, size_t index);
/* Returns the string at byte `*offset`, and advances the offset to the next. */
oxr_span oxr_tensor_next_string(const oxr_tensor *tensor, size_t *offset);
/* Returns the tensor's size in bytes, including a sequence's items. */
size_t oxr_tensor_footprint(const oxr_tensor *tensor);
bool oxr_tensor_identical(const oxr_tensor *a, const oxr_tensor *b);
