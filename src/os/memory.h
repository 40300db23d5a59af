/* Pages of this process's own memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

size_t oxr_os_page_size(void);

/* Whether so many more bytes could be mapped now. Safe in a signal handler. */
bool oxr_os_can_map(size_t size);

/* Hints, which a system may ignore. The first maps the pages of a block now, in one call. The
 * second asks for huge pages in a block that is large enough to gain from them. */
void oxr_os_prefault(void *block, size_t size);
void oxr_os_prefer_huge_pages(void *block, size_t size);

/* Gives NULL when out of memory. `alignment` is a power of two, and at least a pointer's size. */
void *oxr_os_allocate_aligned(size_t alignment, size_t size);
void oxr_os_free_aligned(void *block);
