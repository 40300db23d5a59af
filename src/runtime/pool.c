#include "runtime/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

typedef struct loan {
  oxr_pool *pool;
  oxr_extent range;
} loan;

static void return_pages(const oxr_pool *pool, oxr_extent range) {
  fallocate(pool->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range.offset,
            (off_t)range.size);
}

static void destroy(void *context) {
  oxr_pool *pool = context;
  if (pool->mapping) munmap(pool->mapping->data, pool->mapping->size);
  if (pool->file >= 0) close(pool->file);
  free(pool->free.items);
  free(pool);
}

static void close_pool(void *context) {
  oxr_pool *pool = context;
  pthread_mutex_lock(&pool->lock);
  pool->closed = true;
  for (size_t i = 0; pool->mapping->references > 1 && i < pool->free.count; i++)
    return_pages(pool, pool->free.items[i]);
  pthread_mutex_unlock(&pool->lock);
  oxr_storage_release(pool->mapping);
}

/* Pages cost nothing until they are touched, so the pool is as large as memory and limits allow. */
static size_t pool_size(void) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), size = (size_t)sysconf(_SC_PHYS_PAGES) * page;
  struct rlimit limit;
  if (getrlimit(RLIMIT_AS, &limit) == 0) size = OXR_MIN(size, limit.rlim_cur / 4);
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0) size = OXR_MIN(size, limit.rlim_cur);
  return size / page * page;
}

oxr_status oxr_pool_open(oxr_arena *arena, oxr_pool **pool, oxr_error *error) {
  oxr_pool *self = malloc(sizeof *self);
  OXR_NEED(self);
  *self =
      (oxr_pool){.file = memfd_create("onnxray", MFD_CLOEXEC), .lock = PTHREAD_MUTEX_INITIALIZER};
  size_t size = pool_size();
  void *base = MAP_FAILED;
  if (self->file >= 0 && ftruncate(self->file, (off_t)size) == 0)
    base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, self->file, 0);
  if (base == MAP_FAILED) {
    oxr_error_set(error, "cannot share memory with ONNX Runtime: %s; check ulimit -v and -f",
                  strerror(errno));
    destroy(self);
    return OXR_UNAVAILABLE;
  }
  oxr_storage *mapping = oxr_storage_wrap(base, size, destroy, self);
  if (!mapping) {
    munmap(base, size);
    return OXR_NO_MEMORY;
  }
  self->mapping = mapping;
  oxr_extents_give(&self->free, (oxr_extent){0, size});
  *pool = self;
  return oxr_defer(arena, close_pool, self);
}

static void give_back(oxr_pool *pool, oxr_extent range) {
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
