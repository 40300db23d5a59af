#include "os/machine.h"

#include "os/memory.h"

#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

double oxr_os_installed_memory(void) {
  return (double)sysconf(_SC_PHYS_PAGES) * (double)oxr_os_page_size();
}

size_t oxr_os_installed_cores(void) {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
  return count > 0 ? (size_t)count : 1;
}

double oxr_os_process_limit(oxr_os_resource resource) {
  static const int RESOURCES[] = {[OXR_OS_ADDRESS_SPACE] = RLIMIT_AS,
                                  [OXR_OS_DATA_SIZE] = RLIMIT_DATA,
                                  [OXR_OS_FILE_SIZE] = RLIMIT_FSIZE,
                                  [OXR_OS_THREAD_COUNT] = RLIMIT_NPROC};
#ifdef __APPLE__
  /* There that limit counts processes alone. */
  if (resource == OXR_OS_THREAD_COUNT) return INFINITY;
#endif
  struct rlimit limit;
  if (getrlimit(RESOURCES[resource], &limit) || limit.rlim_cur == RLIM_INFINITY) return INFINITY;
  return (double)limit.rlim_cur;
}
