/* Reference-counted bytes: a mapped file, the heap, or memory that someone else owns. */
#pragma once

#include "base/arena.h"

#include <stdatomic.h>

typedef struct oxr_storage {
  atomic_size_t references;
  uint8_t *data;
  size_t size;
  void (*release)(void *context);
  void *context;
  const char *path; /* of a mapped file, without links; otherwise NULL */
} oxr_storage;

/* Zeroed bytes from the heap. */
oxr_storage *oxr_storage_new(size_t size);
/* On failure, calls `release` and returns NULL. */
oxr_storage *oxr_storage_wrap(const void *data, size_t size, void (*release)(void *),
                              void *context);
/* Maps a file read-only. A pipe is read into memory. The message does not name the file. */
OXR_RESULT oxr_storage_map(const char *path, oxr_storage **storage, oxr_error *error);
/* The same, released with `arena`. */
OXR_RESULT oxr_storage_map_in(oxr_arena *arena, const char *path, oxr_storage **storage,
                              oxr_error *error);

oxr_storage *oxr_storage_retain(oxr_storage *storage);
/* Takes `void *` so that it can be deferred. Accepts NULL. */
void oxr_storage_release(void *storage);

/* These four accept NULL. */
bool oxr_storage_is_mapped(const oxr_storage *storage);
/* Fails with OXR_CHANGED if the mapped file has been written to or cut short. Call it after
 * reading: what a shrunken file has lost reads as zeros. The message does not name the file. */
OXR_RESULT oxr_storage_verify(const oxr_storage *storage, oxr_error *error);
/* Whether `path` still names the file that is mapped. */
bool oxr_storage_on_disk(const oxr_storage *storage);
/* Drops a range of a mapped file from the resident set; it stays readable. */
void oxr_storage_evict(const oxr_storage *storage, const void *data, size_t size);

static inline oxr_span oxr_storage_span(const oxr_storage *storage) {
  return (oxr_span){storage->data, storage->size};
}
