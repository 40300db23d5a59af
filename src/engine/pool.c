#include "engine/pool.h"

#include "base/text.h"
#include "engine/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct loan {
  oxr_pool *pool;
  oxr_extent range;
} loan;

bool oxr_pool_is_forked(const oxr_pool *pool) { return pool->fork_count != oxr_fork_count(); }

/* Only whole pages: the rest of a page may be another tensor's. */
static void return_pages(const oxr_pool *pool, oxr_extent range) {
  uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), first = (range.offset + page - 1) / page * page,
           end = (range.offset + range.size) / page * page;
  if (first < end) madvise(pool->mapping->data + first, end - first, MADV_REMOVE);
}

static void destroy(void *context) {
  oxr_pool *pool = context;
  munmap(pool->mapping->data, pool->mapping->size);
  free(pool->free.items);
  free(pool);
}

void oxr_pool_close(oxr_pool *pool) {
  if (!pool) return;
  close(pool->file);
  if (pool->owner == getpid()) {
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    bool outlives = pool->mapping->references > 1 || oxr_pool_is_forked(pool);
    for (size_t i = 0; outlives && i < pool->free.count; i++)
      return_pages(pool, pool->free.items[i]);
    pthread_mutex_unlock(&pool->lock);
  }
  oxr_storage_release(pool->mapping);
}

/* Pages cost nothing until they are touched, so the pool is as large as memory and limits allow. */
static oxr_status map_pool(oxr_pool *self, oxr_error *error) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (size_t)self->limit.bytes / page * page;
  void *base = MAP_FAILED;
  if (self->file >= 0 && ftruncate(self->file, (off_t)size) == 0)
    base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, self->file, 0);
  if (base == MAP_FAILED)
    return OXR_FAIL(error, OXR_NO_RESOURCES,
                    "cannot share memory with ONNX Runtime: %s; %s sets its size to %s",
                    strerror(errno), self->limit.source, oxr_spell_size(self->limit.bytes).text);
  self->mapping = oxr_storage_wrap(base, size, NULL, NULL);
  if (!self->mapping) munmap(base, size);
  return self->mapping ? OXR_OK : OXR_NO_MEMORY;
}

oxr_status oxr_pool_open(oxr_pool **pool, oxr_error *error) {
  oxr_pool *self = malloc(sizeof *self);
  OXR_NEED(self);
  *self = (oxr_pool){.limit = oxr_shared_memory_limit(),
                     .fork_count = oxr_fork_count(),
                     .owner = getpid(),
                     .lock = PTHREAD_MUTEX_INITIALIZER};
  self->file = memfd_create("onnxray", MFD_CLOEXEC);
  oxr_status status = map_pool(self, error);
  if (status) {
    if (self->file >= 0) close(self->file);
    free(self);
    return status;
  }
  self->mapping->release = destroy;
  self->mapping->context = self;
  oxr_extents_give(&self->free, (oxr_extent){0, self->mapping->size});
  *pool = self;
  return OXR_OK;
}

static void give_back(oxr_pool *pool, oxr_extent range) {
  if (oxr_pool_is_forked(pool)) return;
  pthread_mutex_lock(&pool->lock);
  if (pool->closed)
    return_pages(pool, range);
  else
    oxr_extents_give(&pool->free, range);
  pthread_mutex_unlock(&pool->lock);
}

static void end_loan(void *context) {
  loan *self = context;
  give_back(self->pool, self->range);
  oxr_storage_release(self->pool->mapping);
  free(self);
}

static oxr_storage *lend(oxr_pool *pool, uint64_t offset, size_t size) {
  oxr_extent range = {offset, oxr_extent_size(size)};
  loan *self = malloc(sizeof *self);
  if (!self) {
    give_back(pool, range);
    return NULL;
  }
  *self = (loan){pool, range};
  oxr_storage_retain(pool->mapping);
  return oxr_storage_wrap(pool->mapping->data + offset, size, end_loan, self);
}

oxr_storage *oxr_pool_allocate(oxr_pool *pool, size_t size) {
  uint64_t offset;
  pthread_mutex_lock(&pool->lock);
  bool taken = oxr_extents_take(&pool->free, oxr_extent_size(size), &offset);
  pthread_mutex_unlock(&pool->lock);
  return taken ? lend(pool, offset, size) : NULL;
}

oxr_storage *oxr_pool_claim(oxr_pool *pool, uint64_t offset, size_t size) {
  pthread_mutex_lock(&pool->lock);
  bool claimed = oxr_extents_claim(&pool->free, (oxr_extent){offset, oxr_extent_size(size)});
  pthread_mutex_unlock(&pool->lock);
  return claimed ? lend(pool, offset, size) : NULL;
}

oxr_status oxr_pool_free_list(oxr_pool *pool, oxr_arena *arena, oxr_span *list) {
  pthread_mutex_lock(&pool->lock);
  list->size = pool->free.count * sizeof(oxr_extent);
  list->data = (const uint8_t *)oxr_copy_text(arena, pool->free.items, list->size);
  pthread_mutex_unlock(&pool->lock);
  return list->data ? OXR_OK : OXR_NO_MEMORY;
}
