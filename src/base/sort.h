/* Sorting that keeps equal items in their order. qsort does so in some C libraries only, and a
 * report must be the same on every system. */
#pragma once

#include <stddef.h>

/* As qsort. `items` may be NULL if there are none. */
void oxr_sort(void *items, size_t count, size_t size,
              int (*compare)(const void *left, const void *right));
/* The same, but `compare` also gets `context`. */
void oxr_sort_with(void *items, size_t count, size_t size,
                   int (*compare)(const void *left, const void *right, void *context),
                   void *context);

/* Both sort in rising order. */
void oxr_sort_ints(int *numbers, size_t count);
void oxr_sort_doubles(double *numbers, size_t count);
