#include "os/machine.h"

#include <libproc.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

double oxr_os_container_memory(void) { return INFINITY; }

double oxr_os_private_memory(void) {
  struct rusage_info_v0 usage;
  if (proc_pid_rusage(getpid(), RUSAGE_INFO_V0, (rusage_info_t *)&usage)) return 0;
  return (double)usage.ri_phys_footprint;
}

size_t oxr_os_usable_cores(void) { return oxr_os_installed_cores(); }
