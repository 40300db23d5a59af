#include "locate/sketch.h"

#include "base/map.h"
#include "tensor/difference.h"

#include <math.h>

enum {
  /* Estimates an error to within some 20%, and costs 256 bytes a tensor. */
  SAMPLES = 64,
  HASHED_WHOLE = 1 << 14,
  /* Shapes, masks and positions repeat all over a model, so only longer, varied integer tensors are
   * distinctive. */
  DISTINCTIVE_INTEGERS = 8
};

static bool is_distinctive(const oxr_sketch *sketch) {
  size_t distinct = 0, fractions = 0;
  for (size_t i = 0; i < sketch->sample_count; i++) {
    float sample = sketch->samples[i];
    bool fresh = isfinite(sample) && !oxr_both_masked(sample, sample);
    for (size_t k = 0; fresh && k < i; k++) fresh = sketch->samples[k] != sample;
    distinct += fresh;
    fractions += fresh && sample != floorf(sample);
    if (fractions >= 3 || distinct > DISTINCTIVE_INTEGERS) return true;
  }
  return fractions && distinct == sketch->sample_count;
}

oxr_status oxr_sketch_tensor(oxr_arena *arena, const oxr_tensor *tensor, oxr_sketch *sketch) {
  *sketch = (oxr_sketch){0};
  if (!tensor) return OXR_OK;
  size_t count = tensor->count;
  *sketch = (oxr_sketch){.known = true,
                         .dtype = tensor->dtype,
                         .count = count,
                         .size = oxr_tensor_footprint(tensor),
                         .sample_count = oxr_is_real(tensor->dtype) ? OXR_MIN(count, SAMPLES) : 0};
  sketch->shape =
      (oxr_shape){tensor->rank, (const void *)oxr_copy_text(arena, tensor->dims,
                                                            tensor->rank * sizeof *tensor->dims)};
  OXR_NEED(sketch->shape.dims);
  OXR_NEW(arena, sketch->samples, sketch->sample_count);
  for (size_t i = 0; i < sketch->sample_count; i++) {
    /* Take one sample from each stretch, at an irregular offset so as not to follow a row or a
     * diagonal. */
    size_t start = count * i / sketch->sample_count, end = count * (i + 1) / sketch->sample_count;
    sketch->samples[i] = (float)oxr_tensor_at(tensor, start + oxr_mix(count, i) % (end - start));
  }
  bool whole = tensor->size <= HASHED_WHOLE || !sketch->sample_count;
  sketch->hash = whole ? oxr_hash_bytes(tensor->data, tensor->size)
                       : oxr_hash_bytes(sketch->samples, sketch->sample_count * sizeof(float));
  sketch->distinctive = is_distinctive(sketch);
  oxr_storage_evict(tensor->storage, tensor->data, tensor->size);
  return OXR_OK;
}

double oxr_sketch_distance(const oxr_sketch *reference, const oxr_sketch *candidate,
                           oxr_scale scale, double bound) {
  if (!reference->known || !candidate->known || reference->count != candidate->count)
    return INFINITY;
  if (!oxr_is_real(reference->dtype) || !oxr_is_real(candidate->dtype))
    return reference->dtype == candidate->dtype && reference->hash == candidate->hash ? 0
                                                                                      : INFINITY;
  if (oxr_is_float(reference->dtype) == oxr_is_float(candidate->dtype))
    scale = (oxr_scale){1, 0};
  else if (scale.scale == 0)
    return INFINITY;

  double differences = 0, squares = 0;
  for (size_t i = 0; i < reference->sample_count; i++) {
    double r = reference->samples[i], c = (candidate->samples[i] - scale.zero) * scale.scale;
    if (oxr_both_masked(r, c) || (!isfinite(r) && (r == c || (isnan(r) && isnan(c))))) continue;
    differences += (c - r) * (c - r);
    squares += r * r;
    /* Stop early: most tensors are unrelated, and the first few samples show that. */
    if (i == SAMPLES / 8 && bound < 1 && squares > 0 &&
        differences > squares * OXR_MAX(16 * bound * bound, 1e-4))
      return INFINITY;
  }
  if (differences == 0) return 0;
  double distance = squares > 0 ? sqrt(differences / squares) : 1;
  return distance <= bound ? distance : INFINITY;
}
