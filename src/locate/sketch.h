/* A few samples of a tensor: enough to recognize it in the other model after it has been freed. */
#pragma once

#include "tensor/tensor.h"
#include "tolerance/quantizers.h"

typedef struct oxr_sketch {
  bool known;       /* the tensor could be computed */
  bool distinctive; /* an unrelated tensor would not match it by chance */
  oxr_dtype dtype;
  oxr_shape shape;
  size_t count, size;
  uint64_t hash; /* of all the bytes of a small tensor, of the samples of a large one */
  size_t sample_count;
  float *samples; /* tensors of one size are sampled at the same places */
} oxr_sketch;

/* Samples a tensor. For NULL, the sketch is marked as not known. */
OXR_RESULT oxr_sketch_tensor(oxr_arena *arena, const oxr_tensor *tensor, oxr_sketch *sketch);

/* Estimates the relative error of `candidate`, whose shape may differ. Returns infinity if the two
 * cannot be the same tensor, or as soon as the error is certain to exceed `bound`. */
double oxr_sketch_distance(const oxr_sketch *reference, const oxr_sketch *candidate,
                           oxr_scale scale, double bound);
