/* Surviving a mapped file that shrinks. Reading past its new end raises SIGBUS, which would end the
 * process; the handler here maps zeros there instead, and marks the range as damaged. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct oxr_os_guarded_range oxr_os_guarded_range;

/* NULL when out of memory. End the guard before unmapping the range. */
oxr_os_guarded_range *oxr_os_guard_range(const void *start, size_t size);
void oxr_os_end_guard(oxr_os_guarded_range *range);
bool oxr_os_range_is_damaged(const oxr_os_guarded_range *range);

/* Installs the handler, or installs it again if the host program has set its own since. A SIGBUS
 * outside the guarded ranges goes to the handler that was there before. */
void oxr_os_catch_bus_errors(void);
