#include "os/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A process cannot be confined to some of the cores. */
oxr_os_library *oxr_os_load_library_on_one_core(const char *path) {
  return oxr_os_load_library(path);
}

static const char *own_folder;

/* This runs at load time, because the file's name may be relative to a current folder that the
 * program changes later. */
__attribute__((constructor)) static void find_own_folder(void) {
  static char path[PATH_MAX];
  Dl_info own;
  if (!dladdr((void *)find_own_folder, &own) || !realpath(own.dli_fname, path)) return;
  *strrchr(path, '/') = '\0';
  own_folder = path;
}

const char *oxr_os_own_folder(void) { return own_folder; }
