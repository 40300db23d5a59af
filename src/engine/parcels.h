/* Packs tensors for sending to a worker, and unpacks its results. */
#pragma once

#include "engine/pool.h"
#include "engine/protocol.h"
#include "tensor/tensor.h"

/* Packs a tensor. `arena` owns any copy that is made in the pool. Gives OXR_NO_RESOURCES, with no
 * message, if the pool is full. */
OXR_RESULT oxr_pack(oxr_pool *pool, oxr_arena *arena, const oxr_tensor *tensor, oxr_parcel *parcel);
/* Unpacks a tensor, or gives OXR_INVALID, with no message, for a parcel that is none. The caller
 * releases `*tensor`, also after a failure. */
OXR_RESULT oxr_unpack(oxr_pool *pool, const oxr_parcel *parcel, oxr_tensor **tensor);
