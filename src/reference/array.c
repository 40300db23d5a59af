#include "reference/array.h"

#include "base/machine.h"
#include "os/memory.h"

#include <stdalign.h>
#include <stdlib.h>

/* A limit on the other sizes of an empty array, since operators loop over them and multiply them.
 */
static const int64_t LARGEST_EMPTY = INT32_MAX;

#ifdef __SANITIZE_ADDRESS__
/* The sanitizer cannot see a read that strays within a mapped file. */
enum { LARGEST_COPIED = 1 << 16 };
#else
/* Copying a cache line is faster than counting a reference. */
enum { LARGEST_COPIED = 64 };
#endif

bool oxr_fits_memory(int64_t count, int64_t size) {
  int64_t bytes;
  return count >= 0 && !__builtin_mul_overflow(count, size, &bytes) &&
         (double)bytes < OXR_IMPOSSIBLE_BYTES;
}

static int64_t width_of(oxr_dtype held) {
  return held == OXR_STRING      ? (int64_t)sizeof(oxr_span)
         : held == OXR_UNDEFINED ? (int64_t)sizeof(void *)
                                 : (oxr_dtype_of(held)->bits + 7) / 8;
}

bool oxr_array_fits(oxr_dtype held, int64_t rank, const int64_t *dims) {
  int64_t product = 1;
  bool empty = false;
  if (rank > OXR_MAX_RANK) return false;
  OXR_FOR (i, rank) {
    if (dims[i] < 0 || __builtin_mul_overflow(product, OXR_MAX(dims[i], 1), &product)) return false;
    empty |= !dims[i];
  }
  return empty ? product <= LARGEST_EMPTY : oxr_fits_memory(product, width_of(held));
}

