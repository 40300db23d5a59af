#include "os/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

oxr_os_library *oxr_os_load_library_on_one_core(const char *path) {
  cpu_set_t allowed, one;
  CPU_ZERO(&one);
  CPU_SET((size_t)sched_getcpu(), &one);
  bool narrowed =
      !sched_getaffinity(0, sizeof allowed, &allowed) && !sched_setaffinity(0, sizeof one, &one);
  oxr_os_library *library = oxr_os_load_library(path);
  if (narrowed) sched_setaffinity(0, sizeof allowed, &allowed);
  return library;
}

static const char *own_folder;

/* This runs at load time, because the library's name may be relative to a current folder that the
 * program changes later. */
__attribute__((constructor)) static void find_own_folder(void) {
  static char path[PATH_MAX];
  Dl_info own, program;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  bool shared = dladdr(path, &own) && dladdr((void *)getauxval(AT_ENTRY), &program) &&
                own.dli_fbase != program.dli_fbase;
  if (!realpath(shared ? own.dli_fname : "/proc/self/exe", path)) return;
  *strrchr(path, '/') = '\0';
  own_folder = path;
}

const char *oxr_os_own_folder(void) { return own_folder; }
