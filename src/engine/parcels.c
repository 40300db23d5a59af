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

static oxr_status copy_bytes(oxr_span bytes, oxr_storage **copy) {
  OXR_NEED(*copy = oxr_storage_new(bytes.size));
  if (bytes.size) memcpy((*copy)->data, bytes.data, bytes.size);
  return OXR_OK;
}

static oxr_status take_bytes(oxr_pool *pool, const oxr_parcel *parcel, oxr_storage **storage) {
  if (parcel->size <= OXR_SMALL_PARCEL) return copy_bytes(parcel->bytes, storage);
  OXR_TRY(oxr_pool_claim(pool, (uint64_t)parcel->offset, (size_t)parcel->size, storage));
  if (parcel->dtype != OXR_STRING) return OXR_OK;
  /* The worker can still write to the pool, and the lengths of strings are checked only once. */
  oxr_storage *shared = *storage;
  oxr_status status = copy_bytes(oxr_storage_span(shared), storage);
  oxr_storage_release(shared);
  return status;
}

/* Leaves the parcel's items aside. */
static oxr_status unpack_plain(oxr_pool *pool, const oxr_parcel *parcel, oxr_tensor **tensor) {
  oxr_storage *storage;
  oxr_error ignored;
  if (oxr_dtype_of(parcel->dtype)->family == OXR_FAMILY_NONE) return OXR_INVALID;
  OXR_TRY(take_bytes(pool, parcel, &storage));
  oxr_status status =
      oxr_tensor_view((oxr_dtype)parcel->dtype, (oxr_shape){parcel->dims.count, parcel->dims.items},
                      oxr_storage_span(storage), storage, tensor, &ignored);
  oxr_storage_release(storage);
  return status;
}

static oxr_status unpack_sequence(oxr_pool *pool, const oxr_parcel *parcel, oxr_tensor **sequence) {
  const oxr_parcel *items = parcel->items.items;
  if (parcel->size || parcel->dims.count) return OXR_INVALID;
  OXR_NEED(*sequence = oxr_sequence_new(OXR_UNDEFINED, parcel->items.count));
  for (size_t i = 0; i < parcel->items.count; i++) {
    if (items[i].items.count || items[i].dtype != items->dtype) return OXR_INVALID;
    OXR_TRY(unpack_plain(pool, &items[i], &(*sequence)->items[i]));
    (*sequence)->item_dtype = (oxr_dtype)items->dtype;
  }
  return OXR_OK;
}

static bool keys_fit(const oxr_tensor *map) {
  const oxr_tensor *keys = map->keys;
  return (keys->dtype == OXR_INT64 || keys->dtype == OXR_STRING) && keys->rank == 1 &&
         (map->rank == 1 || map->rank == 2) && map->dims[map->rank - 1] == keys->dims[0];
}

oxr_status oxr_unpack(oxr_pool *pool, const oxr_parcel *parcel, oxr_tensor **tensor) {
  *tensor = NULL;
  if (!parcel->dtype) return unpack_sequence(pool, parcel, tensor);
  OXR_TRY(unpack_plain(pool, parcel, tensor));
  if (!parcel->items.count) return OXR_OK;
  OXR_TRY(unpack_plain(pool, parcel->items.items, &(*tensor)->keys));
  return keys_fit(*tensor) ? OXR_OK : OXR_INVALID;
}
