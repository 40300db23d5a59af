/* Sharing a loop between the cores. */
#pragma once

#include <stddef.h>

/* Calls `work(context, part)` for each part below `parts`, and returns when all are done. It cannot
 * fail: without threads the caller does everything. */
void oxr_parallel(size_t parts, void (*work)(void *context, size_t part), void *context);
