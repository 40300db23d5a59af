/* Brings a user's tensor to the type and the shape that an input declares. */
#pragma once

#include "model/model.h"

/* Whether a tensor has the rank and the fixed sizes of a declared type, which may be NULL. */
bool oxr_fits_shape(const oxr_type *declared, const oxr_tensor *tensor);

/* Converts `*tensor` to another float type, or to any type that holds its values. Otherwise it
 * stays as it is. */
OXR_RESULT oxr_fit_type(oxr_arena *arena, oxr_dtype dtype, const oxr_tensor **tensor);

/* Adds or drops axes of size 1, and repeats a row to fill a fixed batch, if it then fits. */
OXR_RESULT oxr_fit_shape(oxr_arena *arena, const oxr_type *declared, const oxr_tensor **tensor);
