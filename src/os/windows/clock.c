#include "os/clock.h"

#include "os/windows/system.h"

static const int64_t SECOND = 1000000000, MILLISECOND = 1000000;

int64_t oxr_os_nanoseconds(void) {
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * SECOND +
         ticks.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

double oxr_os_seconds(void) { return (double)oxr_os_nanoseconds() * 1e-9; }

/* The tick count would be quicker, but starts elsewhere than the fine clock. */
double oxr_os_coarse_seconds(void) { return oxr_os_seconds(); }

void oxr_os_sleep(int64_t nanoseconds) {
  Sleep((DWORD)((nanoseconds + MILLISECOND - 1) / MILLISECOND));
}
