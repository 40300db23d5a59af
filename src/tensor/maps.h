/* Maps. A map is the vector of its values, with `keys` set. A sequence of maps with equal keys,
 * which is the only kind that an operator makes, is a matrix with a row for each. The keys are
 * sorted and distinct, so whatever measures or compares tensors works on maps as well. */
#pragma once

#include "tensor/tensor.h"

/* No file format holds maps, so the keys of NAME are stored as a tensor with this after NAME. */
#define OXR_KEYS_SUFFIX ".keys"

static inline bool oxr_is_map(const oxr_tensor *tensor) { return tensor->keys; }

/* Returns maps as two plain tensors, which `arena` owns: `values` is [rows, keys] for a sequence of
 * maps and [keys] for one map, in the order of the sorted `keys` (int64 or string). Any other
 * tensor is returned as it is, with NULL for `keys`. */
OXR_RESULT oxr_split_maps(oxr_arena *arena, const oxr_tensor *maps, const oxr_tensor **values,
                          const oxr_tensor **keys);

/* Compares two strings by bytes, as memcmp does. */
int oxr_order_of_strings(oxr_span left, oxr_span right);

/* Lists the elements of a string tensor. They point into it. */
OXR_RESULT oxr_list_strings(oxr_arena *arena, const oxr_tensor *tensor, oxr_span **strings);
