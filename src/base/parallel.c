#include "base/parallel.h"

#include "base/error.h"
#include "base/machine.h"
#include "os/thread.h"

#include <stdatomic.h>

/* The loops are limited by memory bandwidth, so more threads than this gain nothing. */
enum { MOST_THREADS = 16 };

typedef struct loop {
  atomic_size_t next;
  size_t parts;
  void (*work)(void *, size_t);
  void *context;
} loop;

static void take_parts(void *context) {
  loop *shared = context;
  for (size_t part; (part = shared->next++) < shared->parts;) shared->work(shared->context, part);
}

void oxr_parallel(size_t parts, void (*work)(void *, size_t), void *context) {
  loop shared = {0, parts, work, context};
  size_t cores = parts > 1 ? oxr_cores() : 1;
  size_t threads = OXR_MIN(cores, parts);
  oxr_os_run_on_threads(OXR_MIN(threads, MOST_THREADS), take_parts, &shared);
}
