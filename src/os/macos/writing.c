/* macOS has no file that gets its name later. */
#include "os/writing.h"

FILE *oxr_os_create_nameless(const char *path) {
  (void)path;
  return NULL;
}

oxr_os_error oxr_os_give_name(FILE *file, const char *path) {
  (void)file, (void)path;
  return ENOTSUP;
}
