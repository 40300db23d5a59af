/* On Linux, the static initializers of a mutex and of a once flag are all zeros. */
#include "os/thread.h"

#include <assert.h>
#include <pthread.h>

static_assert(sizeof(pthread_mutex_t) <= sizeof(oxr_os_mutex), "a mutex must fit");
static_assert(sizeof(pthread_once_t) <= sizeof(oxr_os_once), "a once flag must fit");

void oxr_os_lock(oxr_os_mutex *mutex) { pthread_mutex_lock((pthread_mutex_t *)mutex); }

void oxr_os_unlock(oxr_os_mutex *mutex) { pthread_mutex_unlock((pthread_mutex_t *)mutex); }

void oxr_os_call_once(oxr_os_once *once, void (*function)(void)) {
  pthread_once((pthread_once_t *)once, function);
}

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
         pthread_create(&threads[started], NULL, run_task, &shared) == 0)
    started++;
  work(context);
  while (started) pthread_join(threads[--started], NULL);
}
