#include "base/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe has to be held in memory, and no single protobuf message is larger than this. */
static const size_t LARGEST_STREAM = (size_t)1 << 31;

oxr_storage *oxr_storage_wrap(const void *data, size_t size, void (*release)(void *),
                              void *context) {
  oxr_storage *storage = malloc(sizeof *storage);
  if (!storage) {
    if (release) release(context);
    return NULL;
  }
  *storage = (oxr_storage){.references = 1,
                           .data = (uint8_t *)data,
                           .size = size,
                           .release = release,
                           .context = context};
  return storage;
}

oxr_storage *oxr_storage_new(size_t size) {
  void *data = calloc(OXR_MAX(size, 1), 1);
  return data ? oxr_storage_wrap(data, size, free, data) : NULL;
}

static void unmap(void *context) {
  oxr_storage *storage = context;
  munmap(storage->data, storage->size);
  free(storage->path);
}

static oxr_status read_stream(int file, oxr_storage **storage, oxr_error *error) {
  uint8_t *data = NULL;
  size_t size = 0, capacity = 0;
  for (ssize_t got = 1; got;) {
    if (size == capacity) {
      capacity = capacity ? capacity * 2 : 1 << 16;
      uint8_t *grown = capacity <= LARGEST_STREAM ? realloc(data, capacity) : NULL;
      if (!grown) {
        free(data);
        return OXR_FAIL(error, OXR_LIMIT, "too large to read from a pipe; save it to a file");
      }
      data = grown;
    }
    got = read(file, data + size, capacity - size);
    if (got < 0 && errno != EINTR) {
      oxr_error_set(error, "cannot read: %s", strerror(errno));
      free(data);
      return OXR_IO;
    }
    size += (size_t)OXR_MAX(got, 0);
  }
  OXR_NEED(*storage = oxr_storage_wrap(data, size, free, data));
  return OXR_OK;
}

static oxr_status map_open_file(int file, const char *path, oxr_storage **storage,
                                oxr_error *error) {
  struct stat facts;
  if (fstat(file, &facts)) return OXR_FAIL(error, OXR_IO, "cannot read: %s", strerror(errno));
  if (S_ISDIR(facts.st_mode)) return OXR_FAIL(error, OXR_IO, "is a folder; name a file in it");
  if (S_ISFIFO(facts.st_mode)) return read_stream(file, storage, error);
  if (!S_ISREG(facts.st_mode)) return OXR_FAIL(error, OXR_IO, "is a device; name a file");
  size_t size = (size_t)facts.st_size;
  if (!size) {
    OXR_NEED(*storage = oxr_storage_new(0));
    return OXR_OK;
  }
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return OXR_FAIL(error, OXR_IO, "cannot map: %s", strerror(errno));
  oxr_storage *mapped = oxr_storage_wrap(data, size, NULL, NULL);
  if (!mapped) {
    munmap(data, size);
    return OXR_NO_MEMORY;
  }
  mapped->release = unmap;
  mapped->context = mapped;
  mapped->path = realpath(path, NULL);
  mapped->device = facts.st_dev;
  mapped->inode = facts.st_ino;
  *storage = mapped;
  return OXR_OK;
}

oxr_status oxr_storage_map(const char *path, oxr_storage **storage, oxr_error *error) {
  *storage = NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0 && errno == ENOENT) return OXR_FAIL(error, OXR_IO, "no such file; check the path");
  if (file < 0) return OXR_FAIL(error, OXR_IO, "cannot open: %s", strerror(errno));
  oxr_status status = map_open_file(file, path, storage, error);
  close(file);
  return status;
}

oxr_status oxr_storage_map_in(oxr_arena *arena, const char *path, oxr_storage **storage,
                              oxr_error *error) {
  OXR_TRY(oxr_storage_map(path, storage, error));
  return oxr_defer(arena, oxr_storage_release, *storage);
}

oxr_storage *oxr_storage_retain(oxr_storage *storage) {
  if (storage) atomic_fetch_add(&storage->references, 1);
  return storage;
}

void oxr_storage_release(void *storage) {
  oxr_storage *self = storage;
  if (!self || atomic_fetch_sub(&self->references, 1) != 1) return;
  if (self->release) self->release(self->context);
  free(self);
}

bool oxr_storage_on_disk(const oxr_storage *storage) {
  struct stat facts;
  return storage && storage->path && stat(storage->path, &facts) == 0 &&
         facts.st_dev == storage->device && facts.st_ino == storage->inode;
}

void oxr_storage_evict(const oxr_storage *storage, const void *data, size_t size) {
  if (!storage || !storage->path) return;
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  size_t lead = (size_t)((const uint8_t *)data - storage->data) % page;
  if (size >= 16 * page) madvise((uint8_t *)data - lead, size + lead, MADV_DONTNEED);
}
