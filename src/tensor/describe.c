#include "tensor/describe.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_STRING_SHOWN = 60 };

oxr_summary oxr_summarize(const oxr_tensor *tensor) {
  oxr_summary summary = {INFINITY, -INFINITY, 0, 0, 0};
  size_t total = oxr_is_real(tensor->dtype) ? tensor->count : 0;
  for (size_t first = 0; first < total; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(total - first, OXR_BLOCK);
    oxr_decode(tensor->dtype, tensor->data, first, count, numbers);
    for (size_t i = 0; i < count; i++) {
      if (!isfinite(numbers[i])) {
        ++*(isnan(numbers[i]) ? &summary.nans : &summary.infinities);
        continue;
      }
      summary.min = OXR_MIN(summary.min, numbers[i]);
      summary.max = OXR_MAX(summary.max, numbers[i]);
      summary.mean += numbers[i];
    }
  }
  size_t finite = total - summary.nans - summary.infinities;
  if (finite)
    summary.mean /= (double)finite;
  else
    summary.min = summary.max = summary.mean = NAN;
  return summary;
}

void oxr_text_shape(oxr_text *text, oxr_shape shape) {
  oxr_text_add(text, "[");
  for (size_t i = 0; i < shape.rank; i++)
    oxr_text_add(text, "%s%" PRId64, i ? "," : "", shape.dims[i]);
  oxr_text_add(text, "]");
}

void oxr_text_type(oxr_text *text, const oxr_tensor *tensor) {
  oxr_text_add(text, "%s", oxr_is_sequence(tensor) ? "sequence" : oxr_dtype_name(tensor->dtype));
  oxr_text_shape(text, oxr_shape_of(tensor));
}

void oxr_text_position(oxr_text *text, const oxr_tensor *tensor, size_t index) {
  int64_t position[OXR_MAX_RANK];
  for (size_t i = tensor->rank; i-- > 0;) {
    size_t extent = (size_t)OXR_MAX(tensor->dims[i], 1);
    position[i] = (int64_t)(index % extent);
    index /= extent;
  }
  oxr_text_shape(text, (oxr_shape){tensor->rank, position});
}

void oxr_text_element(oxr_text *text, const oxr_tensor *tensor, size_t index) {
  double number = oxr_tensor_at(tensor, index);
  if (tensor->dtype == OXR_INT64)
    oxr_text_add(text, "%" PRId64, (int64_t)oxr_load_bits(tensor->data, 64, index));
  else if (tensor->dtype == OXR_UINT64)
    oxr_text_add(text, "%" PRIu64, oxr_load_bits(tensor->data, 64, index));
  else if (tensor->dtype == OXR_BOOL)
    oxr_text_add(text, number != 0 ? "true" : "false");
  else if (isnan(number))
    oxr_text_add(text, "nan");
  else if (oxr_is_float(tensor->dtype) && oxr_dtype_of(tensor->dtype)->bits < 32)
    oxr_text_add(text, "%.5g", number);
  else
    oxr_text_number(text, number, tensor->dtype == OXR_FLOAT32);
}

void oxr_text_values(oxr_text *text, const oxr_tensor *tensor, size_t most) {
  if (tensor->rank) oxr_text_add(text, "[");
  for (size_t i = 0, offset = 0; i < tensor->count && i < most; i++) {
    if (i) oxr_text_add(text, ", ");
    if (oxr_is_sequence(tensor)) {
      oxr_text_tensor(text, tensor->items[i]);
    } else if (tensor->dtype == OXR_STRING) {
      oxr_span string = oxr_tensor_next_string(tensor, &offset);
      oxr_text_json_bytes(text, (const char *)string.data,
                          OXR_MIN(string.size, LONGEST_STRING_SHOWN));
      if (string.size > LONGEST_STRING_SHOWN) oxr_text_add(text, "...");
    } else if (oxr_is_real(tensor->dtype)) {
      oxr_text_element(text, tensor, i);
    } else {
      double parts[2];
      oxr_decode(tensor->dtype == OXR_COMPLEX64 ? OXR_FLOAT32 : OXR_FLOAT64, tensor->data, 2 * i, 2,
                 parts);
      oxr_text_add(text, "%g%+gj", parts[0], parts[1]);
    }
  }
  if (tensor->count > most) oxr_text_add(text, ", ...");
  if (tensor->rank) oxr_text_add(text, "]");
}

void oxr_text_tensor(oxr_text *text, const oxr_tensor *tensor) {
  oxr_text_type(text, tensor);
  if (!tensor->count) return;
  if (tensor->keys) {
    oxr_text_add(text, " by the keys ");
    oxr_text_values(text, tensor->keys, OXR_TINY_TENSOR);
  }
  if (tensor->count <= OXR_TINY_TENSOR || !oxr_is_real(tensor->dtype)) {
    oxr_text_add(text, " = ");
    oxr_text_values(text, tensor, OXR_TINY_TENSOR);
    return;
  }
  oxr_summary summary = oxr_summarize(tensor);
  int digits = oxr_is_float(tensor->dtype) ? 4 : 17;
  if (!isnan(summary.min))
    oxr_text_add(text, " from %.*g to %.*g", digits, summary.min, digits, summary.max);
  if (summary.nans) oxr_text_add(text, ", %zu NaN", summary.nans);
  if (summary.infinities) oxr_text_add(text, ", %zu infinite", summary.infinities);
}
