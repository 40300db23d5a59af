/* Tensors on their way to a worker and back. */
#pragma once

#include "engine/pool.h"
#include "engine/protocol.h"
#include "tensor/tensor.h"

/* `arena` keeps any copy in the pool. Gives OXR_NO_RESOURCES, with no message, if that has no room.
 */
OXR_RESULT oxr_pack(oxr_pool *pool, oxr_arena *arena, const oxr_tensor *tensor, oxr_parcel *parcel);
/* The caller releases `*tensor`, also after a failure. */
OXR_RESULT oxr_unpack(oxr_pool *pool, const oxr_parcel *parcel, oxr_tensor **tensor,
                      oxr_error *error);
