/* Storage over a file: mapping it, and noticing that it has changed since. */
#include "base/bus_errors.h"
#include "base/machine.h"
#include "base/storage.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A pipe has to be held in memory, and no single protobuf message is larger than this. */
static const size_t LARGEST_STREAM = (size_t)1 << 31;

/* An open descriptor follows a file that is renamed. A model may have thousands of files, so with
 * this many descriptors in use, further files are watched by their paths. */
enum { MOST_DESCRIPTORS = 128 };

typedef struct mapping {
  void *data;
  char *path;
  int file;          /* or -1 */
  struct stat facts; /* when it was mapped */
  oxr_guarded_range *guard;
} mapping;

static void unmap(void *context) {
  mapping *self = context;
  oxr_end_guard(self->guard);
  if (self->data) munmap(self->data, (size_t)self->facts.st_size);
  if (self->file >= 0) close(self->file);
  free(self->path);
  free(self);
}

static oxr_status cannot(const char *verb, int cause, oxr_error *error) {
  if (cause != ENOMEM)
    return OXR_FAIL(error, oxr_is_shortage(cause) ? OXR_NO_RESOURCES : OXR_IO, "cannot %s: %s",
                    verb, strerror(cause));
  oxr_limit limit = oxr_memory_limit();
  return OXR_FAIL(error, OXR_NO_RESOURCES,
                  "out of memory to %s it, under the limit of %s that %s sets", verb,
                  oxr_spell_size(limit.bytes).text, limit.source);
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

static bool same_time(struct timespec a, struct timespec b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Files are stamped by a clock that ticks every few milliseconds. A second write within the tick of
 * the first would leave no trace, so a file that is that fresh is read after the next tick. */
static void await_next_tick(struct timespec stamp) {
  struct timespec now;
  while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && same_time(now, stamp))
    nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL);
}

static oxr_status map_plain_file(int file, const char *path, mapping *self, oxr_error *error) {
  size_t size = (size_t)self->facts.st_size;
  await_next_tick(self->facts.st_ctim);
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return cannot("map", errno, error);
  self->data = data;
  OXR_NEED(self->guard = oxr_guard_range(data, size));
  self->path = realpath(path, NULL);
  if (file < MOST_DESCRIPTORS) self->file = fcntl(file, F_DUPFD_CLOEXEC, 0);
  return OXR_OK;
}

static oxr_status map_open_file(int file, const char *path, oxr_storage **storage,
                                oxr_error *error) {
  struct stat facts;
  if (fstat(file, &facts)) return cannot("read", errno, error);
  if (S_ISDIR(facts.st_mode)) return OXR_FAIL(error, OXR_IO, "is a folder; name a file in it");
  if (S_ISFIFO(facts.st_mode)) return read_stream(file, storage, error);
  if (!S_ISREG(facts.st_mode)) return OXR_FAIL(error, OXR_IO, "is a device; name a file");
  if (!facts.st_size) {
    OXR_NEED(*storage = oxr_storage_new(0));
    return OXR_OK;
  }
  mapping *self = malloc(sizeof *self);
  OXR_NEED(self);
  *self = (mapping){.file = -1, .facts = facts};
  oxr_status status = map_plain_file(file, path, self, error);
  if (status) {
    unmap(self);
    return status;
  }
  OXR_NEED(*storage = oxr_storage_wrap(self->data, (size_t)facts.st_size, unmap, self));
  (*storage)->path = self->path;
  return OXR_OK;
}

oxr_status oxr_storage_map(const char *path, oxr_storage **storage, oxr_error *error) {
  *storage = NULL;
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0 && errno == ENOENT) return OXR_FAIL(error, OXR_IO, "no such file; check the path");
  if (file < 0) return cannot("open", errno, error);
  oxr_status status = map_open_file(file, path, storage, error);
  close(file);
  return status;
}

oxr_status oxr_storage_map_in(oxr_arena *arena, const char *path, oxr_storage **storage,
                              oxr_error *error) {
  OXR_TRY(oxr_storage_map(path, storage, error));
  return oxr_defer(arena, oxr_storage_release, *storage);
}

bool oxr_storage_is_mapped(const oxr_storage *storage) {
  return storage && storage->release == unmap;
}

static bool is_at_its_path(const mapping *self, struct stat *now) {
  return self->path && stat(self->path, now) == 0 && now->st_dev == self->facts.st_dev &&
         now->st_ino == self->facts.st_ino;
}

bool oxr_storage_on_disk(const oxr_storage *storage) {
  return oxr_storage_is_mapped(storage) && is_at_its_path(storage->context, &(struct stat){0});
}

static bool has_changed(const mapping *self) {
  const struct stat *then = &self->facts;
  struct stat now;
  if (oxr_range_is_damaged(self->guard)) return true;
  if (self->file >= 0 ? fstat(self->file, &now) != 0 : !is_at_its_path(self, &now)) return false;
  if (now.st_size != then->st_size || !same_time(now.st_mtim, then->st_mtim)) return true;
  /* A writer may set the modification time back, as `cp -p` does. It cannot set the change time,
   * but a new name, link, owner or mode moves that too. */
  return !same_time(now.st_ctim, then->st_ctim) && now.st_nlink == then->st_nlink &&
         now.st_mode == then->st_mode && now.st_uid == then->st_uid && now.st_gid == then->st_gid &&
         is_at_its_path(self, &now);
}

oxr_status oxr_storage_verify(const oxr_storage *storage, oxr_error *error) {
  if (!oxr_storage_is_mapped(storage) || !has_changed(storage->context)) return OXR_OK;
  return OXR_FAIL(error, OXR_CHANGED, "the file has changed since it was loaded; load it again");
}

void oxr_storage_evict(const oxr_storage *storage, const void *data, size_t size) {
  if (!oxr_storage_is_mapped(storage)) return;
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  size_t lead = (size_t)((const uint8_t *)data - storage->data) % page;
  if (size >= 16 * page) madvise((uint8_t *)data - lead, size + lead, MADV_DONTNEED);
}
