/* NumPy's .npy format, and .npz, a zip of such files. */
#pragma once

#include "base/output.h"
#include "tensor/tensor_set.h"

/* Reads an .npy file from `bytes`, which lie in `storage`. The tensor is a view unless it is
 * big-endian, in Fortran order or text. */
OXR_RESULT oxr_npy_read(oxr_arena *arena, oxr_storage *storage, oxr_span bytes,
                        const oxr_tensor **tensor, oxr_error *error);

/* Encodes a tensor as the header and data of an .npy file. Types that NumPy lacks are widened to
 * float32 or int8. */
OXR_RESULT oxr_npy_encode(oxr_arena *arena, const oxr_tensor *tensor, oxr_span *header,
                          oxr_span *data);

OXR_RESULT oxr_npz_read(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                        oxr_error *error);
OXR_RESULT oxr_npz_write(oxr_arena *arena, const oxr_tensor_set *set, oxr_output *output,
                         oxr_error *error);
