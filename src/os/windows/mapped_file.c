#include "os/mapped_file.h"

#include "os/windows/system.h"

#include <stdlib.h>
#include <string.h>

typedef struct mapping {
  oxr_os_mapped_file visible; /* first, so that a pointer to it is a pointer to the mapping */
  HANDLE file;                /* follows the file if it is renamed */
  oxr_os_file_info info;      /* when it was mapped */
  FILETIME written;
} mapping;

/* A view starts at a multiple of this. */
enum { GRANULARITY = 64 << 10 };

static oxr_os_error map_view(HANDLE file, uint64_t offset, size_t size, const uint8_t **data) {
  HANDLE section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
  if (!section) return oxr_os_last_error();
  *data = MapViewOfFile(section, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size);
  oxr_os_error failure = *data ? 0 : oxr_os_last_error();
  CloseHandle(section);
  return failure;
}

static oxr_os_error map_and_watch(oxr_os_handle file, const char *path, mapping *self) {
  HANDLE me = GetCurrentProcess();
  char real[OXR_OS_PATH_SIZE];
  oxr_os_error failure = oxr_os_handle_info(file, &self->info);
  if (failure) return failure;
  if (!DuplicateHandle(me, oxr_os_unwrap(file), me, &self->file, 0, FALSE, DUPLICATE_SAME_ACCESS) ||
      !GetFileTime(self->file, NULL, NULL, &self->written))
    return oxr_os_last_error();
  self->visible.size = self->info.size;
  self->visible.path = oxr_os_real_path(path, real) ? _strdup(real) : NULL;
  return map_view(self->file, 0, self->visible.size, &self->visible.data);
}

oxr_os_error oxr_os_map_file(oxr_os_handle file, const char *path, oxr_os_mapped_file **mapped) {
  mapping *self = calloc(1, sizeof *self);
  if (!self) return OXR_OS_HEAP_IS_FULL;
  oxr_os_error failure = map_and_watch(file, path, self);
  if (failure)
    oxr_os_unmap_file(self);
  else
    *mapped = &self->visible;
  return failure;
}

void oxr_os_unmap_file(void *mapped) {
  mapping *self = mapped;
  if (self->visible.data) UnmapViewOfFile(self->visible.data);
  if (self->file) CloseHandle(self->file);
  free((void *)self->visible.path);
  free(self);
}

bool oxr_os_is_at_its_path(const oxr_os_mapped_file *mapped) {
  oxr_os_file_info now;
  return mapped->path && !oxr_os_path_info(mapped->path, &now) &&
         oxr_os_same_file(&now, &((const mapping *)mapped)->info);
}

bool oxr_os_has_changed(const oxr_os_mapped_file *mapped) {
  const mapping *self = (const mapping *)mapped;
  oxr_os_file_info now;
  FILETIME written;
  if (oxr_os_handle_info(oxr_os_wrap(self->file), &now) ||
      !GetFileTime(self->file, NULL, NULL, &written))
    return false;
  return now.size != self->info.size || CompareFileTime(&written, &self->written) != 0;
}

/* Unlocking pages that are not locked takes them out of the working set. */
void oxr_os_evict(const oxr_os_mapped_file *mapped, size_t offset, size_t size) {
  if (size >= GRANULARITY) VirtualUnlock((uint8_t *)mapped->data + offset, size);
}

oxr_os_error oxr_os_map_range(const char *path, uint64_t offset, size_t size,
                              oxr_os_mapped_range *range) {
  HANDLE file = oxr_os_open(path, GENERIC_READ, OPEN_EXISTING, 0);
  if (!file) return oxr_os_last_error();
  size_t lead = offset % GRANULARITY;
  const uint8_t *start = NULL;
  oxr_os_error failure = map_view(file, offset - lead, size + lead, &start);
  CloseHandle(file);
  if (!failure) *range = (oxr_os_mapped_range){start + lead, size};
  return failure;
}

void oxr_os_unmap_range(void *range) {
  const oxr_os_mapped_range *self = range;
  UnmapViewOfFile(self->data - (uintptr_t)self->data % GRANULARITY);
}
