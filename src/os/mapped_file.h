/* Files that are mapped into memory, read-only. */
#pragma once

#include "os/file.h"

/* A whole file, which is watched for changes. If it shrinks, the lost part reads as zeros. */
typedef struct oxr_os_mapped_file {
  const uint8_t *data;
  size_t size;
  const char *path; /* absolute and without links; NULL if unknown */
} oxr_os_mapped_file;

/* Maps a plain file that is not empty. `file` was opened from `path`, and may be closed afterwards.
 * It can fail with OXR_OS_HEAP_IS_FULL. */
oxr_os_error oxr_os_map_file(oxr_os_handle file, const char *path, oxr_os_mapped_file **mapped);
/* Takes `void *` so that it can be deferred. */
void oxr_os_unmap_file(void *mapped);

/* Whether `path` still names the file that was mapped. */
bool oxr_os_is_at_its_path(const oxr_os_mapped_file *mapped);
/* Whether the file has been written to or cut short since it was mapped. */
bool oxr_os_has_changed(const oxr_os_mapped_file *mapped);
/* Drops a range from the resident set, if it is large enough to matter. It stays readable. */
void oxr_os_evict(const oxr_os_mapped_file *mapped, size_t offset, size_t size);

/* A part of a file, which is not watched. Reading what the file has lost crashes the process. */
typedef struct oxr_os_mapped_range {
  const uint8_t *data;
  size_t size;
} oxr_os_mapped_range;

/* `offset` needs no alignment. */
oxr_os_error oxr_os_map_range(const char *path, uint64_t offset, size_t size,
                              oxr_os_mapped_range *range);
/* Takes `void *` so that it can be deferred. */
void oxr_os_unmap_range(void *range);
