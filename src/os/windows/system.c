#include "os/windows/system.h"

#include <stdlib.h>
#include <wchar.h>

oxr_os_error oxr_os_last_error(void) {
  switch (GetLastError()) {
  case ERROR_FILE_NOT_FOUND:
  case ERROR_PATH_NOT_FOUND:
  case ERROR_INVALID_DRIVE:
  case ERROR_NOT_READY:
  case ERROR_BAD_NETPATH:
  case ERROR_BAD_NET_NAME:
  case ERROR_BAD_PATHNAME:
  case ERROR_DELETE_PENDING: return ENOENT;
  case ERROR_INVALID_NAME:
  case ERROR_INVALID_PARAMETER: return EINVAL;
  case ERROR_ACCESS_DENIED:
  case ERROR_SHARING_VIOLATION:
  case ERROR_LOCK_VIOLATION:
  case ERROR_USER_MAPPED_FILE: return EACCES;
  case ERROR_WRITE_PROTECT: return EROFS;
  case ERROR_FILE_EXISTS:
  case ERROR_ALREADY_EXISTS: return EEXIST;
  case ERROR_DIRECTORY: return ENOTDIR;
  case ERROR_NOT_SAME_DEVICE: return EXDEV;
  case ERROR_NOT_ENOUGH_MEMORY:
  case ERROR_OUTOFMEMORY:
  case ERROR_COMMITMENT_LIMIT:
  case ERROR_NO_SYSTEM_RESOURCES: return ENOMEM;
  case ERROR_DISK_FULL:
  case ERROR_HANDLE_DISK_FULL:
  case ERROR_DISK_QUOTA_EXCEEDED: return ENOSPC;
  case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
  case ERROR_FILENAME_EXCED_RANGE:
  case ERROR_INSUFFICIENT_BUFFER: return ENAMETOOLONG;
  case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
  case ERROR_BAD_EXE_FORMAT: return ENOEXEC;
  default: return EIO;
  }
}

wchar_t *oxr_os_widen(const char *text) {
  int count = MultiByteToWideChar(CP_UTF8, 0, text, -1, NULL, 0);
  wchar_t *wide = malloc((size_t)count * sizeof *wide);
  if (wide) MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
  return wide;
}

static const wchar_t LONG_FORM[] = L"\\\\?\\", LONG_SHARE[] = L"\\\\?\\UNC\\";

static bool starts_with(const wchar_t *text, const wchar_t *start) {
  return wcsncmp(text, start, wcslen(start)) == 0;
}

bool oxr_os_widen_path(const char *path, oxr_os_wide_path *wide) {
  /* A folder must leave room for a name of 12 characters within it. */
  enum { LONGEST_PLAIN = MAX_PATH - 13, ROOM = OXR_OS_PATH_SIZE - 8 };
  oxr_os_wide_path given;
  if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given.text, ROOM)) return false;
  wchar_t *text = wide->text;
  DWORD length = GetFullPathNameW(given.text, ROOM, text, NULL);
  if (length >= ROOM) SetLastError(ERROR_FILENAME_EXCED_RANGE);
  if (!length || length >= ROOM) return false;
  if (length <= LONGEST_PLAIN || starts_with(text, LONG_FORM)) return true;
  size_t dropped = starts_with(text, L"\\\\") ? 2 : 0;
  const wchar_t *prefix = dropped ? LONG_SHARE : LONG_FORM;
  wmemmove(text + wcslen(prefix), text + dropped, length - dropped + 1);
  wmemcpy(text, prefix, wcslen(prefix));
  return true;
}

bool oxr_os_narrow_path(const wchar_t *wide, char path[OXR_OS_PATH_SIZE]) {
  int start = 0;
  if (starts_with(wide, LONG_SHARE)) {
    wide += wcslen(LONG_SHARE) - 1;
    path[start++] = '/';
  } else if (starts_with(wide, LONG_FORM) && wide[4] && wide[5] == L':') {
    wide += wcslen(LONG_FORM);
  }
  if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path + start, OXR_OS_PATH_SIZE - start, NULL,
                           NULL))
    return false;
  for (char *at = path; *at; at++)
    if (*at == '\\') *at = '/';
  return true;
}

HANDLE oxr_os_open(const char *path, DWORD access, DWORD creation, DWORD flags) {
  oxr_os_wide_path wide;
  if (!oxr_os_widen_path(path, &wide)) return NULL;
  HANDLE file =
      CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                  creation, flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
  return file == INVALID_HANDLE_VALUE ? NULL : file;
}

static bool may_search(wchar_t *folder) {
  wchar_t system[MAX_PATH] = L"";
  size_t length = wcslen(folder);
  if (length > 3 && folder[length - 1] == L'\\') folder[length - 1] = L'\0';
  GetSystemDirectoryW(system, MAX_PATH);
  bool is_absolute = length > 2 && (folder[1] == L':' || starts_with(folder, L"\\\\"));
  return is_absolute && _wcsicmp(folder, system) != 0;
}

bool oxr_os_search_path(const char *name, const wchar_t *ending, oxr_os_wide_path *found) {
  DWORD size = GetEnvironmentVariableW(L"PATH", NULL, 0), length = 0;
  wchar_t *wide = oxr_os_widen(name), *folders = calloc(size + 1, sizeof *folders), *rest;
  DWORD error = wide && folders ? ERROR_FILE_NOT_FOUND : ERROR_OUTOFMEMORY;
  if (wide && folders && GetEnvironmentVariableW(L"PATH", folders, size))
    for (wchar_t *folder = wcstok_s(folders, L";\"", &rest); folder && !length;
         folder = wcstok_s(NULL, L";\"", &rest))
      if (may_search(folder))
        length = SearchPathW(folder, wide, ending, OXR_OS_PATH_SIZE, found->text, NULL);
  free(wide);
  free(folders);
  SetLastError(error);
  return length && length < OXR_OS_PATH_SIZE;
}
