/* The memory and cores of the machine, and the limits that this process is under. A limit that is
 * not set is INFINITY. */
#pragma once

#include <stddef.h>

/* In bytes: the machine's physical memory, and the share of it that the container may use. */
double oxr_os_installed_memory(void);
double oxr_os_container_memory(void);
/* The bytes of physical memory that this process uses and does not share; 0 if unknown. */
double oxr_os_private_memory(void);

/* The cores that the machine has running. */
size_t oxr_os_installed_cores(void);
/* The cores that the affinity mask and the container's quota allow; at least 1. */
size_t oxr_os_usable_cores(void);

typedef enum oxr_os_resource {
  OXR_OS_ADDRESS_SPACE, /* ulimit -v, in bytes */
  OXR_OS_DATA_SIZE,     /* ulimit -d, in bytes */
  OXR_OS_FILE_SIZE,     /* ulimit -f, in bytes */
  OXR_OS_THREAD_COUNT   /* ulimit -u */
} oxr_os_resource;

double oxr_os_process_limit(oxr_os_resource resource);
