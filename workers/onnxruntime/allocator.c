/* The runtime's allocator, over the pool that is shared with the library. */
#include "base/machine.h"
#include "engine/engine.h"
#include "os/child.h"
#include "os/process.h"
#include "os/shared_memory.h"
#include "os/thread.h"
#include "worker.h"

#include <stdlib.h>

/* The header lies in the unit of the pool just before each allocation. */
typedef struct header {
  uint64_t seal, size;
} header;

static struct {
  oxr_os_mutex lock;
  oxr_os_shared_memory memory;
  uint64_t request, used, limit;
  bool passed_limit;
  oxr_extents free;
} pool;

/* A seal marks an allocation of this request. Inputs may lie in ranges that earlier requests
 * allocated, and their seals are different. */
static uint64_t seal_of(uint64_t offset) { return oxr_mix(pool.request, offset); }

static header *header_of(const void *data) {
  uint64_t offset = (uintptr_t)data - (uintptr_t)pool.memory.data;
  if (offset >= pool.memory.prepared || !offset || offset % OXR_EXTENT_UNIT) return NULL;
  header *before = (header *)(pool.memory.data + offset - OXR_EXTENT_UNIT);
  return before->seal == seal_of(offset) ? before : NULL;
}

static _Noreturn void leave(oxr_arena *arena, oxr_response response) {
  response.exits = 1;
  _Exit(oxr_send(arena, oxr_os_parent_channel(), &oxr_response_schema, &response) != OXR_OK);
}

/* Reports the shortage to the library and exits, since the runtime crashes if it gets NULL. */
static _Noreturn void give_up(size_t size) {
  oxr_arena arena = {0};
  if ((double)size < OXR_IMPOSSIBLE_BYTES)
    leave(&arena,
          (oxr_response){.outcome = OXR_SHORT_OF_RESOURCES, .refused_bytes = (int64_t)size});
  leave(&arena, (oxr_response){.outcome = OXR_FAILED,
                               .text = oxr_format(
                                   &arena, "it asked for %.3g GB, more memory than any machine has",
                                   (double)size / 1e9)});
}

/* A run that passes its limit is stopped after the current node. If one tensor alone passes both
 * the limit and this, the worker exits instead, as starting again is cheaper than filling it. */
enum { LARGEST_WASTED = 256 << 20 };

static void *allocate(ort_allocator *self, size_t size) {
  (void)self;
  uint64_t whole = oxr_extent_size(size) + OXR_EXTENT_UNIT, offset;
  oxr_os_lock(&pool.lock);
  if (pool.limit && size > OXR_MAX(pool.limit, LARGEST_WASTED) &&
      (double)size < OXR_IMPOSSIBLE_BYTES)
    leave(&(oxr_arena){0},
          (oxr_response){.outcome = OXR_OVER_BUDGET, .text = "a tensor passes the memory budget"});
  if (size > pool.memory.size || !oxr_extents_take(&pool.free, whole, &offset) ||
      !oxr_os_prepare_shared_pages(&pool.memory, offset + whole))
    give_up(size);
  pool.used += whole;
  if (pool.limit && pool.used > pool.limit && !pool.passed_limit) {
    pool.passed_limit = true;
    oxr_runtime.api.RunOptionsSetTerminate(oxr_runtime.run_options);
  }
  oxr_os_unlock(&pool.lock);
  *(header *)(pool.memory.data + offset) = (header){seal_of(offset + OXR_EXTENT_UNIT), whole};
  return pool.memory.data + offset + OXR_EXTENT_UNIT;
}

static void deallocate(ort_allocator *self, void *data) {
  (void)self;
  header *before = header_of(data);
  if (!before) return;
  oxr_os_lock(&pool.lock);
  before->seal = 0;
  pool.used -= before->size;
  oxr_extents_give(&pool.free,
                   (oxr_extent){(uint64_t)((uint8_t *)before - pool.memory.data), before->size});
  oxr_os_unlock(&pool.lock);
}

static const void *describe(const ort_allocator *self) {
  (void)self;
  return oxr_runtime.memory_info;
}

oxr_status oxr_allocator_open(ort_allocator **allocator, oxr_error *error) {
  static ort_allocator functions = {ORT_API_WANTED, allocate, deallocate,
                                    describe,       allocate, {NULL}};
  if (oxr_os_open_shared_memory(oxr_os_parent_memory(), &pool.memory))
    return OXR_FAIL(error, OXR_NO_RESOURCES, "it cannot map the shared memory");
  *allocator = &functions;
  return OXR_OK;
}

void oxr_allocator_begin(const oxr_request *request) {
  /* Mix in the process, since a worker that died may have left its seals in the pool. */
  pool.request = oxr_mix(pool.request, (uint64_t)oxr_os_process_id());
  pool.used = pool.free.count = 0;
  pool.limit = (uint64_t)request->memory_limit;
  pool.passed_limit = false;
  oxr_runtime.api.RunOptionsUnsetTerminate(oxr_runtime.run_options);
  for (size_t at = 0; at < request->free_list.size; at += sizeof(oxr_extent)) {
    oxr_extent range;
    memcpy(&range, request->free_list.data + at, sizeof range);
    oxr_extents_give(&pool.free, range);
  }
}

bool oxr_allocator_passed_limit(void) { return pool.passed_limit; }

uint8_t *oxr_allocator_range(uint64_t offset, size_t size) {
  oxr_os_lock(&pool.lock);
  bool is_ready = oxr_os_prepare_shared_pages(&pool.memory, offset + size);
  oxr_os_unlock(&pool.lock);
  return is_ready ? pool.memory.data + offset : NULL;
}

uint64_t oxr_allocator_hand_over(const void *data, size_t size) {
  if (!header_of(data)) data = memcpy(allocate(NULL, size), data, size);
  /* Without its seal the range is neither freed nor handed over again. */
  ((header *)((uint8_t *)data - OXR_EXTENT_UNIT))->seal = 0;
  return (uint64_t)((const uint8_t *)data - pool.memory.data);
}
