#include "os/file.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(PATH_MAX <= OXR_OS_PATH_SIZE, "realpath may write PATH_MAX bytes");

static oxr_os_file_kind kind_of(mode_t mode) {
  switch (mode & S_IFMT) {
  case S_IFREG: return OXR_OS_PLAIN_FILE;
  case S_IFDIR: return OXR_OS_FOLDER;
  case S_IFLNK: return OXR_OS_LINK;
  case S_IFIFO: return OXR_OS_PIPE;
  default: return OXR_OS_DEVICE;
  }
}

/* `result` is that of the call which filled `facts`. */
static oxr_os_error describe(int result, const struct stat *facts, oxr_os_file_info *info) {
  *info = (oxr_os_file_info){OXR_OS_MISSING};
  if (result) return errno;
  *info = (oxr_os_file_info){kind_of(facts->st_mode), (uint64_t)facts->st_size,
                             (uint64_t)facts->st_dev, facts->st_ino};
  return 0;
}

oxr_os_error oxr_os_path_info(const char *path, oxr_os_file_info *info) {
  struct stat facts;
  return describe(stat(path, &facts), &facts, info);
}

oxr_os_error oxr_os_link_info(const char *path, oxr_os_file_info *info) {
  struct stat facts;
  return describe(lstat(path, &facts), &facts, info);
}

oxr_os_error oxr_os_handle_info(oxr_os_handle file, oxr_os_file_info *info) {
  struct stat facts;
  return describe(fstat(file, &facts), &facts, info);
}

bool oxr_os_real_path(const char *path, char real[OXR_OS_PATH_SIZE]) {
  return realpath(path, real) != NULL;
}

bool oxr_os_read_link(const char *path, char target[OXR_OS_PATH_SIZE]) {
  ssize_t size = readlink(path, target, OXR_OS_PATH_SIZE - 1);
  if (size < 0) return false;
  target[size] = '\0';
  return true;
}

oxr_os_error oxr_os_open_to_read(const char *path, oxr_os_handle *file) {
  *file = open(path, O_RDONLY | O_CLOEXEC);
  return *file < 0 ? errno : 0;
}

oxr_os_error oxr_os_read(oxr_os_handle file, void *data, size_t size, size_t *got) {
  ssize_t result;
  do result = read(file, data, size < INT_MAX ? size : INT_MAX);
  while (result < 0 && errno == EINTR);
  *got = result < 0 ? 0 : (size_t)result;
  return result < 0 ? errno : 0;
}

void oxr_os_close(oxr_os_handle handle) { close(handle); }

oxr_os_error oxr_os_rename(const char *from, const char *to) {
  return rename(from, to) ? errno : 0;
}

oxr_os_error oxr_os_rename_as_new(const char *from, const char *to) {
  /* Unlike a rename, a link never replaces a file. */
  if (link(from, to)) return errno == EEXIST ? EEXIST : oxr_os_rename(from, to);
  unlink(from);
  return 0;
}

void oxr_os_remove_file(const char *path) { unlink(path); }
