#include "base/storage.h"

#include <stdlib.h>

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
