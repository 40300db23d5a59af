#include "os/mapped_file.h"

#include "os/bus_errors.h"
#include "os/memory.h"
#include "os/posix/system.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A file is watched through a descriptor, which follows it if it is renamed. A model may have
 * thousands of files, so once this many descriptors are in use, files are watched by their paths.
 */
enum { MOST_DESCRIPTORS = 128 };

typedef struct mapping {
  oxr_os_mapped_file visible; /* first, so that a pointer to it is a pointer to the mapping */
  int file;                   /* or -1 */
  struct stat facts;          /* when it was mapped */
  oxr_os_guarded_range *guard;
} mapping;

static bool same_time(struct timespec a, struct timespec b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static oxr_os_error map_and_watch(int file, const char *path, mapping *self) {
  if (fstat(file, &self->facts)) return errno;
  size_t size = (size_t)self->facts.st_size;
  /* A second write under the same timestamp could not be detected. */
  oxr_os_await_next_stamp(oxr_os_change_time(&self->facts));
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return errno;
  self->visible = (oxr_os_mapped_file){data, size, realpath(path, NULL)};
  if (file < MOST_DESCRIPTORS) self->file = fcntl(file, F_DUPFD_CLOEXEC, 0);
  self->guard = oxr_os_guard_range(data, size);
  return self->guard ? 0 : OXR_OS_HEAP_IS_FULL;
}

oxr_os_error oxr_os_map_file(oxr_os_handle file, const char *path, oxr_os_mapped_file **mapped) {
  mapping *self = malloc(sizeof *self);
  if (!self) return OXR_OS_HEAP_IS_FULL;
  *self = (mapping){.file = -1};
  oxr_os_error failure = map_and_watch(file, path, self);
  if (failure)
    oxr_os_unmap_file(self);
  else
    *mapped = &self->visible;
  return failure;
}

void oxr_os_unmap_file(void *mapped) {
  mapping *self = mapped;
  oxr_os_end_guard(self->guard);
  if (self->visible.data) munmap((void *)self->visible.data, self->visible.size);
  if (self->file >= 0) close(self->file);
  free((void *)self->visible.path);
  free(self);
}

static bool is_at_its_path(const mapping *self, struct stat *now) {
  return self->visible.path && stat(self->visible.path, now) == 0 &&
         now->st_dev == self->facts.st_dev && now->st_ino == self->facts.st_ino;
}

bool oxr_os_is_at_its_path(const oxr_os_mapped_file *mapped) {
  struct stat now;
  return is_at_its_path((const mapping *)mapped, &now);
}

bool oxr_os_has_changed(const oxr_os_mapped_file *mapped) {
  const mapping *self = (const mapping *)mapped;
  const struct stat *then = &self->facts;
  struct stat now;
  if (oxr_os_range_is_damaged(self->guard)) return true;
  if (self->file >= 0 ? fstat(self->file, &now) != 0 : !is_at_its_path(self, &now)) return false;
  if (now.st_size != then->st_size || !same_time(oxr_os_write_time(&now), oxr_os_write_time(then)))
    return true;
  /* A writer may set the modification time back, as `cp -p` does, but not the change time. A new
   * change time therefore means a write, unless a new name, link, owner or mode explains it. */
  return !same_time(oxr_os_change_time(&now), oxr_os_change_time(then)) &&
         now.st_nlink == then->st_nlink && now.st_mode == then->st_mode &&
         now.st_uid == then->st_uid && now.st_gid == then->st_gid && is_at_its_path(self, &now);
}

void oxr_os_evict(const oxr_os_mapped_file *mapped, size_t offset, size_t size) {
  enum { FEWEST_PAGES = 16 };
  size_t page = oxr_os_page_size(), lead = offset % page;
  if (size >= FEWEST_PAGES * page)
    madvise((uint8_t *)mapped->data + (offset - lead), size + lead, MADV_DONTNEED);
}

oxr_os_error oxr_os_map_range(const char *path, uint64_t offset, size_t size,
                              oxr_os_mapped_range *range) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return errno;
  size_t lead = offset % oxr_os_page_size();
  uint8_t *start = mmap(NULL, size + lead, PROT_READ, MAP_PRIVATE, file, (off_t)(offset - lead));
  oxr_os_error failure = start == MAP_FAILED ? errno : 0;
  close(file);
  if (!failure) *range = (oxr_os_mapped_range){start + lead, size};
  return failure;
}

void oxr_os_unmap_range(void *range) {
  const oxr_os_mapped_range *self = range;
  size_t lead = (uintptr_t)self->data % oxr_os_page_size();
  munmap((uint8_t *)self->data - lead, self->size + lead);
}
