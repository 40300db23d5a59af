#include "os/sort.h"

#include <stdlib.h>

void oxr_os_sort(void *items, size_t count, size_t size,
                 int (*compare)(const void *, const void *, void *), void *context) {
  qsort_r(items, count, size, compare, context);
}
