/* Windows promises no more memory than it has. So the whole is only reserved, and is committed from
 * its start as far as it is used. */
#include "os/shared_memory.h"

#include "os/memory.h"
#include "os/windows/system.h"

static size_t size_of_view(const uint8_t *data) {
  size_t size = 0;
  MEMORY_BASIC_INFORMATION region;
  while (VirtualQuery(data + size, &region, sizeof region) && region.AllocationBase == data)
    size += region.RegionSize;
  return size;
}

oxr_os_error oxr_os_open_shared_memory(oxr_os_handle handle, oxr_os_shared_memory *memory) {
  uint8_t *data = MapViewOfFile(oxr_os_unwrap(handle), FILE_MAP_READ | FILE_MAP_WRITE, 0, 0, 0);
  if (!data) return oxr_os_last_error();
  *memory = (oxr_os_shared_memory){data, size_of_view(data), handle};
  return 0;
}

oxr_os_error oxr_os_create_shared_memory(size_t size, oxr_os_shared_memory *memory) {
  HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE | SEC_RESERVE,
                                      (DWORD)(size >> 32), (DWORD)size, NULL);
  if (!section) return oxr_os_last_error();
  oxr_os_error failure = oxr_os_open_shared_memory(oxr_os_wrap(section), memory);
  if (failure) CloseHandle(section);
  return failure;
}

void oxr_os_unmap_shared_memory(const oxr_os_shared_memory *memory) {
  UnmapViewOfFile(memory->data);
}

bool oxr_os_prepare_shared_pages(oxr_os_shared_memory *memory, size_t size) {
  static const size_t STEP = 16 << 20;
  if (size <= memory->prepared) return true;
  if (size > memory->size) return false;
  size_t end = (size + STEP - 1) / STEP * STEP;
  if (end > memory->size) end = memory->size;
  if (!VirtualAlloc(memory->data + memory->prepared, end - memory->prepared, MEM_COMMIT,
                    PAGE_READWRITE))
    return false;
  memory->prepared = end;
  return true;
}

/* The pages stay committed, but need no longer be kept in memory or on the disk. */
void oxr_os_discard_shared_pages(const oxr_os_shared_memory *memory, size_t offset, size_t size) {
  size_t page = oxr_os_page_size();
  size_t first = (offset + page - 1) / page * page, end = (offset + size) / page * page;
  if (end > memory->prepared) end = memory->prepared;
  if (first >= end) return;
  VirtualAlloc(memory->data + first, end - first, MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(memory->data + first, end - first);
}
