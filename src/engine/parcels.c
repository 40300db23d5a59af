#include "engine/parcels.h"

/* A mapped weight smaller than this is copied: that is cheaper than mapping it again. */
enum { WORTH_MAPPING = 1 << 18 };

oxr_status oxr_pack(oxr_pool *pool, oxr_arena *arena, const oxr_tensor *tensor,
                    oxr_parcel *parcel) {
  parcel->dtype = tensor->dtype;
  parcel->size = (int64_t)tensor->size;
  parcel->dims = (oxr_integers){(int64_t *)tensor->dims, tensor->rank, 0};
  const uint8_t *data = tensor->data;
  if (tensor->keys) {
    OXR_NEW(arena, parcel->items.items, parcel->items.count = 1);
    OXR_TRY(oxr_pack(pool, arena, tensor->keys, parcel->items.items));
  }
  if (oxr_is_sequence(tensor)) {
    OXR_NEW(arena, parcel->items.items, parcel->items.count = tensor->count);
    for (size_t i = 0; i < tensor->count; i++)
      OXR_TRY(oxr_pack(pool, arena, tensor->items[i], &parcel->items.items[i]));
  } else if (tensor->size <= OXR_SMALL_PARCEL) {
    parcel->bytes = (oxr_span){data, tensor->size};
  } else if (tensor->size >= WORTH_MAPPING && oxr_storage_on_disk(tensor->storage)) {
    parcel->file = tensor->storage->path;
    parcel->offset = data - tensor->storage->data;
  } else {
    if (!oxr_pool_holds(pool, data)) {
      oxr_storage *copy = oxr_pool_allocate(pool, tensor->size);
      if (!copy) return OXR_NO_RESOURCES;
      OXR_TRY(oxr_defer(arena, oxr_storage_release, copy));
      data = memcpy(copy->data, data, tensor->size);
    }
    parcel->offset = data - pool->mapping->data;
  }
  return OXR_OK;
}

oxr_status oxr_unpack(oxr_pool *pool, const oxr_parcel *parcel, oxr_tensor **tensor,
                      oxr_error *error) {
  if (!parcel->dtype) {
    OXR_NEED(*tensor = oxr_sequence_new(
                 parcel->items.count ? (oxr_dtype)parcel->items.items[0].dtype : OXR_UNDEFINED,
                 parcel->items.count));
    for (size_t i = 0; i < parcel->items.count; i++)
      OXR_TRY(oxr_unpack(pool, &parcel->items.items[i], &(*tensor)->items[i], error));
    return OXR_OK;
  }
  bool small = parcel->size <= OXR_SMALL_PARCEL;
  oxr_storage *storage = small
                             ? oxr_storage_new(parcel->bytes.size)
                             : oxr_pool_claim(pool, (uint64_t)parcel->offset, (size_t)parcel->size);
  OXR_NEED(storage);
  if (parcel->bytes.size && small) memcpy(storage->data, parcel->bytes.data, parcel->bytes.size);
  oxr_status status =
      oxr_tensor_view((oxr_dtype)parcel->dtype, (oxr_shape){parcel->dims.count, parcel->dims.items},
                      oxr_storage_span(storage), storage, tensor, error);
  oxr_storage_release(storage);
  OXR_TRY(oxr_blame(status, error, "a result of the runtime"));
  return parcel->items.count ? oxr_unpack(pool, parcel->items.items, &(*tensor)->keys, error)
                             : OXR_OK;
}
