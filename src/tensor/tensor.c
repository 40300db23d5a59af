#include "tensor/tensor.h"

#include "base/parallel.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Keeps a count of bits within size_t for the widest type. */
static const size_t MOST_ELEMENTS = SIZE_MAX >> 8;

bool oxr_same_shape(oxr_shape a, oxr_shape b) {
  return a.rank == b.rank && (!a.rank || memcmp(a.dims, b.dims, a.rank * sizeof *a.dims) == 0);
}

bool oxr_shape_count(oxr_shape shape, size_t *count) {
  size_t product = 1;
  bool empty = false, huge = false;
  *count = 0;
  if (shape.rank > OXR_MAX_RANK) return false;
  for (size_t i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < 0) return false;
    empty |= shape.dims[i] == 0;
    huge |= __builtin_mul_overflow(product, (size_t)OXR_MAX(shape.dims[i], 1), &product);
  }
  if (huge || product > MOST_ELEMENTS) return false;
  *count = empty ? 0 : product;
  return true;
}

/* Makes a tensor, and takes ownership of the reference to `storage`. */
static oxr_tensor *assemble(oxr_dtype dtype, oxr_shape shape, oxr_span bytes,
                            oxr_storage *storage) {
  size_t count;
  oxr_tensor *tensor = storage && oxr_shape_count(shape, &count)
                           ? malloc(sizeof *tensor + shape.rank * sizeof *shape.dims)
                           : NULL;
  if (!tensor) {
    oxr_storage_release(storage);
    return NULL;
  }
  *tensor = (oxr_tensor){.references = 1,
                         .dtype = dtype,
                         .rank = shape.rank,
                         .count = count,
                         .size = bytes.size,
                         .data = (uint8_t *)bytes.data,
                         .storage = storage};
  for (size_t i = 0; i < shape.rank; i++) tensor->dims[i] = shape.dims[i];
  return tensor;
}

static oxr_tensor *zeroed(oxr_dtype dtype, oxr_shape shape, size_t size) {
  oxr_storage *storage = oxr_storage_new(size);
  return storage ? assemble(dtype, shape, oxr_storage_span(storage), storage) : NULL;
}

static bool holds_strings(oxr_span bytes, size_t count) {
  for (uint32_t length; count; count--) {
    if (bytes.size < sizeof length) return false;
    memcpy(&length, bytes.data, sizeof length);
    if (length > bytes.size - sizeof length) return false;
    bytes.data += sizeof length + length;
    bytes.size -= sizeof length + length;
  }
  return bytes.size == 0;
}

oxr_status oxr_tensor_view(oxr_dtype dtype, oxr_shape shape, oxr_span bytes, oxr_storage *storage,
                           oxr_tensor **tensor, oxr_error *error) {
  size_t count;
  *tensor = NULL;
  if (oxr_dtype_of(dtype)->family == OXR_FAMILY_NONE)
    return OXR_FAIL(error, OXR_INVALID, "element type %d is unknown", (int)dtype);
  if (!oxr_shape_count(shape, &count))
    return OXR_FAIL(error, OXR_INVALID, "its shape is negative or impossibly large");
  if (dtype == OXR_STRING) {
    if (!holds_strings(bytes, count))
      return OXR_FAIL(error, OXR_INVALID, "its data is not the %zu strings of its shape", count);
  } else if (bytes.size != oxr_packed_size(dtype, count)) {
    return OXR_FAIL(error, OXR_INVALID, "it has %zu bytes where its type and shape need %zu",
                    bytes.size, oxr_packed_size(dtype, count));
  }
  OXR_NEED(*tensor = assemble(dtype, shape, bytes, oxr_storage_retain(storage)));
  return OXR_OK;
}

oxr_status oxr_tensor_wrap(oxr_dtype dtype, size_t rank, const int64_t *dims, const void *data,
                           size_t size, void (*release)(void *), void *context, oxr_tensor **tensor,
                           oxr_error *error) {
  *tensor = NULL;
  oxr_storage *storage = oxr_storage_wrap(data, size, release, context);
  oxr_status status = storage ? oxr_tensor_view(dtype, (oxr_shape){rank, dims},
                                                (oxr_span){data, size}, storage, tensor, error)
                              : OXR_NO_MEMORY;
  oxr_storage_release(storage);
  return oxr_finish(oxr_blame(status, error, "tensor"), error);
}

oxr_tensor *oxr_tensor_new(oxr_dtype dtype, oxr_shape shape) {
  size_t count;
  if (!oxr_shape_count(shape, &count)) return NULL;
  return zeroed(dtype, shape,
                dtype == OXR_STRING ? count * sizeof(uint32_t) : oxr_packed_size(dtype, count));
}

