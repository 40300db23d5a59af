#include "os/shared_memory.h"

#include "os/memory.h"
#include "os/posix/system.h"

#include <sys/mman.h>
#include <unistd.h>

static oxr_os_error map(oxr_os_handle handle, size_t size, oxr_os_shared_memory *memory) {
  void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, handle, 0);
  if (data == MAP_FAILED) return errno;
  *memory = (oxr_os_shared_memory){data, size, handle, size};
  return 0;
}

oxr_os_error oxr_os_create_shared_memory(size_t size, oxr_os_shared_memory *memory) {
  int file = oxr_os_create_memory_file();
  if (file < 0) return errno;
  oxr_os_error failure = ftruncate(file, (off_t)size) ? errno : map(file, size, memory);
  if (failure) close(file);
  return failure;
}

oxr_os_error oxr_os_open_shared_memory(oxr_os_handle handle, oxr_os_shared_memory *memory) {
  oxr_os_file_info info;
  oxr_os_error failure = oxr_os_handle_info(handle, &info);
  return failure ? failure : map(handle, info.size, memory);
}

void oxr_os_unmap_shared_memory(const oxr_os_shared_memory *memory) {
  munmap(memory->data, memory->size);
}

bool oxr_os_prepare_shared_pages(oxr_os_shared_memory *memory, size_t size) {
  return size <= memory->prepared;
}

void oxr_os_discard_shared_pages(const oxr_os_shared_memory *memory, size_t offset, size_t size) {
  size_t page = oxr_os_page_size();
  size_t first = (offset + page - 1) / page * page, end = (offset + size) / page * page;
  if (first < end) oxr_os_free_shared_pages(memory->data + first, end - first);
}
