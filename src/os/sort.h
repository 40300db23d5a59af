/* Sorting with a context, which each C library offers in another form. */
#pragma once

#include <stddef.h>

/* As qsort, but `compare` also gets `context`. */
void oxr_os_sort(void *items, size_t count, size_t size,
                 int (*compare)(const void *left, const void *right, void *context), void *context);
