/* The memory and the cores that this process may use, and the signs that they have run out. */
#pragma once

#include <onnxray_internal.h>

typedef struct oxr_limit {
  double bytes;
  const char *source; /* what sets it: "ulimit -v", "the container", ... */
} oxr_limit;

/* The lesser of the machine's memory and the limit of the process's control group. */
oxr_limit oxr_physical_memory(void);
/* The least of that, `ulimit -v` and `ulimit -d`. */
oxr_limit oxr_memory_limit(void);
/* The memory that can be shared with a worker, which `ulimit -f` bounds too. */
oxr_limit oxr_shared_memory_limit(void);

/* No machine has this much memory, so a model that asks for it is wrong wherever it runs. */
static const double OXR_IMPOSSIBLE_BYTES = 0x1p45;

/* Whether physical memory has room for so many more bytes, beside what this process has written.
 * The kernel may grant an allocation, and kill the process as it fills it. */
bool oxr_can_fill(size_t bytes);

/* The cores that the affinity mask and the control group's quota allow. */
size_t oxr_cores(void);
/* Whether this process may use at most half of the machine's cores. It then has no more than the
 * machine has physical cores. */
bool oxr_cores_are_limited(void);
