#include "os/writing.h"

#include "os/posix/system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static oxr_os_error open_stream(const char *path, int flags, const char *mode, FILE **file) {
  int descriptor = open(path, flags | O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  *file = descriptor < 0 ? NULL : fdopen(descriptor, mode);
  oxr_os_error failure = *file ? 0 : errno;
  if (failure && descriptor >= 0) close(descriptor);
  return failure;
}

oxr_os_error oxr_os_create(const char *path, FILE **file) {
  return open_stream(path, O_EXCL, "wb", file);
}

oxr_os_error oxr_os_open_to_append(const char *path, FILE **file) {
  return open_stream(path, O_APPEND, "ab", file);
}

void oxr_os_copy_permissions(FILE *file, const char *path) {
  struct stat facts;
  if (stat(path, &facts) == 0) fchmod(fileno(file), (facts.st_mode & 0777) | S_IWUSR);
}

oxr_os_error oxr_os_copy_contents(FILE *file, const char *path) {
  int source = open(path, O_RDONLY | O_CLOEXEC);
  if (source < 0) return errno;
  oxr_os_error failure = oxr_os_copy_file(source, fileno(file));
  close(source);
  return failure;
}

oxr_os_error oxr_os_sync(FILE *file) {
  if (fflush(file)) return errno;
  /* EINVAL means that this kind of file cannot be synchronized. */
  return oxr_os_flush_to_disk(fileno(file)) && errno != EINVAL ? errno : 0;
}
