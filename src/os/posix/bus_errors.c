#include "os/bus_errors.h"

#include "os/posix/system.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The handler reads this list without a lock, so its items are reused and never freed. */
struct oxr_os_guarded_range {
  struct oxr_os_guarded_range *next;
  _Atomic(const void *) start;
  atomic_size_t size;
  atomic_bool taken, damaged;
};
static _Atomic(oxr_os_guarded_range *) ranges;

static struct sigaction previous;

static bool repair(const void *address) {
  for (oxr_os_guarded_range *range = ranges; range; range = range->next) {
    size_t size = range->size;
    const void *start = range->start;
    if ((uintptr_t)address - (uintptr_t)start >= size) continue;
    range->damaged = true;
    return mmap((void *)start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
           MAP_FAILED;
  }
  return false;
}

static void on_bus_error(int number, siginfo_t *facts, void *context) {
  (void)context;
  if (facts->si_code > 0 && repair(facts->si_addr)) return;
  /* Pass the signal to the previous handler, but only once, since that one may pass it back. A
   * faulting instruction runs again and raises it anew; a signal that was sent must be raised. */
  sigaction(number, &previous, NULL);
  previous = (struct sigaction){.sa_handler = SIG_DFL};
  if (!oxr_os_is_known_fault(facts)) (void)raise(number);
}

void oxr_os_catch_bus_errors(void) {
  struct sigaction current,
      ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  if (sigaction(SIGBUS, NULL, &current) || current.sa_sigaction == on_bus_error) return;
  if (!sigaction(SIGBUS, &ours, &current) && current.sa_sigaction != on_bus_error)
    previous = current;
}

static oxr_os_guarded_range *take_range(void) {
  oxr_os_guarded_range *range = ranges;
  while (range && (range->taken || atomic_exchange(&range->taken, true))) range = range->next;
  if (range || !(range = calloc(1, sizeof *range))) return range;
  range->taken = true;
  range->next = ranges;
  while (!atomic_compare_exchange_weak(&ranges, &range->next, range)) continue;
  return range;
}

oxr_os_guarded_range *oxr_os_guard_range(const void *start, size_t size) {
  oxr_os_guarded_range *range = take_range();
  if (!range) return NULL;
  range->damaged = false;
  range->start = start;
  range->size = size;
  oxr_os_catch_bus_errors();
  return range;
}

void oxr_os_end_guard(oxr_os_guarded_range *range) {
  if (!range) return;
  range->size = 0;
  range->taken = false;
}

bool oxr_os_range_is_damaged(const oxr_os_guarded_range *range) { return range->damaged; }
