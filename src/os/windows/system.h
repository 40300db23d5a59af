/* What all code for Windows shares: handles, errors, and text in UTF-16. */
#pragma once

#include "os/file.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static inline HANDLE oxr_os_unwrap(oxr_os_handle handle) { return LongToHandle(handle); }
static inline oxr_os_handle oxr_os_wrap(HANDLE handle) { return HandleToLong(handle); }

/* The most that one call reads or writes. */
static inline DWORD oxr_os_part_of(size_t size) { return size < 1U << 30 ? (DWORD)size : 1U << 30; }

/* The value of errno that is closest to this thread's last error; never 0. */
oxr_os_error oxr_os_last_error(void);

typedef struct oxr_os_wide_path {
  wchar_t text[OXR_OS_PATH_SIZE];
} oxr_os_wide_path;

/* Spells a path absolute and with backslashes, in the form that passes the limit of 260 characters
 * if it is near that. After false, the thread's last error tells why. */
bool oxr_os_widen_path(const char *path, oxr_os_wide_path *wide);
/* Spells a path in UTF-8, with forward slashes and without that form's prefix. */
bool oxr_os_narrow_path(const wchar_t *wide, char path[OXR_OS_PATH_SIZE]);
/* Converts any text. Free the result; NULL when out of memory. */
wchar_t *oxr_os_widen(const char *text);

/* Opens a file or a folder, and lets others read, write, rename and remove it meanwhile. It gives
 * NULL after a failure, and the thread's last error tells why. */
HANDLE oxr_os_open(const char *path, DWORD access, DWORD creation, DWORD flags);

/* Finds a program or a library with this bare name on PATH, but neither in the current folder nor
 * in Windows' own, which has an old ONNX Runtime. */
bool oxr_os_search_path(const char *name, const wchar_t *ending, oxr_os_wide_path *found);
