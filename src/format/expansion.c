#include "format/expansion.h"

#include "tensor/tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* The real files that expand most hold a decoder's empty cache, a few GB of zeros. */
static const double LARGEST_EXPANSION = 32e9;

/* Not worth asking the system about. */
static const double SMALL_EXPANSION = 1e6;

static double process_limit(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) ? LARGEST_EXPANSION : (double)limit.rlim_cur;
}

/* A container sees its own control group as the root. 0 if that has no limit. */
static double container_limit(void) {
  FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
  if (!file) file = fopen("/sys/fs/cgroup/memory/memory.limit_in_bytes", "re");
  if (!file) return 0;
  char line[32];
  double limit = fgets(line, sizeof line, file) ? (double)strtoull(line, NULL, 10) : 0;
  (void)fclose(file);
  return limit;
}

oxr_status oxr_check_expansion(double size, const char *subject, const char *advice,
                               oxr_error *error) {
  if (size <= SMALL_EXPANSION) return OXR_OK;
  const struct {
    double size;
    const char *source;
  } limits[] = {{process_limit(RLIMIT_DATA), " that ulimit -d sets"},
                {process_limit(RLIMIT_AS), " that ulimit -v sets"},
                {container_limit(), " that the container sets"},
                {(double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
                 " that the machine's memory sets"}};
  double limit = LARGEST_EXPANSION;
  const char *source = "";
  for (size_t i = 0; i < OXR_COUNT(limits); i++) {
    if (limits[i].size <= 0 || limits[i].size >= limit) continue;
    limit = limits[i].size;
    source = limits[i].source;
  }
  if (size <= limit) return OXR_OK;
  return OXR_FAIL(error, OXR_LIMIT, "%s would take %.4g GB, past the limit of %.3g GB%s; %s",
                  subject, size / 1e9, limit / 1e9, source, advice);
}

oxr_status oxr_check_rank(size_t rank, oxr_error *error) {
  if (rank <= OXR_MAX_RANK) return OXR_OK;
  return OXR_FAIL(error, OXR_LIMIT, "its rank passes the limit of %d; give it fewer axes",
                  OXR_MAX_RANK);
}
