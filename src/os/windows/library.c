#include "os/library.h"

#include "os/path.h"
#include "os/thread.h"
#include "os/windows/system.h"

#include <stdio.h>

static _Thread_local char problem[OXR_OS_PATH_SIZE + 256];

static bool locate(const char *path, oxr_os_wide_path *wide) {
  return oxr_os_folder_length(path) ? oxr_os_widen_path(path, wide)
                                    : oxr_os_search_path(path, NULL, wide);
}

static const char *cause_of(const char *path, DWORD error) {
  if (error == ERROR_BAD_EXE_FORMAT) return "it is no library for this processor";
  if (error != ERROR_MOD_NOT_FOUND && error != ERROR_FILE_NOT_FOUND) return "it does not load";
  return oxr_os_exists(path) ? "a library that it needs is missing, perhaps Microsoft's Visual C++ "
                               "Redistributable"
                             : "no such file";
}

oxr_os_library *oxr_os_load_library(const char *path) {
  oxr_os_wide_path wide;
  /* With this flag, the libraries that it needs are looked for beside it. */
  HMODULE library =
      locate(path, &wide) ? LoadLibraryExW(wide.text, NULL, LOAD_WITH_ALTERED_SEARCH_PATH) : NULL;
  DWORD error = GetLastError();
  if (!library)
    (void)snprintf(problem, sizeof problem, "%s: %s (error %lu)", path, cause_of(path, error),
                   error);
  return (oxr_os_library *)library;
}

/* Libraries count the machine's cores here, whatever the process may use. */
oxr_os_library *oxr_os_load_library_on_one_core(const char *path) {
  return oxr_os_load_library(path);
}

oxr_os_library *oxr_os_loaded_library(const char *path) {
  oxr_os_wide_path wide;
  HMODULE library;
  return locate(path, &wide) && GetModuleHandleExW(0, wide.text, &library)
             ? (oxr_os_library *)library
             : NULL;
}

const char *oxr_os_library_error(void) { return problem; }

void *oxr_os_find_symbol(oxr_os_library *library, const char *name) {
  return (void *)GetProcAddress((HMODULE)library, name);
}

static const char *own_folder;

static void find_own_folder(void) {
  static char path[OXR_OS_PATH_SIZE];
  char named[OXR_OS_PATH_SIZE];
  oxr_os_wide_path wide;
  HMODULE own;
  if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (const wchar_t *)&own_folder,
                          &own) ||
      !GetModuleFileNameW(own, wide.text, OXR_OS_PATH_SIZE) ||
      !oxr_os_narrow_path(wide.text, named) || !oxr_os_real_path(named, path))
    return;
  *strrchr(path, '/') = '\0';
  own_folder = path;
}

const char *oxr_os_own_folder(void) {
  static oxr_os_once once;
  oxr_os_call_once(&once, find_own_folder);
  return own_folder;
}
