/* The inside of a set of named tensors. */
#pragma once

#include "base/map.h"
#include "tensor/tensor.h"

typedef struct oxr_named_tensor {
  const char *name;
  const oxr_tensor *tensor;
  const char *file; /* where it was read, for messages; may be NULL */
} oxr_named_tensor;

/* Ready for use when zeroed; freeing its arena empties it. */
struct oxr_tensor_set {
  oxr_arena arena;
  OXR_VECTOR(oxr_named_tensor) entries;
  oxr_map positions;
  const char *last_file; /* that was read into it, or NULL */
};

/* An empty set that is freed with `arena`. */
OXR_RESULT oxr_tensor_set_in(oxr_arena *arena, oxr_tensor_set **set);
