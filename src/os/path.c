#include "os/path.h"

size_t oxr_os_folder_length(const char *path) {
  size_t root = oxr_os_root_length(path), length = strlen(path);
  while (length > root && !oxr_os_is_separator(path[length - 1])) length--;
  return length;
}
