/* Threads, locks and one-time initialization. */
#pragma once

#include <stddef.h>

/* A lock that is not recursive. It is ready for use when zeroed, and needs no cleanup. */
typedef struct oxr_os_mutex {
  void *opaque[8];
} oxr_os_mutex;

void oxr_os_lock(oxr_os_mutex *mutex);
void oxr_os_unlock(oxr_os_mutex *mutex);

/* Ready for use when zeroed. */
typedef struct oxr_os_once {
  void *opaque;
} oxr_os_once;

/* Calls `function` the first time. Other callers wait until it has returned. */
void oxr_os_call_once(oxr_os_once *once, void (*function)(void));

enum { OXR_OS_MOST_THREADS = 64 };

/* Calls `work(context)` on `count` threads at once, including the caller's, and waits for them all.
 * It uses fewer if no more can be started, but always the caller's. */
void oxr_os_run_on_threads(size_t count, void (*work)(void *context), void *context);
