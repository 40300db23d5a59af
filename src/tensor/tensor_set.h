/* The inside of a set of named tensors. */
#pragma once

#include "base/map.h"
#include "base/sources.h"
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
  oxr_sources sources;   /* of a job's results: the files that the job read */
  bool is_prepared;      /* onnxray decoded or made some of them, so they may not suit the model */
  oxr_sources files;     /* all that were read into it */
};

/* Makes an empty set that is freed with `arena`. */
OXR_RESULT oxr_tensor_set_in(oxr_arena *arena, oxr_tensor_set **set);
/* Adds a result that outlives its job, and so must not lie in the job's files. */
OXR_RESULT oxr_tensor_set_add_result(oxr_tensor_set *set, const char *name,
                                     const oxr_tensor *tensor, oxr_error *error);
/* Fails with OXR_CHANGED if a file that holds one of the tensors has been written to. */
OXR_RESULT oxr_verify_tensors(const oxr_tensor_set *set, oxr_error *error);
