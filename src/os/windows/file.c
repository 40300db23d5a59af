#include "os/file.h"

#include "os/folder.h"
#include "os/path.h"
#include "os/windows/system.h"

#include <stdatomic.h>
#include <stdio.h>
#include <wchar.h>
#include <winioctl.h>

/* Other reparse points, such as the files of OneDrive, are no links. */
static bool is_link(HANDLE file) {
  FILE_ATTRIBUTE_TAG_INFO facts;
  return GetFileInformationByHandleEx(file, FileAttributeTagInfo, &facts, sizeof facts) &&
         IsReparseTagNameSurrogate(facts.ReparseTag);
}

oxr_os_error oxr_os_handle_info(oxr_os_handle handle, oxr_os_file_info *info) {
  HANDLE file = oxr_os_unwrap(handle);
  DWORD type = GetFileType(file);
  *info = (oxr_os_file_info){type == FILE_TYPE_PIPE ? OXR_OS_PIPE : OXR_OS_DEVICE};
  if (type != FILE_TYPE_DISK) return 0;
  BY_HANDLE_FILE_INFORMATION facts;
  info->kind = OXR_OS_MISSING;
  if (!GetFileInformationByHandle(file, &facts)) return oxr_os_last_error();
  DWORD attributes = facts.dwFileAttributes;
  *info = (oxr_os_file_info){
      attributes & FILE_ATTRIBUTE_DIRECTORY ? OXR_OS_FOLDER : OXR_OS_PLAIN_FILE,
      (uint64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow, facts.dwVolumeSerialNumber,
      (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow};
  /* On ReFS, as on a Dev Drive, only the long number is unique. */
  FILE_ID_INFO id;
  uint64_t halves[2];
  if (GetFileInformationByHandleEx(file, FileIdInfo, &id, sizeof id)) {
    memcpy(halves, &id.FileId, sizeof halves);
    info->number = halves[0] ^ halves[1] * 0x9E3779B97F4A7C15;
  }
  if (attributes & FILE_ATTRIBUTE_REPARSE_POINT && is_link(file)) info->kind = OXR_OS_LINK;
  return 0;
}

static oxr_os_error describe(const char *path, DWORD flags, oxr_os_file_info *info) {
  HANDLE file = oxr_os_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, flags);
  *info = (oxr_os_file_info){OXR_OS_MISSING};
  if (!file) return oxr_os_last_error();
  oxr_os_error failure = oxr_os_handle_info(oxr_os_wrap(file), info);
  CloseHandle(file);
  if (failure || info->kind != OXR_OS_PLAIN_FILE || path[oxr_os_folder_length(path)])
    return failure;
  /* With a final separator, it can only be a folder. */
  info->kind = OXR_OS_MISSING;
  return ENOTDIR;
}

oxr_os_error oxr_os_path_info(const char *path, oxr_os_file_info *info) {
  return describe(path, 0, info);
}

oxr_os_error oxr_os_link_info(const char *path, oxr_os_file_info *info) {
  return describe(path, FILE_FLAG_OPEN_REPARSE_POINT, info);
}

static bool passes_a_link(char *path) {
  for (char *slash = path + oxr_os_root_length(path); (slash = strchr(slash, '/')); slash++) {
    *slash = '\0';
    bool is_found = oxr_os_link_kind(path) == OXR_OS_LINK;
    *slash = '/';
    if (is_found) return true;
  }
  return oxr_os_link_kind(path) == OXR_OS_LINK;
}

bool oxr_os_real_path(const char *path, char real[OXR_OS_PATH_SIZE]) {
  HANDLE file = oxr_os_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, 0);
  if (!file) return false;
  oxr_os_wide_path wide;
  DWORD length = GetFinalPathNameByHandleW(file, wide.text, OXR_OS_PATH_SIZE, VOLUME_NAME_DOS);
  CloseHandle(file);
  if (length) return length < OXR_OS_PATH_SIZE && oxr_os_narrow_path(wide.text, real);
  /* Some drivers, as those of RAM disks, cannot name an open file. */
  return oxr_os_absolute_path(path, real) && !passes_a_link(real);
}

/* What Windows stores for a symbolic link. The offsets and sizes are in bytes, within `names`. */
typedef struct link_data {
  ULONG tag;
  USHORT size, reserved, target_offset, target_size, shown_offset, shown_size;
  ULONG flags;
  wchar_t names[MAXIMUM_REPARSE_DATA_BUFFER_SIZE / sizeof(wchar_t)];
} link_data;

