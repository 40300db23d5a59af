#include "os/writing.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

FILE *oxr_os_create_nameless(const char *path) {
  /* Without /proc, the file could not be given a name later. */
  if (access("/proc/self/fd", X_OK)) return NULL;
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s", path) >= (int)sizeof folder) return NULL;
  int descriptor = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor < 0) return NULL;
  FILE *file = fdopen(descriptor, "wb");
  if (!file) close(descriptor);
  return file;
}

oxr_os_error oxr_os_give_name(FILE *file, const char *path) {
  char link[32];
  (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fileno(file));
  return linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) ? errno : 0;
}
