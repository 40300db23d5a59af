#include "os/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

size_t oxr_os_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

bool oxr_os_can_map(size_t size) {
  void *room =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, size) == 0;
}

void oxr_os_prefault(void *block, size_t size) {
#ifdef MADV_POPULATE_WRITE
  (void)madvise((char *)block - (uintptr_t)block % oxr_os_page_size(), size, MADV_POPULATE_WRITE);
#else
  (void)block, (void)size;
#endif
}

void oxr_os_prefer_huge_pages(void *block, size_t size) {
#ifdef MADV_HUGEPAGE
  static const size_t HUGE_PAGE = 2 << 20;
  if (size < 2 * HUGE_PAGE) return;
  size_t skipped = -(uintptr_t)block % HUGE_PAGE;
  (void)madvise((char *)block + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#else
  (void)block, (void)size;
#endif
}

void *oxr_os_allocate_aligned(size_t alignment, size_t size) {
  void *block;
  return posix_memalign(&block, alignment, size) ? NULL : block;
}

void oxr_os_free_aligned(void *block) { free(block); }
