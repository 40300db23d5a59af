#include "os/writing.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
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

oxr_os_error oxr_os_create(const char *path, FILE **file) {
  *file = fopen(path, "wbxe");
  return *file ? 0 : errno;
}

oxr_os_error oxr_os_open_to_append(const char *path, FILE **file) {
  *file = fopen(path, "abe");
  return *file ? 0 : errno;
}

void oxr_os_copy_permissions(FILE *file, const char *path) {
  struct stat facts;
  if (stat(path, &facts) == 0) fchmod(fileno(file), (facts.st_mode & 0777) | S_IWUSR);
}

oxr_os_error oxr_os_copy_contents(FILE *file, const char *path) {
  int source = open(path, O_RDONLY | O_CLOEXEC);
  if (source < 0) return errno;
  ssize_t copied = 1;
  while (copied > 0) copied = copy_file_range(source, NULL, fileno(file), NULL, 1 << 30, 0);
  oxr_os_error failure = copied < 0 ? errno : 0;
  close(source);
  return failure;
}

oxr_os_error oxr_os_sync(FILE *file) {
  if (fflush(file)) return errno;
  /* EINVAL means that this kind of file cannot be synchronized. */
  return fsync(fileno(file)) && errno != EINVAL ? errno : 0;
}
