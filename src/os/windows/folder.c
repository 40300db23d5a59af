#include "os/folder.h"

#include "os/windows/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool oxr_os_absolute_path(const char *path, char absolute[OXR_OS_PATH_SIZE]) {
  oxr_os_wide_path wide;
  return oxr_os_widen_path(path, &wide) && oxr_os_narrow_path(wide.text, absolute);
}

oxr_os_error oxr_os_make_folder(const char *path) {
  oxr_os_wide_path wide;
  if (oxr_os_widen_path(path, &wide) && CreateDirectoryW(wide.text, NULL)) return 0;
  oxr_os_error failure = oxr_os_last_error();
  return oxr_os_exists(path) ? EEXIST : failure;
}

void oxr_os_remove_folder(const char *path) {
  oxr_os_wide_path wide;
  if (oxr_os_widen_path(path, &wide)) RemoveDirectoryW(wide.text);
}

uint64_t oxr_os_free_space(const char *folder) {
  oxr_os_wide_path wide;
  ULARGE_INTEGER bytes;
  return oxr_os_widen_path(folder, &wide) && GetDiskFreeSpaceExW(wide.text, &bytes, NULL, NULL)
             ? bytes.QuadPart
             : UINT64_MAX;
}

struct oxr_os_folder {
  oxr_os_file_info info;
  HANDLE search, lock;
  bool has_entry;
  WIN32_FIND_DATAW entry;
  char name[OXR_OS_PATH_SIZE];
};

static oxr_os_error start_search(const char *path, oxr_os_folder *self) {
  oxr_os_error failure = oxr_os_path_info(path, &self->info);
  if (failure) return failure;
  if (self->info.kind != OXR_OS_FOLDER) return ENOTDIR;
  oxr_os_wide_path pattern;
  if (snprintf(self->name, sizeof self->name, "%s/*", path) >= OXR_OS_PATH_SIZE)
    return ENAMETOOLONG;
  if (!oxr_os_widen_path(self->name, &pattern)) return oxr_os_last_error();
  self->search =
      FindFirstFileExW(pattern.text, FindExInfoBasic, &self->entry, FindExSearchNameMatch, NULL, 0);
  self->has_entry = self->search != INVALID_HANDLE_VALUE;
  /* An empty drive has not even the entry for itself. */
  return self->has_entry || GetLastError() == ERROR_FILE_NOT_FOUND ? 0 : oxr_os_last_error();
}

oxr_os_error oxr_os_open_folder(const char *path, oxr_os_folder **folder) {
  oxr_os_folder *self = calloc(1, sizeof *self);
  oxr_os_error failure = self ? start_search(path, self) : ENOMEM;
  if (failure) free(self);
  *folder = failure ? NULL : self;
  return failure;
}

void oxr_os_close_folder(void *folder) {
  oxr_os_folder *self = folder;
  if (self->search != INVALID_HANDLE_VALUE) FindClose(self->search);
  if (self->lock) CloseHandle(self->lock);
  free(self);
}

const char *oxr_os_next_name(oxr_os_folder *self) {
  while (self->has_entry) {
    bool is_named = oxr_os_narrow_path(self->entry.cFileName, self->name);
    self->has_entry = FindNextFileW(self->search, &self->entry);
    if (is_named && strcmp(self->name, ".") != 0 && strcmp(self->name, "..") != 0)
      return self->name;
  }
  return NULL;
}

/* A folder cannot be locked. The lock is an object that is named after the folder, and exists for
 * as long as its maker holds it. */
oxr_os_error oxr_os_try_lock_folder(oxr_os_folder *self) {
  char name[80];
  (void)snprintf(name, sizeof name, "Global\\onnxray-folder-%" PRIx64 "-%" PRIx64, self->info.disk,
                 self->info.number);
  HANDLE lock = CreateMutexA(NULL, FALSE, name);
  /* Another user's object is denied. */
  if (!lock) return GetLastError() == ERROR_ACCESS_DENIED ? EWOULDBLOCK : oxr_os_last_error();
  if (GetLastError() == ERROR_ALREADY_EXISTS) {
    CloseHandle(lock);
    return EWOULDBLOCK;
  }
  self->lock = lock;
  return 0;
}
