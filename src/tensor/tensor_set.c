#include "tensor/tensor_set.h"

#include <stdlib.h>

oxr_status oxr_tensor_set_new(oxr_tensor_set **set, oxr_error *error) {
  *set = calloc(1, sizeof **set);
  return oxr_finish(*set ? OXR_OK : OXR_NO_MEMORY, error);
}

static void empty(void *set) { oxr_arena_free(&((oxr_tensor_set *)set)->arena); }

oxr_status oxr_tensor_set_in(oxr_arena *arena, oxr_tensor_set **set) {
  OXR_NEW(arena, *set, 1);
  return oxr_defer(arena, empty, *set);
}

static oxr_status add(oxr_tensor_set *set, const char *name, const oxr_tensor *tensor) {
  oxr_named_tensor entry = {.name = oxr_copy_text(&set->arena, name, strlen(name)),
                            .tensor = tensor};
  OXR_NEED(entry.name);
  OXR_TRY(oxr_tensor_keep(&set->arena, oxr_tensor_retain(tensor)));
  OXR_PUSH(&set->arena, set->entries, entry);
  return oxr_map_put(&set->arena, &set->positions, entry.name, (int)set->entries.count - 1);
}

oxr_status oxr_tensor_set_add(oxr_tensor_set *set, const char *name, const oxr_tensor *tensor,
                              oxr_error *error) {
  if (*name && oxr_map_get(&set->positions, name) >= 0)
    return OXR_FAIL(error, OXR_INVALID, "'%s' is given twice; give each tensor once", name);
  return oxr_finish(add(set, name, tensor), error);
}

oxr_status oxr_tensor_set_add_result(oxr_tensor_set *set, const char *name,
                                     const oxr_tensor *tensor, oxr_error *error) {
  oxr_tensor *own = oxr_tensor_detach(tensor);
  OXR_NEED(own);
  oxr_status status = oxr_tensor_set_add(set, name, own, error);
  oxr_tensor_release(own);
  return status;
}

oxr_status oxr_tensor_set_merge(oxr_tensor_set *set, const oxr_tensor_set *other,
                                oxr_error *error) {
  const char *file = other->last_file ? oxr_format(&set->arena, "%s", other->last_file) : NULL;
  if (other->last_file && !(set->last_file = file)) return oxr_finish(OXR_NO_MEMORY, error);
  OXR_EACH (entry, other->entries) {
    OXR_TRY(oxr_tensor_set_add(set, entry->name, entry->tensor, error));
    if (entry->file && !oxr_equal(entry->file, file) &&
        !(set->last_file = file = oxr_format(&set->arena, "%s", entry->file)))
      return oxr_finish(OXR_NO_MEMORY, error);
    if (entry->file) set->entries.items[set->entries.count - 1].file = file;
  }
  set->is_prepared |= other->is_prepared;
  return oxr_finish(oxr_add_sources(&set->arena, &set->files, &other->files), error);
}

oxr_status oxr_verify_tensors(const oxr_tensor_set *set, oxr_error *error) {
  const oxr_storage *verified = NULL;
  OXR_EACH (entry, set->entries) {
    if (entry->tensor->storage == verified) continue;
    verified = entry->tensor->storage;
    if (oxr_storage_verify(verified, error))
      return oxr_blame(OXR_CHANGED, error, verified->path ? verified->path : entry->name);
  }
  return OXR_OK;
}

size_t oxr_tensor_set_count(const oxr_tensor_set *set) { return set->entries.count; }

const char *oxr_tensor_set_name(const oxr_tensor_set *set, size_t index) {
  return index < set->entries.count ? set->entries.items[index].name : NULL;
}

const oxr_tensor *oxr_tensor_set_tensor(const oxr_tensor_set *set, size_t index) {
  return index < set->entries.count ? set->entries.items[index].tensor : NULL;
}

void oxr_tensor_set_free(oxr_tensor_set *set) {
  if (set) empty(set);
  free(set);
}
