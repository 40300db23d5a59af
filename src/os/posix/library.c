#include "os/library.h"

#include "os/posix/system.h"

#include <dlfcn.h>

oxr_os_library *oxr_os_load_library(const char *path) {
  char room[PATH_MAX];
  return dlopen(oxr_os_library_name(path, room), RTLD_NOW | RTLD_LOCAL);
}

oxr_os_library *oxr_os_loaded_library(const char *path) {
  char room[PATH_MAX];
  return dlopen(oxr_os_library_name(path, room), RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
}

const char *oxr_os_library_error(void) { return dlerror(); }

void *oxr_os_find_symbol(oxr_os_library *library, const char *name) { return dlsym(library, name); }
