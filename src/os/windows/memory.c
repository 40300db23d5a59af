#include "os/memory.h"

#include "os/windows/system.h"

#include <malloc.h>

size_t oxr_os_page_size(void) {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

bool oxr_os_can_map(size_t size) {
  void *room = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  return room && VirtualFree(room, 0, MEM_RELEASE);
}

void oxr_os_prefault(void *block, size_t size) { (void)block, (void)size; }

void oxr_os_prefer_huge_pages(void *block, size_t size) { (void)block, (void)size; }

void *oxr_os_allocate_aligned(size_t alignment, size_t size) {
  return _aligned_malloc(size, alignment);
}

void oxr_os_free_aligned(void *block) { _aligned_free(block); }
