#include "os/folder.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool oxr_os_absolute_path(const char *path, char absolute[OXR_OS_PATH_SIZE]) {
  *absolute = '\0';
  if (*path != '/' && !getcwd(absolute, OXR_OS_PATH_SIZE)) return false;
  size_t start = strlen(absolute), room = OXR_OS_PATH_SIZE - start;
  return (size_t)snprintf(absolute + start, room, "%s%s", start ? "/" : "", path) < room;
}

oxr_os_error oxr_os_make_folder(const char *path) {
  /* macOS says of the root that it is a folder. */
  return !mkdir(path, 0777) ? 0 : errno == EISDIR ? EEXIST : errno;
}

void oxr_os_remove_folder(const char *path) { rmdir(path); }

oxr_os_error oxr_os_open_folder(const char *path, oxr_os_folder **folder) {
  *folder = (oxr_os_folder *)opendir(path);
  return *folder ? 0 : errno;
}

void oxr_os_close_folder(void *folder) {
  /* Closing alone would leave the lock with any child of a fork. */
  flock(dirfd(folder), LOCK_UN);
  closedir(folder);
}

const char *oxr_os_next_name(oxr_os_folder *folder) {
  for (const struct dirent *entry; (entry = readdir((DIR *)folder));)
    if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) return entry->d_name;
  return NULL;
}

oxr_os_error oxr_os_try_lock_folder(oxr_os_folder *folder) {
  return flock(dirfd((DIR *)folder), LOCK_EX | LOCK_NB) ? errno : 0;
}
