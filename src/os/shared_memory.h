/* Memory that a process shares with its child. Its pages cost nothing until they are touched. */
#pragma once

#include "os/file.h"

typedef struct oxr_os_shared_memory {
  uint8_t *data;
  size_t size;
  oxr_os_handle handle; /* for oxr_os_start_child; the memory stays mapped when it is closed */
  size_t prepared;      /* how much of it this process has made ready for use */
} oxr_os_shared_memory;

/* Makes zeroed memory. `size` is a multiple of the page size. */
oxr_os_error oxr_os_create_shared_memory(size_t size, oxr_os_shared_memory *memory);
/* Maps all of the memory that another process has made. */
oxr_os_error oxr_os_open_shared_memory(oxr_os_handle handle, oxr_os_shared_memory *memory);
/* Leaves the handle open. */
void oxr_os_unmap_shared_memory(const oxr_os_shared_memory *memory);

/* Makes the first `size` bytes ready for this process to use. Call it before touching them. It
 * gives false if the system cannot promise so much memory. */
bool oxr_os_prepare_shared_pages(oxr_os_shared_memory *memory, size_t size);
/* Gives the pages that lie wholly in this range back to the system, for all processes. */
void oxr_os_discard_shared_pages(const oxr_os_shared_memory *memory, size_t offset, size_t size);
