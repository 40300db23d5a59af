/* Measuring time, and waiting. The clocks start anywhere, and never go back. */
#pragma once

#include <stdint.h>

int64_t oxr_os_nanoseconds(void);
double oxr_os_seconds(void);
/* A clock that is quicker to read, and may be some milliseconds behind. */
double oxr_os_coarse_seconds(void);

/* Waits for that long, or until a signal arrives. */
void oxr_os_sleep(int64_t nanoseconds);
