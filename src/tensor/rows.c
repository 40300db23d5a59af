#include "tensor/rows.h"

static bool fills_bytes(oxr_dtype dtype, size_t count) {
  return dtype == OXR_STRING || count * (size_t)oxr_dtype_of(dtype)->bits % 8 == 0;
}

size_t oxr_count_rows(const oxr_tensor *tensor) {
  size_t rows = tensor->rank ? (size_t)tensor->dims[0] : 0;
  return rows && fills_bytes(tensor->dtype, tensor->count / rows) ? rows : 0;
}

static oxr_tensor *view(const oxr_tensor *like, oxr_shape shape, oxr_span bytes,
                        oxr_storage *storage) {
  oxr_tensor *result;
  oxr_error unused;
  return oxr_tensor_view(like->dtype, shape, bytes, storage, &result, &unused) ? NULL : result;
}

oxr_tensor *oxr_next_row(const oxr_tensor *tensor, size_t *offset) {
  if (oxr_is_sequence(tensor)) return oxr_tensor_retain(tensor->items[(*offset)++]);
  int64_t dims[OXR_MAX_RANK];
  size_t start = *offset, count = tensor->count / (size_t)tensor->dims[0];
  memcpy(dims, tensor->dims, tensor->rank * sizeof *dims);
  dims[0] = 1;
  if (tensor->dtype != OXR_STRING) *offset += oxr_packed_size(tensor->dtype, count);
  for (size_t i = 0; tensor->dtype == OXR_STRING && i < count; i++)
    oxr_tensor_next_string(tensor, offset);
  return view(tensor, (oxr_shape){tensor->rank, dims},
              (oxr_span){tensor->data + start, *offset - start}, tensor->storage);
}

static oxr_tensor *sequence_of(const oxr_tensor *const *rows, size_t count) {
  oxr_tensor *sequence = oxr_sequence_new(rows[0]->dtype, count);
  for (size_t i = 0; sequence && i < count; i++) sequence->items[i] = oxr_tensor_retain(rows[i]);
  return sequence;
}

oxr_tensor *oxr_stack_rows(const oxr_tensor *const *rows, size_t count) {
  const oxr_tensor *first = rows[0];
  bool alike = !oxr_is_sequence(first) && first->rank < OXR_MAX_RANK &&
               fills_bytes(first->dtype, first->count);
  size_t size = 0, added = !first->rank || first->dims[0] != 1;
  for (size_t i = 0; i < count; i++) {
    alike &= rows[i]->dtype == first->dtype &&
             oxr_same_shape(oxr_shape_of(rows[i]), oxr_shape_of(first));
    size += rows[i]->size;
  }
  if (!alike) return sequence_of(rows, count);
  int64_t dims[OXR_MAX_RANK];
  memcpy(dims + added, first->dims, first->rank * sizeof *dims);
  dims[0] = (int64_t)count;
  oxr_storage *storage = oxr_storage_new(size);
  if (!storage) return NULL;
  for (size_t i = 0, at = 0; i < count; at += rows[i++]->size)
    if (rows[i]->size) memcpy(storage->data + at, rows[i]->data, rows[i]->size);
  oxr_tensor *stack =
      view(first, (oxr_shape){first->rank + added, dims}, oxr_storage_span(storage), storage);
  oxr_storage_release(storage);
  if (stack && stack->rank == 2) stack->keys = oxr_tensor_retain(first->keys);
  return stack;
}
