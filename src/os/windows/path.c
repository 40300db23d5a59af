#include "os/path.h"

#include "os/windows/system.h"

#include <ctype.h>

size_t oxr_os_root_length(const char *path) {
  if (isalpha((unsigned char)path[0]) && path[1] == ':') return 2 + oxr_os_is_separator(path[2]);
  if (!oxr_os_is_separator(path[0])) return 0;
  if (!oxr_os_is_separator(path[1])) return 1;
  /* A server and its share, or ? and a drive. */
  size_t length = 2;
  for (int part = 0; part < 2; part++) {
    length += strcspn(path + length, OXR_OS_SEPARATORS);
    length += path[length] != '\0';
  }
  return length;
}

bool oxr_os_is_ordinary_path(const char *path) {
  HANDLE file = oxr_os_open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, 0);
  if (!file) return false;
  wchar_t name[MAX_PATH];
  DWORD length = GetFinalPathNameByHandleW(file, name, MAX_PATH, VOLUME_NAME_DOS);
  CloseHandle(file);
  return length && length < MAX_PATH;
}

void *oxr_os_native_path(const char *path) {
  oxr_os_wide_path wide;
  return oxr_os_widen_path(path, &wide) ? _wcsdup(wide.text) : NULL;
}
