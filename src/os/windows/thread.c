#include "os/thread.h"

#include "os/windows/system.h"

#include <assert.h>
#include <process.h>

static_assert(sizeof(SRWLOCK) <= sizeof(oxr_os_mutex), "a mutex must fit");
static_assert(sizeof(INIT_ONCE) <= sizeof(oxr_os_once), "a once flag must fit");

void oxr_os_lock(oxr_os_mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }

void oxr_os_unlock(oxr_os_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void oxr_os_call_once(oxr_os_once *once, void (*function)(void)) {
  BOOL is_first;
  if (!InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) || !is_first) return;
  function();
  InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

typedef struct task {
  void (*work)(void *);
  void *context;
} task;

static unsigned __stdcall run_task(void *context) {
  const task *self = context;
  self->work(self->context);
  return 0;
}

void oxr_os_run_on_threads(size_t count, void (*work)(void *), void *context) {
  enum { STACK_SIZE = 8 << 20 };
  task shared = {work, context};
  oxr_os_handle threads[OXR_OS_MOST_THREADS];
  size_t started = 0;
  while (started + 1 < count && started + 1 < OXR_OS_MOST_THREADS &&
         (threads[started] = (oxr_os_handle)_beginthreadex(
              NULL, STACK_SIZE, run_task, &shared, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL)))
    started++;
  work(context);
  while (started--) {
    WaitForSingleObject(oxr_os_unwrap(threads[started]), INFINITE);
    oxr_os_close(threads[started]);
  }
}
