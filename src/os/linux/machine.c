#include "os/machine.h"

#include "os/memory.h"
#include "os/thread.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The limits of the process's control groups, read once. */
static double group_bytes = INFINITY, group_cores = INFINITY;

/* Reads the number at `position` in the file's first line. "max", -1 or no file give infinity. */
static double read_number(const char *folder, const char *name, int position) {
  char path[PATH_MAX + 64], line[64] = "", *rest = line;
  (void)snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return INFINITY;
  long long number = 0;
  if (fgets(line, sizeof line, file))
    for (int i = 0; i <= position; i++) number = strtoll(rest, &rest, 10);
  (void)fclose(file);
  return number > 0 ? (double)number : INFINITY;
}

/* Reads the limits of one group, in the files of cgroup version 2 and then version 1. fmin ignores
 * the NaN of two infinities. */
static void read_group(const char *folder) {
  group_bytes = fmin(group_bytes, read_number(folder, "memory.max", 0));
  group_cores =
      fmin(group_cores, read_number(folder, "cpu.max", 0) / read_number(folder, "cpu.max", 1));
  group_bytes = fmin(group_bytes, read_number(folder, "memory.limit_in_bytes", 0));
  group_cores = fmin(group_cores, read_number(folder, "cpu.cfs_quota_us", 0) /
                                      read_number(folder, "cpu.cfs_period_us", 0));
}

/* Reads a group and all groups above it, since their limits apply to it too. That includes the
 * root, because a container may see its own group there. */
static void read_hierarchy(const char *controller, const char *group) {
  char folder[PATH_MAX];
  int root = snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s", controller);
  (void)snprintf(folder + root, sizeof folder - (size_t)root, "%s", group);
  for (char *slash = folder + strlen(folder); slash; slash = strrchr(folder + root, '/')) {
    *slash = '\0';
    read_group(folder);
  }
}

/* Each line is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2. */
static void read_groups(void) {
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return;
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    char *group = line;
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (!group) continue;
    group[strcspn(group, "\n")] = '\0';
    for (const char *name; (name = strsep(&controllers, ","));)
      if (!*name || strcmp(name, "memory") == 0 || strcmp(name, "cpu") == 0)
        read_hierarchy(name, group);
  }
  (void)fclose(file);
}

static void load_groups(void) {
  static oxr_os_once once;
  oxr_os_call_once(&once, read_groups);
}

double oxr_os_container_memory(void) {
  load_groups();
  return group_bytes;
}

double oxr_os_private_memory(void) {
  enum { RESIDENT = 1, SHARED = 2 };
  double pages =
      read_number("/proc/self", "statm", RESIDENT) - read_number("/proc/self", "statm", SHARED);
  return isfinite(pages) ? pages * (double)oxr_os_page_size() : 0;
}

size_t oxr_os_usable_cores(void) {
  load_groups();
  cpu_set_t allowed;
  int count = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  return (size_t)fmax(fmin(count, ceil(group_cores)), 1);
}
