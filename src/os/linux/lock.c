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
