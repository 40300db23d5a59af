/* Memory shared with the worker. ONNX Runtime allocates its results in it, so they reach this
 * process without a copy, and the same pages serve one segment after another.
 *
 * This process owns the list of free ranges. It lends the list to the worker for one request and
 * then claims the ranges of the results, so a worker that dies leaves nothing to repair.
 *
 * After a fork, the tensors that were in the pool are alive in two processes. Neither may then
 * reuse their ranges, so each goes on with a new pool. */
#pragma once

#include "base/machine.h"
#include "base/storage.h"
#include "engine/extents.h"
#include "os/shared_memory.h"
#include "os/thread.h"

typedef struct oxr_pool {
  oxr_storage *mapping; /* counts the references to the pool */
  oxr_os_shared_memory memory;
  oxr_limit limit; /* its size, and what sets that */
  unsigned fork_count;
  int owner; /* the process that opened it */
  bool closed;
  oxr_os_mutex lock; /* a tensor may be released from any thread */
  oxr_extents free;
} oxr_pool;

OXR_RESULT oxr_pool_open(oxr_pool **pool, oxr_error *error);
/* Gives the pages back to the system, except those of tensors that are still alive. Accepts NULL.
 */
void oxr_pool_close(oxr_pool *pool);
/* Whether the process has forked since the pool was opened. */
bool oxr_pool_is_forked(const oxr_pool *pool);

/* Returns NULL if the pool has no room. */
oxr_storage *oxr_pool_allocate(oxr_pool *pool, size_t size);
/* Takes the range of a result. Gives OXR_INVALID, with no message, unless it is a free one. */
OXR_RESULT oxr_pool_claim(oxr_pool *pool, uint64_t offset, size_t size, oxr_storage **storage);

/* Copies the free list, as an array of oxr_extent. */
OXR_RESULT oxr_pool_free_list(oxr_pool *pool, oxr_arena *arena, oxr_span *list);

static inline bool oxr_pool_holds(const oxr_pool *pool, const void *data) {
  return (uintptr_t)data - (uintptr_t)pool->mapping->data < pool->mapping->size;
}