static oxr_array *allocate(oxr_dtype dtype, oxr_dtype held, int64_t rank, const int64_t *dims,
                           bool with_data) {
  int64_t count = oxr_span_of(dims, 0, rank), width = width_of(dtype ? held : dtype);
  size_t head = sizeof(oxr_array) + (size_t)rank * sizeof *dims;
  head = (head + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (with_data && !oxr_can_fill((size_t)(count * width))) return NULL;
  oxr_array *array = malloc(head + (with_data ? (size_t)(count * width) : 0));
  if (!array) return NULL;
  /* Faulting in small pages takes longer than most operators do. */
  if (with_data) oxr_os_prefer_huge_pages(array, (size_t)(count * width));
  *array = (oxr_array){1, dtype, held, rank, count, width, {(char *)array + head}};
  OXR_FOR (i, rank) array->dims[i] = dims[i];
  if (with_data && !dtype) memset(array->data, 0, (size_t)(count * width));
  return array;
}

oxr_array *oxr_array_new(oxr_dtype dtype, oxr_dtype held, int64_t rank, const int64_t *dims) {
  return allocate(dtype, held, rank, dims, true);
}

oxr_array *oxr_array_alias(const oxr_array *array, int64_t rank, const int64_t *dims) {
  oxr_array *alias = allocate(array->dtype, array->held, rank, dims, false);
  if (!alias) return NULL;
  alias->data = array->data;
  alias->base = oxr_array_retain(array->base ? array->base : array);
  return alias;
}

const oxr_array *oxr_array_retain(const oxr_array *array) {
  if (array) atomic_fetch_add(&((oxr_array *)array)->references, 1);
  return array;
}

void oxr_array_release(const oxr_array *array) {
  if (!array || atomic_fetch_sub(&((oxr_array *)array)->references, 1) != 1) return;
  OXR_FOR (i, array->dtype ? 0 : array->count) oxr_array_release(array->items[i]);
  oxr_array_release(array->base);
  oxr_tensor_release(array->tensor);
  oxr_tensor_release(array->keys);
  free((void *)array);
}

void oxr_array_drop(void *array) { oxr_array_release(array); }

static oxr_status copy_elements(const oxr_tensor *tensor, oxr_array *array, oxr_error *error) {
  int bits = oxr_dtype_of(tensor->dtype)->bits;
  size_t offset = 0;
  if (bits >= 8 && tensor->size) memcpy(array->data, tensor->data, tensor->size);
  OXR_FOR (i, bits < 8 ? array->count : 0) {
    if (oxr_is_sequence(tensor))
      OXR_TRY(oxr_array_from(tensor->items[i], &array->items[i], error));
    else if (tensor->dtype == OXR_STRING)
      array->strings[i] = oxr_tensor_next_string(tensor, &offset);
    else
      array->bytes[i] = (uint8_t)oxr_load_bits(tensor->data, bits, (size_t)i);
  }
  return OXR_OK;
}

oxr_status oxr_array_from(const oxr_tensor *tensor, const oxr_array **array, oxr_error *error) {
  int64_t rank = (int64_t)tensor->rank;
  *array = NULL;
  if (!oxr_array_fits(OXR_UINT8, rank, tensor->dims))
    return OXR_FAIL(error, OXR_INVALID, "a tensor's shape is impossibly large");
  const oxr_array *lender =
      tensor->storage->release == oxr_array_drop ? tensor->storage->context : NULL;
  if (lender && !tensor->keys && lender->held == tensor->dtype &&
      lender->count == (int64_t)tensor->count) {
    OXR_NEED(*array = oxr_array_alias(lender, rank, tensor->dims));
    return OXR_OK;
  }
  int bits = oxr_dtype_of(tensor->dtype)->bits;
  bool shared =
      tensor->size > LARGEST_COPIED && bits >= 8 && (bits < 64 || (uintptr_t)tensor->data % 8 == 0);
  oxr_array *result = allocate(tensor->dtype, tensor->dtype ? tensor->dtype : tensor->item_dtype,
                               rank, tensor->dims, !shared);
  OXR_NEED(result);
  result->keys = oxr_tensor_retain(tensor->keys);
  if (shared) {
    result->data = tensor->data;
    result->tensor = oxr_tensor_retain(tensor);
  }
  oxr_status status = shared ? OXR_OK : copy_elements(tensor, result, error);
  if (status)
    oxr_array_release(result);
  else
    *array = result;
  return status;
}

static oxr_tensor *sequence_to(const oxr_array *array, bool precise) {
  oxr_tensor *sequence = oxr_sequence_new(array->held, (size_t)array->count);
  OXR_FOR (i, sequence ? array->count : 0) {
    sequence->items[i] = oxr_array_to(array->items[i], precise);
    if (sequence->items[i]) continue;
    oxr_tensor_release(sequence);
    return NULL;
  }
  return sequence;
}

static oxr_tensor *lend(const oxr_array *array) {
  oxr_shape shape = {(size_t)array->rank, array->dims};
  int bits = oxr_dtype_of(array->held)->bits;
  oxr_tensor *tensor = NULL;
  oxr_error unused;
  if (bits >= 8)
    return oxr_tensor_wrap(array->held, shape.rank, shape.dims, array->data,
                           (size_t)(array->count * array->width), oxr_array_drop,
                           (void *)oxr_array_retain(array), &tensor, &unused)
               ? NULL
               : tensor;
  if (array->held == OXR_STRING) return oxr_tensor_of_strings(shape, array->strings);
  tensor = oxr_tensor_new(array->held, shape);
  OXR_FOR (i, tensor ? array->count : 0)
    oxr_store_bits(tensor->data, bits, (size_t)i, array->bytes[i]);
  return tensor;
}

oxr_tensor *oxr_array_to(const oxr_array *array, bool precise) {
  if (!array->dtype) return sequence_to(array, precise);
  oxr_dtype held = precise && oxr_can_stay_precise(array->dtype) ? OXR_FLOAT64 : array->dtype;
  oxr_array *converted = NULL;
  if (held != array->held) {
    converted = oxr_array_new(array->dtype, held, array->rank, array->dims);
    if (!converted) return NULL;
    oxr_transfer(converted, array, 0, array->count);
  }
  oxr_tensor *tensor = lend(converted ? converted : array);
  oxr_array_release(converted);
  if (tensor) tensor->keys = oxr_tensor_retain(array->keys);
  return tensor;
}