oxr_tensor *oxr_tensor_like(const oxr_tensor *model, oxr_dtype dtype) {
  oxr_tensor *tensor = oxr_tensor_new(dtype, oxr_shape_of(model));
  if (tensor) tensor->keys = oxr_tensor_retain(model->keys);
  return tensor;
}

oxr_tensor *oxr_tensor_of_strings(oxr_shape shape, const oxr_span *strings) {
  size_t count, size = 0;
  if (!oxr_shape_count(shape, &count)) return NULL;
  for (size_t i = 0; i < count; i++) {
    if (strings[i].size > UINT32_MAX) return NULL;
    size += sizeof(uint32_t) + strings[i].size;
  }
  oxr_tensor *tensor = zeroed(OXR_STRING, shape, size);
  for (size_t i = 0, at = 0; tensor && i < count; i++) {
    uint32_t length = (uint32_t)strings[i].size;
    memcpy(tensor->data + at, &length, sizeof length);
    if (length) memcpy(tensor->data + at + sizeof length, strings[i].data, length);
    at += sizeof length + length;
  }
  return tensor;
}

oxr_tensor *oxr_sequence_new(oxr_dtype item_dtype, size_t count) {
  int64_t length = (int64_t)count;
  oxr_tensor *sequence = zeroed(OXR_UNDEFINED, (oxr_shape){1, &length}, count * sizeof(void *));
  if (!sequence) return NULL;
  sequence->items = (oxr_tensor **)sequence->data;
  sequence->item_dtype = item_dtype;
  sequence->size = 0;
  return sequence;
}

oxr_tensor *oxr_tensor_detach(const oxr_tensor *tensor) {
  if (!oxr_is_sequence(tensor)) {
    if (!oxr_storage_is_mapped(tensor->storage)) return oxr_tensor_retain(tensor);
    oxr_tensor *copy = zeroed(tensor->dtype, oxr_shape_of(tensor), tensor->size);
    if (copy && tensor->size) memcpy(copy->data, tensor->data, tensor->size);
    if (copy) copy->keys = oxr_tensor_retain(tensor->keys);
    return copy;
  }
  oxr_tensor *sequence = oxr_sequence_new(tensor->item_dtype, tensor->count);
  for (size_t i = 0; sequence && i < tensor->count; i++) {
    if ((sequence->items[i] = oxr_tensor_detach(tensor->items[i]))) continue;
    oxr_tensor_release(sequence);
    return NULL;
  }
  return sequence;
}

oxr_status oxr_tensor_sequence(const oxr_tensor *const *items, size_t count, oxr_tensor **sequence,
                               oxr_error *error) {
  *sequence = NULL;
  for (size_t i = 0; i < count; i++)
    if (oxr_is_sequence(items[i]) || items[i]->dtype != items[0]->dtype)
      return OXR_FAIL(error, OXR_INVALID, "the items of a sequence must be tensors of one type");
  /* An empty one gets its type from the input that it is given to. */
  *sequence = oxr_sequence_new(count ? items[0]->dtype : OXR_FLOAT32, count);
  for (size_t i = 0; *sequence && i < count; i++)
    (*sequence)->items[i] = oxr_tensor_retain(items[i]);
  return oxr_finish(*sequence ? OXR_OK : OXR_NO_MEMORY, error);
}

oxr_tensor *oxr_tensor_reshape(const oxr_tensor *tensor, oxr_shape shape) {
  if (oxr_same_shape(oxr_shape_of(tensor), shape)) return oxr_tensor_retain(tensor);
  return assemble(tensor->dtype, shape, (oxr_span){tensor->data, tensor->size},
                  oxr_storage_retain(tensor->storage));
}

oxr_tensor *oxr_tensor_convert(const oxr_tensor *tensor, oxr_dtype dtype) {
  if (tensor->dtype == dtype) return oxr_tensor_retain(tensor);
  oxr_tensor *result = oxr_tensor_like(tensor, dtype);
  /* No activation is this large; masks are -1e9, or the lowest float. */
  const double mask = 9e8, limit = oxr_largest(dtype);
  for (size_t first = 0; result && first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(tensor->count - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++)
      if (fabs(numbers[i]) > OXR_MAX(mask, limit) && isfinite(numbers[i]))
        numbers[i] = copysign(limit, numbers[i]);
    oxr_encode(dtype, result->data, first, count, numbers);
  }
  return result;
}