bool oxr_os_read_link(const char *path, char target[OXR_OS_PATH_SIZE]) {
  HANDLE file =
      oxr_os_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) return false;
  link_data link;
  DWORD size;
  bool found =
      DeviceIoControl(file, FSCTL_GET_REPARSE_POINT, NULL, 0, &link, sizeof link, &size, NULL);
  CloseHandle(file);
  if (!found || link.tag != IO_REPARSE_TAG_SYMLINK ||
      (size_t)link.target_offset + link.target_size >= sizeof link.names)
    return false;
  wchar_t *name = link.names + link.target_offset / sizeof *name;
  name[link.target_size / sizeof *name] = L'\0';
  /* An absolute target starts with the kernel's spelling of the long form's prefix. */
  if (wcsncmp(name, L"\\??\\", 4) == 0) name[1] = L'\\';
  return oxr_os_narrow_path(name, target);
}

oxr_os_error oxr_os_open_to_read(const char *path, oxr_os_handle *file) {
  /* Writers stay allowed: a data file is opened to be flushed while a model still maps it. */
  HANDLE opened = oxr_os_open(path, GENERIC_READ, OPEN_EXISTING, 0);
  *file = oxr_os_wrap(opened);
  if (opened) return 0;
  /* No file can have a name that is invalid. */
  return GetLastError() == ERROR_INVALID_NAME ? ENOENT : oxr_os_last_error();
}

oxr_os_error oxr_os_read(oxr_os_handle file, void *data, size_t size, size_t *got) {
  DWORD moved = 0;
  bool done = ReadFile(oxr_os_unwrap(file), data, oxr_os_part_of(size), &moved, NULL);
  *got = moved;
  return done || GetLastError() == ERROR_BROKEN_PIPE ? 0 : oxr_os_last_error();
}

void oxr_os_close(oxr_os_handle handle) { CloseHandle(oxr_os_unwrap(handle)); }

static oxr_os_error move(const char *from, const char *to, DWORD flags) {
  oxr_os_wide_path source, target;
  return oxr_os_widen_path(from, &source) && oxr_os_widen_path(to, &target) &&
                 MoveFileExW(source.text, target.text, flags)
             ? 0
             : oxr_os_last_error();
}

/* A file that is open or mapped can be neither replaced nor removed at once. It can be renamed, and
 * be told to vanish when it is last closed. */
static bool move_aside(const char *path, char aside[OXR_OS_PATH_SIZE]) {
  static atomic_uint serial;
  return snprintf(aside, OXR_OS_PATH_SIZE, "%s.%lu-%u.old", path, GetCurrentProcessId(), serial++) <
             OXR_OS_PATH_SIZE &&
         !move(path, aside, 0);
}

static bool remove_when_closed(const char *path) {
  HANDLE file = oxr_os_open(path, DELETE, OPEN_EXISTING,
                            FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
  return file && CloseHandle(file);
}

static bool is_read_only(const char *path) {
  oxr_os_wide_path wide;
  return oxr_os_widen_path(path, &wide) && GetFileAttributesW(wide.text) & FILE_ATTRIBUTE_READONLY;
}

static oxr_os_error replace(const char *from, const char *to) {
  oxr_os_error failure = move(from, to, MOVEFILE_REPLACE_EXISTING);
  char aside[OXR_OS_PATH_SIZE];
  if (failure != EACCES || oxr_os_path_kind(to) != OXR_OS_PLAIN_FILE || is_read_only(to) ||
      !move_aside(to, aside))
    return failure;
  failure = move(from, to, 0);
  if (failure)
    (void)move(aside, to, 0);
  else
    remove_when_closed(aside);
  return failure;
}

/* A virus scanner or an indexer holds a new file for a moment. */
static oxr_os_error rename_patiently(const char *from, const char *to, bool replaces) {
  enum { TRIES = 100, MILLISECONDS_BETWEEN = 30 };
  for (int tries = 1;; tries++) {
    oxr_os_error failure = replaces ? replace(from, to) : move(from, to, 0);
    if (failure != EACCES || tries == TRIES) return failure;
    Sleep(MILLISECONDS_BETWEEN);
  }
}

oxr_os_error oxr_os_rename(const char *from, const char *to) {
  return rename_patiently(from, to, true);
}

oxr_os_error oxr_os_rename_as_new(const char *from, const char *to) {
  return rename_patiently(from, to, false);
}

void oxr_os_remove_file(const char *path) {
  char aside[OXR_OS_PATH_SIZE];
  if (oxr_os_link_kind(path) == OXR_OS_FOLDER || !move_aside(path, aside)) return;
  if (!remove_when_closed(aside)) (void)move(aside, path, 0);
}
