#include "base/parallel.h"

#include "base/error.h"
#include "base/machine.h"

#include <pthread.h>
#include <stdatomic.h>

/* The loops are bound by memory, which more threads than this do not read faster. */
enum { MOST_THREADS = 16 };

typedef struct loop {
  atomic_size_t next;
  size_t parts;
  void (*work)(void *, size_t);
  void *context;
} loop;

static void *take_parts(void *context) {
  loop *shared = context;
  for (size_t part; (part = shared->next++) < shared->parts;) shared->work(shared->context, part);
  return NULL;
}

void oxr_parallel(size_t parts, void (*work)(void *, size_t), void *context) {
  loop shared = {0, parts, work, context};
  pthread_t threads[MOST_THREADS];
  size_t cores = parts > 1 ? oxr_cores() : 1, started = 0;
  while (started + 1 < OXR_MIN(cores, parts) && started + 1 < MOST_THREADS &&
         pthread_create(&threads[started], NULL, take_parts, &shared) == 0)
    started++;
  take_parts(&shared);
  while (started) pthread_join(threads[--started], NULL);
}
