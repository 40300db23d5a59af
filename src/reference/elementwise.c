#include "reference/elementwise.h"

/* Small enough that both operands and the result stay in the first cache. */
enum { BLOCK = 512 };
/* The cost of an element, between that of an addition and an error function. */
enum { NANOSECONDS_EACH = 3 };

typedef struct work {
  const oxr_mapping *mapping;
  oxr_view views[2];
  bool stretched[2];
  int64_t operand_count;
  oxr_array *result;
} work;

/* Reads a range of an operand as wide numbers. They are copied to `buffer` unless they can be read
 * in place. */
static const void *fetch(const work *self, int64_t operand, int64_t first, int64_t count,
                         void *buffer) {
  const oxr_array *array = self->views[operand].array;
  int64_t gathered[BLOCK];
  oxr_array piece;
  bool whole = self->mapping->integer, wide = array->held == (whole ? OXR_INT64 : OXR_FLOAT64);
  if (self->stretched[operand]) {
    oxr_view_read(&self->views[operand], first, count, wide ? buffer : gathered);
    if (wide) return buffer;
    piece = (oxr_array){.dtype = array->dtype, .held = array->held, .width = array->width};
    piece.data = gathered;
    array = &piece;
    first = 0;
  } else if (wide) {
    return array->bytes + first * array->width;
  }
  if (whole)
    oxr_load_integers(array, first, count, buffer);
  else
    oxr_load_reals(array, first, count, buffer);
  return buffer;
}

static void map_range(void *context, int64_t first, int64_t last) {
  const work *self = context;
  const oxr_mapping *mapping = self->mapping;
  union {
    double reals[BLOCK];
    int64_t integers[BLOCK];
  } buffers[3];
  const void *operands[2] = {0};
  for (; first < last; first += BLOCK) {
    int64_t count = OXR_MIN(last - first, BLOCK);
    OXR_FOR (i, self->operand_count)
      if (!operands[i] || self->views[i].array->count > 1)
        operands[i] = fetch(self, i, first, count, &buffers[i]);
    const void *left = operands[0], *right = operands[self->operand_count > 1];
    if (mapping->integer) {
      const int64_t *x = left, *y = right;
      OXR_FOR (i, count)
        buffers[2].integers[i] = mapping->integer(x[i], y[i], self->views[0].array->dtype);
      oxr_store_integers(self->result, first, count, buffers[2].integers);
    } else {
      mapping->real(count, buffers[2].reals, left, right, mapping->parameters);
      oxr_store_reals(self->result, first, count, buffers[2].reals);
    }
  }
}

oxr_array *oxr_mapped(oxr_call *call, oxr_mapping mapping, const oxr_array *left,
                      const oxr_array *right) {
  const oxr_array *operands[] = {left, right};
  work self; /* large, so only what is used is set */
  oxr_dims dims;
  dims.rank = 0;
  self.mapping = &mapping;
  self.operand_count = right ? 2 : 1;
  OXR_FOR (i, self.operand_count) {
    oxr_require_numbers(call, operands[i]);
    oxr_broadcast_with(call, &dims, operands[i]->rank, operands[i]->dims);
    if (oxr_is_float(operands[i]->held)) mapping.integer = NULL;
  }
  OXR_REQUIRE(call, mapping.integer || mapping.real, "it got %s where integers are needed",
              oxr_spelled(call, oxr_is_float(left->held) || !right ? left : right));
  oxr_dtype dtype = mapping.dtype ? mapping.dtype : left->dtype;
  self.result = oxr_blank_array(
      call, dtype, mapping.is_final ? oxr_final(call, dtype) : oxr_wide(dtype), dims.rank, dims.at);
  OXR_FOR (i, self.operand_count) {
    self.views[i].array = operands[i];
    self.stretched[i] = operands[i]->count != self.result->count;
    if (self.stretched[i])
      oxr_view_stretched(call, &self.views[i], operands[i], dims.rank, dims.at);
  }
  oxr_share(call, self.result->count, NANOSECONDS_EACH, map_range, &self);
  return self.result;
}
