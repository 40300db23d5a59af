#include "data/fit.h"

#include "tensor/describe.h"
#include "tensor/rows.h"

/* A fixed first axis that is longer than this is no batch. */
enum { LARGEST_BATCH = 256 };

static bool fits(const oxr_declared_shape *declared, oxr_shape shape, size_t first_axis) {
  bool same = declared->dims.count == shape.rank;
  for (size_t i = first_axis; same && i < shape.rank; i++)
    same = !oxr_dim_is_fixed(&declared->dims.items[i]) ||
           declared->dims.items[i].size == shape.dims[i];
  return same;
}

bool oxr_fits_shape(const oxr_type *declared, const oxr_tensor *tensor) {
  const oxr_tensor_type *type = oxr_declared_tensor(declared);
  return !type || !type->shape || fits(type->shape, oxr_shape_of(tensor), 0);
}

/* Integers are converted through doubles, which are exact below this. */
static bool is_exact_as_double(const oxr_summary *summary) {
  return !(summary->max >= 0x1p53) && !(summary->min <= -0x1p53);
}

oxr_status oxr_fit_type(oxr_arena *arena, oxr_dtype dtype, const oxr_tensor **tensor) {
  const oxr_tensor *given = *tensor;
  if (given->dtype == dtype || !oxr_is_real(dtype) || !oxr_is_real(given->dtype)) return OXR_OK;
  oxr_tensor *converted = oxr_tensor_convert(given, dtype);
  OXR_TRY(oxr_tensor_keep(arena, converted));
  const oxr_summary range = oxr_summarize(given);
  bool rounds = oxr_is_float(given->dtype) && oxr_is_float(dtype) &&
                oxr_dtype_of(dtype)->bits >= 16 && !(range.max > oxr_largest(dtype)) &&
                !(range.min < oxr_lowest(dtype));
  if (rounds || (is_exact_as_double(&range) && oxr_max_diff(given, converted).absolute == 0))
    *tensor = converted;
  return OXR_OK;
}

/* Writes the shape with axes of size 1 added or dropped, `in_front` of them at the front and the
 * rest at the back. Returns false if an axis to drop has another size. */
static bool pad_shape(oxr_shape from, size_t rank, size_t in_front, int64_t *dims) {
  if (rank >= from.rank) {
    for (size_t i = 0; i < rank; i++)
      dims[i] = i >= in_front && i - in_front < from.rank ? from.dims[i - in_front] : 1;
    return true;
  }
  for (size_t i = 0; i < from.rank; i++) {
    if (i >= in_front && i - in_front < rank)
      dims[i - in_front] = from.dims[i];
    else if (from.dims[i] != 1)
      return false;
  }
  return true;
}

static oxr_status repeat_row(oxr_arena *arena, size_t count, const oxr_tensor **tensor) {
  const oxr_tensor *rows[LARGEST_BATCH];
  for (size_t i = 0; i < count; i++) rows[i] = *tensor;
  oxr_tensor *stack = oxr_stack_rows(rows, count);
  OXR_TRY(oxr_tensor_keep(arena, stack));
  *tensor = stack;
  return OXR_OK;
}

oxr_status oxr_fit_shape(oxr_arena *arena, const oxr_type *declared, const oxr_tensor **tensor) {
  if (oxr_fits_shape(declared, *tensor) || oxr_is_sequence(*tensor)) return OXR_OK;
  const oxr_declared_shape *wanted = oxr_declared_tensor(declared)->shape;
  const oxr_shape given = oxr_shape_of(*tensor);
  int64_t dims[OXR_MAX_RANK] = {0};
  const oxr_shape shape = {wanted->dims.count, dims};
  size_t change = OXR_MAX(shape.rank, given.rank) - OXR_MIN(shape.rank, given.rank);
  /* Of the missing axes, only a batch is guessed, unless there is just one value. */
  if (shape.rank > OXR_MAX_RANK || (shape.rank > given.rank + 1 && (*tensor)->count != 1))
    return OXR_OK;
  for (size_t repeats = 0; repeats < 2; repeats++) {
    for (size_t in_front = change + 1; in_front-- > 0;) {
      if (!pad_shape(given, shape.rank, in_front, dims) || !fits(wanted, shape, repeats)) continue;
      int64_t batch = repeats ? wanted->dims.items[0].size : 1;
      if (repeats && (shape.rank < 2 || dims[0] != 1 || batch < 2 || batch > LARGEST_BATCH))
        continue;
      oxr_tensor *reshaped = oxr_tensor_reshape(*tensor, shape);
      OXR_TRY(oxr_tensor_keep(arena, reshaped));
      *tensor = reshaped;
      return repeats ? repeat_row(arena, (size_t)batch, tensor) : OXR_OK;
    }
  }
  return OXR_OK;
}
