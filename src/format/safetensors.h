/* The safetensors format: the size of a JSON header, the header, then the data. */
#pragma once

#include "base/output.h"
#include "tensor/tensor_set.h"

bool oxr_is_safetensors(oxr_span bytes);
OXR_RESULT oxr_safetensors_read(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                                oxr_error *error);
OXR_RESULT oxr_safetensors_write(oxr_arena *arena, const oxr_tensor_set *set, oxr_output *output,
                                 oxr_error *error);
