#include "base/machine.h"

#include "base/text.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The limits of the process's control groups, read once. */
static double group_bytes = INFINITY, group_cores = INFINITY;

/* The number at `position` in the file's first line. "max", -1 or no file give infinity. */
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

/* The files of version 2, then those of version 1. fmin ignores the NaN of two infinities. */
static void read_group(const char *folder) {
  group_bytes = fmin(group_bytes, read_number(folder, "memory.max", 0));
  group_cores =
      fmin(group_cores, read_number(folder, "cpu.max", 0) / read_number(folder, "cpu.max", 1));
  group_bytes = fmin(group_bytes, read_number(folder, "memory.limit_in_bytes", 0));
  group_cores = fmin(group_cores, read_number(folder, "cpu.cfs_quota_us", 0) /
                                      read_number(folder, "cpu.cfs_period_us", 0));
}

/* A parent's limit binds its children. A container may see its own group as the root. */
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
      if (!*name || oxr_among(name, "memory cpu")) read_hierarchy(name, group);
  }
  (void)fclose(file);
}

static void load_groups(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_groups);
}

static oxr_limit lesser(oxr_limit a, oxr_limit b) { return b.bytes < a.bytes ? b : a; }

static double process_limit(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) ? INFINITY : (double)limit.rlim_cur;
}

oxr_limit oxr_physical_memory(void) {
  load_groups();
  double machine = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  return lesser((oxr_limit){machine, "the machine's memory"},
                (oxr_limit){group_bytes, "the container"});
}

oxr_limit oxr_memory_limit(void) {
  return lesser(lesser(oxr_physical_memory(), (oxr_limit){process_limit(RLIMIT_DATA), "ulimit -d"}),
                (oxr_limit){process_limit(RLIMIT_AS), "ulimit -v"});
}

/* Both processes map all of it, and need the rest of their address space for other things. */
oxr_limit oxr_shared_memory_limit(void) {
  oxr_limit addresses = {process_limit(RLIMIT_AS) / 4, "a quarter of ulimit -v"};
  return lesser(lesser(oxr_physical_memory(), addresses),
                (oxr_limit){process_limit(RLIMIT_FSIZE), "ulimit -f"});
}

bool oxr_address_space_is_limited(void) {
  return fmin(process_limit(RLIMIT_AS), process_limit(RLIMIT_DATA)) < (double)RLIM_INFINITY;
}

bool oxr_can_map(size_t bytes) {
  void *room =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

bool oxr_can_fill(size_t bytes) {
  enum { WORTH_ASKING = 8 << 20, RESIDENT = 1, SHARED = 2 };
  if (bytes < WORTH_ASKING) return true;
  double pages =
      read_number("/proc/self", "statm", RESIDENT) - read_number("/proc/self", "statm", SHARED);
  double used = isfinite(pages) ? pages * (double)sysconf(_SC_PAGESIZE) : 0;
  return used + (double)bytes <= oxr_physical_memory().bytes;
}

size_t oxr_cores(void) {
  load_groups();
  cpu_set_t allowed;
  int count = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  return (size_t)fmax(fmin(count, ceil(group_cores)), 1);
}

bool oxr_cores_are_limited(void) { return (long)oxr_cores() * 2 <= sysconf(_SC_NPROCESSORS_ONLN); }

void oxr_machine_limits(double *bytes, size_t *cores) {
  *bytes = oxr_physical_memory().bytes;
  *cores = oxr_cores();
}

oxr_limit_words oxr_describe_limits(void) {
  /* Systems set a limit on threads by default, in the thousands. */
  enum { FEW_THREADS = 1024 };
  oxr_limit memory = oxr_memory_limit();
  double file = process_limit(RLIMIT_FSIZE), threads = process_limit(RLIMIT_NPROC);
  char of_files[64] = "", of_threads[48] = "";
  if (file < (double)RLIM_INFINITY)
    (void)snprintf(of_files, sizeof of_files, ", ulimit -f files of %s", oxr_spell_size(file).text);
  if (threads < FEW_THREADS)
    (void)snprintf(of_threads, sizeof of_threads, ", ulimit -u %d threads", (int)threads);
  oxr_limit_words words;
  (void)snprintf(words.text, sizeof words.text, "%s allows %s%s%s", memory.source,
                 oxr_spell_size(memory.bytes).text, of_files, of_threads);
  return words;
}

bool oxr_is_shortage(int cause) {
  return cause == ENOMEM || cause == ENOSPC || cause == EDQUOT || cause == EFBIG ||
         cause == EMFILE || cause == ENFILE;
}

bool oxr_tells_of_shortage(const char *message) {
  static const char *const SIGNS[] = {
      /* C++, Python and the dynamic loader */
      "bad_alloc", "MemoryError", "can't start new thread", "failed to map segment",
      "cannot map zero-fill pages",
      /* The C library */
      "Cannot allocate memory", "Resource temporarily unavailable", "No space left on device",
      "Disk quota exceeded", "File too large", "Too many open files",
      /* ONNX Runtime, PyTorch and CUDA */
      "Failed to allocate memory", "pthread_create failed", "can't allocate memory",
      "out of memory", "STATUS_ALLOC_FAILED"};
  for (size_t i = 0; i < OXR_COUNT(SIGNS); i++)
    if (strcasestr(message, SIGNS[i])) return true;
  return false;
}
