#include "os/thread.h"

#include "os/posix/system.h"

typedef struct task {
  void (*work)(void *);
  void *context;
} task;

static void *run_task(void *context) {
  const task *self = context;
  self->work(self->context);
  return NULL;
}

void oxr_os_run_on_threads(size_t count, void (*work)(void *), void *context) {
  task shared = {work, context};
  pthread_t threads[OXR_OS_MOST_THREADS];
  size_t started = 0;
  while (started + 1 < count && started + 1 < OXR_OS_MOST_THREADS &&
         oxr_os_create_thread(&threads[started], run_task, &shared) == 0)
    started++;
  work(context);
  while (started) pthread_join(threads[--started], NULL);
}
