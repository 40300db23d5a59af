#include "engine/pool.h"

#include "base/text.h"
#include "os/child.h"
#include "os/memory.h"
#include "os/process.h"

#include <stdlib.h>
#include <string.h>

typedef struct loan {
  oxr_pool *pool;
  oxr_extent range;
} loan;

bool oxr_pool_is_forked(const oxr_pool *pool) { return pool->fork_count != oxr_os_fork_count(); }

static void return_pages(const oxr_pool *pool, oxr_extent range) {
  oxr_os_discard_shared_pages(&pool->memory, range.offset, range.size);
}

static void destroy(void *context) {
  oxr_pool *pool = context;
  oxr_os_unmap_shared_memory(&pool->memory);
  free(pool->free.items);
  free(pool);
}

void oxr_pool_close(oxr_pool *pool) {
  if (!pool) return;
  oxr_os_close(pool->memory.handle);
  if (pool->owner == oxr_os_process_id()) {
    oxr_os_lock(&pool->lock);
    pool->closed = true;
    bool outlives = pool->mapping->references > 1 || oxr_pool_is_forked(pool);
    for (size_t i = 0; outlives && i < pool->free.count; i++)
      return_pages(pool, pool->free.items[i]);
    oxr_os_unlock(&pool->lock);
  }
  oxr_storage_release(pool->mapping);
}

/* Pages cost nothing until they are touched, so the pool is as large as memory and limits allow. */
static oxr_status map_pool(oxr_pool *self, oxr_error *error) {
  size_t page = oxr_os_page_size(), size = (size_t)self->limit.bytes / page * page;
  oxr_os_error failure = oxr_os_create_shared_memory(size, &self->memory);
  if (failure)
    return OXR_FAIL(error, OXR_NO_RESOURCES,
                    "cannot share memory with ONNX Runtime: %s; %s sets its size to %s",
                    strerror(failure), self->limit.source, oxr_spell_size(self->limit.bytes).text);
  self->mapping = oxr_storage_wrap(self->memory.data, size, NULL, NULL);
  if (self->mapping) return OXR_OK;
  oxr_os_unmap_shared_memory(&self->memory);
  oxr_os_close(self->memory.handle);
  return OXR_NO_MEMORY;
}

oxr_status oxr_pool_open(oxr_pool **pool, oxr_error *error) {
  oxr_pool *self = malloc(sizeof *self);
  OXR_NEED(self);
  *self = (oxr_pool){.limit = oxr_shared_memory_limit(),
                     .fork_count = oxr_os_fork_count(),
                     .owner = oxr_os_process_id()};
  oxr_status status = map_pool(self, error);
  if (status) {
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
  oxr_os_lock(&pool->lock);
  if (pool->closed)
    return_pages(pool, range);
  else
    oxr_extents_give(&pool->free, range);
  oxr_os_unlock(&pool->lock);
}

static void end_loan(void *context) {
  loan *self = context;
  give_back(self->pool, self->range);
  oxr_storage_release(self->pool->mapping);
  free(self);
}

static oxr_storage *lend(oxr_pool *pool, uint64_t offset, size_t size) {
  oxr_extent range = {offset, oxr_extent_size(size)};
  oxr_os_lock(&pool->lock);
  bool is_ready = oxr_os_prepare_shared_pages(&pool->memory, range.offset + range.size);
  oxr_os_unlock(&pool->lock);
  loan *self = is_ready ? malloc(sizeof *self) : NULL;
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
  oxr_os_lock(&pool->lock);
  bool taken = oxr_extents_take(&pool->free, oxr_extent_size(size), &offset);
  oxr_os_unlock(&pool->lock);
  return taken ? lend(pool, offset, size) : NULL;
}

oxr_status oxr_pool_claim(oxr_pool *pool, uint64_t offset, size_t size, oxr_storage **storage) {
  if (offset % OXR_EXTENT_UNIT || size > pool->mapping->size) return OXR_INVALID;
  const oxr_extent range = {offset, oxr_extent_size(size)};
  oxr_os_lock(&pool->lock);
  bool is_free = oxr_extents_hold(&pool->free, range),
       claimed = oxr_extents_claim(&pool->free, range);
  oxr_os_unlock(&pool->lock);
  if (!is_free) return OXR_INVALID;
  OXR_NEED(claimed && (*storage = lend(pool, offset, size)));
  return OXR_OK;
}

oxr_status oxr_pool_free_list(oxr_pool *pool, oxr_arena *arena, oxr_span *list) {
  oxr_os_lock(&pool->lock);
  list->size = pool->free.count * sizeof(oxr_extent);
  list->data = (const uint8_t *)oxr_copy_text(arena, pool->free.items, list->size);
  oxr_os_unlock(&pool->lock);
  return list->data ? OXR_OK : OXR_NO_MEMORY;
}
