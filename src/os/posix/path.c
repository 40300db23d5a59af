#include "os/path.h"

size_t oxr_os_root_length(const char *path) { return *path == '/'; }

bool oxr_os_is_ordinary_path(const char *path) {
  (void)path;
  return true;
}

void *oxr_os_native_path(const char *path) { return strdup(path); }
