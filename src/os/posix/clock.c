#include "os/clock.h"

#include "os/posix/system.h"

#include <time.h>

static const int64_t SECOND = 1000000000;

static int64_t read_clock(clockid_t clock) {
  struct timespec now = {0};
  (void)clock_gettime(clock, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t oxr_os_nanoseconds(void) { return read_clock(oxr_os_fine_clock); }

double oxr_os_seconds(void) { return (double)read_clock(oxr_os_fine_clock) * 1e-9; }

double oxr_os_coarse_seconds(void) { return (double)read_clock(oxr_os_coarse_clock) * 1e-9; }

void oxr_os_sleep(int64_t nanoseconds) {
  nanosleep(&(struct timespec){nanoseconds / SECOND, nanoseconds % SECOND}, NULL);
}
