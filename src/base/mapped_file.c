/* Storage over a file: mapping it, and noticing that it has changed since. */
#include "os/mapped_file.h"
#include "base/machine.h"
#include "base/storage.h"
#include "base/text.h"

#include <stdlib.h>

/* A pipe has to be held in memory, and no single protobuf message is larger than this. */
static const size_t LARGEST_STREAM = (size_t)1 << 31;

static oxr_status cannot(const char *verb, oxr_os_error cause, oxr_error *error) {
  if (cause == OXR_OS_HEAP_IS_FULL) return OXR_NO_MEMORY;
  if (cause != ENOMEM)
    return OXR_FAIL(error, oxr_os_is_shortage(cause) ? OXR_NO_RESOURCES : OXR_IO, "cannot %s: %s",
                    verb, strerror(cause));
  oxr_limit limit = oxr_memory_limit();
  return OXR_FAIL(error, OXR_NO_RESOURCES,
                  "out of memory to %s it, under the limit of %s that %s sets", verb,
                  oxr_spell_size(limit.bytes).text, limit.source);
}

static oxr_status read_stream(oxr_os_handle file, oxr_storage **storage, oxr_error *error) {
  uint8_t *data = NULL;
  size_t size = 0, capacity = 0;
  for (size_t got = 1; got; size += got) {
    if (size == capacity) {
      capacity = capacity ? capacity * 2 : 1 << 16;
      uint8_t *grown = capacity <= LARGEST_STREAM ? realloc(data, capacity) : NULL;
      if (!grown) {
        free(data);
        return OXR_FAIL(error, OXR_LIMIT, "too large to read from a pipe; save it to a file");
      }
      data = grown;
    }
    oxr_os_error failure = oxr_os_read(file, data + size, capacity - size, &got);
    if (failure) {
      free(data);
      return OXR_FAIL(error, OXR_IO, "cannot read: %s", strerror(failure));
    }
  }
  OXR_NEED(*storage = oxr_storage_wrap(data, size, free, data));
  return OXR_OK;
}

static oxr_status map_open_file(oxr_os_handle file, const char *path, oxr_storage **storage,
                                oxr_error *error) {
  oxr_os_file_info info;
  oxr_os_error failure = oxr_os_handle_info(file, &info);
  if (failure) return cannot("read", failure, error);
  if (info.kind == OXR_OS_FOLDER) return OXR_FAIL(error, OXR_IO, "is a folder; name a file in it");
  if (info.kind == OXR_OS_PIPE) return read_stream(file, storage, error);
  if (info.kind != OXR_OS_PLAIN_FILE) return OXR_FAIL(error, OXR_IO, "is a device; name a file");
  if (!info.size) {
    OXR_NEED(*storage = oxr_storage_new(0));
    return OXR_OK;
  }
  oxr_os_mapped_file *mapped;
  failure = oxr_os_map_file(file, path, &mapped);
  if (failure) return cannot("map", failure, error);
  OXR_NEED(*storage = oxr_storage_wrap(mapped->data, mapped->size, oxr_os_unmap_file, mapped));
  (*storage)->path = mapped->path;
  return OXR_OK;
}

oxr_status oxr_storage_map(const char *path, oxr_storage **storage, oxr_error *error) {
  *storage = NULL;
  oxr_os_handle file;
  oxr_os_error failure = oxr_os_open_to_read(path, &file);
  if (failure == ENOENT) return OXR_FAIL(error, OXR_IO, "no such file; check the path");
  if (failure) return cannot("open", failure, error);
  oxr_status status = map_open_file(file, path, storage, error);
  oxr_os_close(file);
  return status;
}

oxr_status oxr_storage_map_in(oxr_arena *arena, const char *path, oxr_storage **storage,
                              oxr_error *error) {
  OXR_TRY(oxr_storage_map(path, storage, error));
  return oxr_defer(arena, oxr_storage_release, *storage);
}

bool oxr_storage_is_mapped(const oxr_storage *storage) {
  return storage && storage->release == oxr_os_unmap_file;
}

bool oxr_storage_on_disk(const oxr_storage *storage) {
  return oxr_storage_is_mapped(storage) && oxr_os_is_at_its_path(storage->context);
}

oxr_status oxr_storage_verify(const oxr_storage *storage, oxr_error *error) {
  if (!oxr_storage_is_mapped(storage) || !oxr_os_has_changed(storage->context)) return OXR_OK;
  return OXR_FAIL(error, OXR_CHANGED, "the file has changed since it was loaded; load it again");
}

void oxr_storage_evict(const oxr_storage *storage, const void *data, size_t size) {
  if (oxr_storage_is_mapped(storage))
    oxr_os_evict(storage->context, (size_t)((const uint8_t *)data - storage->data), size);
}
