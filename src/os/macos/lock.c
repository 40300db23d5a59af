/* On macOS a pthread mutex or once flag of zeros is invalid, but an unfair lock is ready. */
#include "os/thread.h"

#include <assert.h>
#include <os/lock.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct once_flag {
  os_unfair_lock lock;
  atomic_bool done;
} once_flag;

static_assert(sizeof(os_unfair_lock) <= sizeof(oxr_os_mutex), "a mutex must fit");
static_assert(sizeof(once_flag) <= sizeof(oxr_os_once), "a once flag must fit");

void oxr_os_lock(oxr_os_mutex *mutex) { os_unfair_lock_lock((os_unfair_lock *)mutex); }

void oxr_os_unlock(oxr_os_mutex *mutex) { os_unfair_lock_unlock((os_unfair_lock *)mutex); }

void oxr_os_call_once(oxr_os_once *once, void (*function)(void)) {
  once_flag *self = (once_flag *)once;
  if (self->done) return;
  os_unfair_lock_lock(&self->lock);
  if (!self->done) function();
  self->done = true;
  os_unfair_lock_unlock(&self->lock);
}
