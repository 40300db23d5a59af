#include "os/machine.h"

#include "os/windows/system.h"

#include <math.h>
#include <psapi.h>

double oxr_os_installed_memory(void) {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return (double)status.ullTotalPhys;
}

/* A container is a job. */
double oxr_os_container_memory(void) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
  if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL))
    return INFINITY;
  DWORD limits = job.BasicLimitInformation.LimitFlags;
  return fmin(limits & JOB_OBJECT_LIMIT_JOB_MEMORY ? (double)job.JobMemoryLimit : INFINITY,
              limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY ? (double)job.ProcessMemoryLimit : INFINITY);
}

/* The first figure also counts pages that were never touched, and the second those of files. */
double oxr_os_private_memory(void) {
  PROCESS_MEMORY_COUNTERS usage;
  if (!K32GetProcessMemoryInfo(GetCurrentProcess(), &usage, sizeof usage)) return 0;
  return fmin((double)usage.PagefileUsage, (double)usage.WorkingSetSize);
}

size_t oxr_os_installed_cores(void) {
  DWORD count = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  return count ? count : 1;
}

size_t oxr_os_usable_cores(void) {
  DWORD_PTR allowed, all;
  bool is_narrowed =
      GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed && allowed != all;
  return is_narrowed ? (size_t)__builtin_popcountll(allowed) : oxr_os_installed_cores();
}

double oxr_os_process_limit(oxr_os_resource resource) {
  (void)resource;
  return INFINITY;
}