oxr_tensor *oxr_tensor_slice(const oxr_tensor *tensor, size_t axis, size_t index) {
  int64_t dims[OXR_MAX_RANK];
  size_t outer = 1, run = oxr_packed_size(tensor->dtype, 1), rank = 0;
  for (size_t i = 0; i < tensor->rank; i++) {
    if (i == axis) continue;
    dims[rank++] = tensor->dims[i];
    *(i < axis ? &outer : &run) *= (size_t)tensor->dims[i];
  }
  oxr_tensor *slice = oxr_tensor_new(tensor->dtype, (oxr_shape){rank, dims});
  for (size_t i = 0; slice && run && i < outer; i++)
    memcpy(slice->data + i * run, tensor->data + (i * (size_t)tensor->dims[axis] + index) * run,
           run);
  return slice;
}

oxr_tensor *oxr_tensor_retain(const oxr_tensor *tensor) {
  oxr_tensor *shared = (oxr_tensor *)tensor;
  if (shared) atomic_fetch_add(&shared->references, 1);
  return shared;
}

void oxr_tensor_release(oxr_tensor *tensor) {
  if (!tensor || atomic_fetch_sub(&tensor->references, 1) != 1) return;
  for (size_t i = 0; tensor->items && i < tensor->count; i++) oxr_tensor_release(tensor->items[i]);
  oxr_tensor_release(tensor->keys);
  oxr_storage_release(tensor->storage);
  free(tensor);
}

static void release_deferred(void *tensor) { oxr_tensor_release(tensor); }

oxr_status oxr_tensor_keep(oxr_arena *arena, oxr_tensor *tensor) {
  return tensor ? oxr_defer(arena, release_deferred, tensor) : OXR_NO_MEMORY;
}

oxr_dtype oxr_tensor_dtype(const oxr_tensor *tensor) { return tensor->dtype; }
size_t oxr_tensor_rank(const oxr_tensor *tensor) { return tensor->rank; }
const int64_t *oxr_tensor_dims(const oxr_tensor *tensor) { return tensor->dims; }

const void *oxr_tensor_data(const oxr_tensor *tensor, size_t *size) {
  *size = tensor->size;
  return tensor->data;
}

const oxr_tensor *oxr_tensor_item(const oxr_tensor *sequence, size_t index) {
  return sequence->items && index < sequence->count ? sequence->items[index] : NULL;
}

double oxr_tensor_at(const oxr_tensor *tensor, size_t index) {
  double number;
  oxr_decode(tensor->dtype, tensor->data, index, 1, &number);
  return number;
}

oxr_span oxr_tensor_next_string(const oxr_tensor *tensor, size_t *offset) {
  uint32_t length;
  memcpy(&length, tensor->data + *offset, sizeof length);
  *offset += sizeof length + length;
  return (oxr_span){tensor->data + *offset - length, length};
}

size_t oxr_tensor_footprint(const oxr_tensor *tensor) {
  size_t size = tensor->size;
  for (size_t i = 0; tensor->items && i < tensor->count; i++)
    size += oxr_tensor_footprint(tensor->items[i]);
  return size;
}

/* Weights come from a mapped file, whose pages several threads fetch faster than one. */
enum { COMPARED_PIECE = 2 << 20 };

typedef struct byte_comparison {
  const oxr_tensor *a, *b;
  atomic_bool differs;
} byte_comparison;

static void compare_piece(void *context, size_t piece) {
  byte_comparison *self = context;
  size_t at = piece * COMPARED_PIECE, size = OXR_MIN(self->a->size - at, COMPARED_PIECE);
  if (!self->differs && memcmp(self->a->data + at, self->b->data + at, size) != 0)
    self->differs = true;
}

bool oxr_tensor_identical(const oxr_tensor *a, const oxr_tensor *b) {
  if (a->dtype != b->dtype || a->size != b->size ||
      !oxr_same_shape(oxr_shape_of(a), oxr_shape_of(b)))
    return false;
  if (a->keys != b->keys && !(a->keys && b->keys && oxr_tensor_identical(a->keys, b->keys)))
    return false;
  for (size_t i = 0; a->items && i < a->count; i++)
    if (!oxr_tensor_identical(a->items[i], b->items[i])) return false;
  if (!a->size || a->data == b->data) return true;
  if (a->size <= COMPARED_PIECE) return memcmp(a->data, b->data, a->size) == 0;
  byte_comparison both = {a, b};
  oxr_parallel((a->size - 1) / COMPARED_PIECE + 1, compare_piece, &both);
  return !both.differs;
}
