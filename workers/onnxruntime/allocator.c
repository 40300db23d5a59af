/* The runtime's allocator, over the pool that is shared with the library. */
#include "base/machine.h"
#include "engine/engine.h"
#include "worker.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* In the unit before each allocation. */
typedef struct header {
  uint64_t seal, size;
} header;

static struct {
  pthread_mutex_t lock;
  uint8_t *base;
  uint64_t size, request, used, limit;
  bool passed_limit;
  oxr_extents free;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Tells this request's allocations from inputs, which earlier requests allocated. */
static uint64_t seal_of(uint64_t offset) { return oxr_mix(pool.request, offset); }

static header *header_of(const void *data) {
  uint64_t offset = (uintptr_t)data - (uintptr_t)pool.base;
  if (offset >= pool.size || !offset || offset % OXR_EXTENT_UNIT) return NULL;
  header *before = (header *)(pool.base + offset - OXR_EXTENT_UNIT);
  return before->seal == seal_of(offset) ? before : NULL;
}

/* The runtime does not survive a NULL from an allocator, so answer for it and leave. */
static _Noreturn void give_up(size_t size) {
  oxr_arena arena = {0};
  oxr_response response = {
      .outcome = OXR_SHORT_OF_RESOURCES, .exits = 1, .refused_bytes = (int64_t)size};
  if ((double)size >= OXR_IMPOSSIBLE_BYTES)
    response = (oxr_response){
        .outcome = OXR_FAILED,
        .exits = 1,
        .text = oxr_format(&arena, "it asked for %.3g GB, more memory than any machine has",
                           (double)size / 1e9)};
  _exit(oxr_send(&arena, OXR_WORKER_SOCKET, &oxr_response_schema, &response) != OXR_OK);
}

static void *allocate(ort_allocator *self, size_t size) {
  (void)self;
  uint64_t whole = oxr_extent_size(size) + OXR_EXTENT_UNIT, offset;
  pthread_mutex_lock(&pool.lock);
  if (size > pool.size || !oxr_extents_take(&pool.free, whole, &offset)) give_up(size);
  pool.used += whole;
  if (pool.limit && pool.used > pool.limit && !pool.passed_limit) {
    pool.passed_limit = true;
    oxr_runtime.api.RunOptionsSetTerminate(oxr_runtime.run_options);
  }
  pthread_mutex_unlock(&pool.lock);
  *(header *)(pool.base + offset) = (header){seal_of(offset + OXR_EXTENT_UNIT), whole};
  return pool.base + offset + OXR_EXTENT_UNIT;
}

static void deallocate(ort_allocator *self, void *data) {
  (void)self;
  header *before = header_of(data);
  if (!before) return;
  pthread_mutex_lock(&pool.lock);
  before->seal = 0;
  pool.used -= before->size;
  oxr_extents_give(&pool.free,
                   (oxr_extent){(uint64_t)((uint8_t *)before - pool.base), before->size});
  pthread_mutex_unlock(&pool.lock);
}

static const void *describe(const ort_allocator *self) {
  (void)self;
  return oxr_runtime.memory_info;
}

oxr_status oxr_allocator_open(ort_allocator **allocator, oxr_error *error) {
  static ort_allocator functions = {ORT_API_WANTED, allocate, deallocate,
                                    describe,       allocate, {NULL}};
  struct stat facts;
  void *base = fstat(OXR_WORKER_POOL, &facts)
                   ? MAP_FAILED
                   : mmap(NULL, (size_t)facts.st_size, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_NORESERVE, OXR_WORKER_POOL, 0);
  if (base == MAP_FAILED)
    return OXR_FAIL(error, OXR_NO_RESOURCES, "it cannot map the shared memory");
  pool.base = base;
  pool.size = (uint64_t)facts.st_size;
  *allocator = &functions;
  return OXR_OK;
}

void oxr_allocator_begin(const oxr_request *request) {
  /* A worker that died may have left its seals in the pool. */
  pool.request = oxr_mix(pool.request, (uint64_t)getpid());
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

uint8_t *oxr_allocator_base(void) { return pool.base; }

uint64_t oxr_allocator_hand_over(const void *data, size_t size) {
  if (!header_of(data)) data = memcpy(allocate(NULL, size), data, size);
  /* Without its seal the range is neither freed nor handed over again. */
  ((header *)((uint8_t *)data - OXR_EXTENT_UNIT))->seal = 0;
  return (uint64_t)((const uint8_t *)data - pool.base);
}
