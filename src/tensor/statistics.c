#include "base/machine.h"
#include "base/parallel.h"
#include "os/thread.h"
#include "tensor/quantiles.h"

#include <math.h>

enum {
  /* Below this, a table of 65,536 counts costs more than the elements do. */
  WORTH_A_TABLE = 2048,
  /* A larger tensor is shared between the cores; smaller ones get a core each. */
  WORTH_SHARING = 1 << 25,
  /* Each part has some megabytes of tables. */
  MOST_PARTS = 8,
  COMPARED_PIECE = 1 << 24
};

static oxr_status measure(const oxr_tensor *tensor, size_t cores, oxr_statistics *result) {
  *result = (oxr_statistics){0};
  /* A part's counts have 32 bits. */
  oxr_quantiles quantiles = {tensor, OXR_MAX(cores, (tensor->count >> 31) + 1), result};
  int bits = oxr_dtype_of(tensor->dtype)->bits;
  oxr_arena arena = {0};
  oxr_status status = OXR_OK;
  if (bits)
    status = (bits <= 16 && tensor->count > WORTH_A_TABLE ? oxr_narrow_quantiles
                                                          : oxr_wide_quantiles)(&arena, &quantiles);
  oxr_arena_free(&arena);
  oxr_storage_evict(tensor->storage, tensor->data, tensor->size);

  for (size_t i = 0; !result->finite && i < OXR_RANKS; i++) quantiles.ranked[i] = NAN;
  result->mean = result->finite ? quantiles.moments.mean : NAN;
  result->std = sqrt(quantiles.moments.squares / quantiles.moments.count);
  result->min = quantiles.ranked[0];
  result->max = quantiles.ranked[OXR_RANKS - 1];
  for (size_t i = 0; i < OXR_DECILES; i++) {
    double low = quantiles.ranked[1 + 2 * i], high = quantiles.ranked[2 + 2 * i];
    double share = (double)(quantiles.ranks[OXR_RANKS - 1] * (i + 1) % 10) / 10;
    result->deciles[i] = low == high ? low : low * (1 - share) + high * share;
  }
  return status;
}

typedef struct batch {
  oxr_tensor_reader read;
  void *context;
  oxr_statistics *results;
  oxr_tensor **large; /* left for all the cores together */
  oxr_os_mutex lock;
  size_t first_failure;
  oxr_status status;
  oxr_error *error;
} batch;

static void measure_alone(void *context, size_t position) {
  batch *self = context;
  oxr_tensor *tensor;
  oxr_error error = {""};
  oxr_status status = self->read(self->context, position, &tensor, &error);
  if (!status && tensor->size >= WORTH_SHARING && tensor->storage->path) {
    self->large[position] = tensor;
  } else if (!status) {
    status = measure(tensor, 1, &self->results[position]);
    oxr_tensor_release(tensor);
  }
  if (!status) return;
  oxr_os_lock(&self->lock);
  if (position < self->first_failure) {
    self->first_failure = position;
    self->status = status;
    *self->error = error;
  }
  oxr_os_unlock(&self->lock);
}

oxr_status oxr_measure_tensors(size_t count, oxr_tensor_reader read, void *context,
                               oxr_statistics *results, oxr_error *error) {
  oxr_arena arena = {0};
  batch self = {read, context, results, .first_failure = SIZE_MAX, .error = error};
  OXR_NEW(&arena, self.large, count);
  oxr_parallel(count, measure_alone, &self);
  for (size_t i = 0; i < count; i++) {
    if (self.large[i] && !self.status)
      self.status = measure(self.large[i], OXR_MIN(oxr_cores(), MOST_PARTS), &results[i]);
    oxr_tensor_release(self.large[i]);
  }
  oxr_arena_free(&arena);
  return self.status;
}

bool oxr_same_weights(const oxr_tensor *a, const oxr_tensor *b) {
  bool same = a->dtype == b->dtype && a->size == b->size &&
              oxr_same_shape(oxr_shape_of(a), oxr_shape_of(b));
  for (size_t at = 0; same && a->data != b->data && at < a->size; at += COMPARED_PIECE) {
    size_t size = OXR_MIN(a->size - at, COMPARED_PIECE);
    same = memcmp(a->data + at, b->data + at, size) == 0;
    oxr_storage_evict(a->storage, a->data + at, size);
    oxr_storage_evict(b->storage, b->data + at, size);
  }
  return same;
}
