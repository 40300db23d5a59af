/* How the system spells paths, and names its programs and libraries.
 *
 * Paths are UTF-8 on every system, and / always separates their parts. A path that this layer gives
 * has no other separator, but one from the user may. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* OXR_OS_LIBRARY is the file of a shared library, and OXR_OS_ANY_RELEASE a pattern that also fits
 * it with a release number. OXR_OS_PACKAGES is where Python's packages are under its prefix. */
#if defined(_WIN32)
#define OXR_OS_SEPARATORS "/\\"
#define OXR_OS_PROGRAM(name) name ".exe"
#define OXR_OS_LIBRARY(name) name ".dll"
#define OXR_OS_ANY_RELEASE(name) name ".dll"
#define OXR_OS_PYTHON "python"
#define OXR_OS_PACKAGES "Lib/site-packages"
#else
#define OXR_OS_SEPARATORS "/"
#define OXR_OS_PROGRAM(name) name
#define OXR_OS_PYTHON "python3"
#define OXR_OS_PACKAGES "lib*/python*/*-packages"
#if defined(__APPLE__)
#define OXR_OS_LIBRARY(name) "lib" name ".dylib"
#define OXR_OS_ANY_RELEASE(name) "lib" name ".*dylib"
#else
#define OXR_OS_LIBRARY(name) "lib" name ".so"
#define OXR_OS_ANY_RELEASE(name) "lib" name ".so*"
#endif
#endif

static inline bool oxr_os_is_separator(char letter) {
  return letter && strchr(OXR_OS_SEPARATORS, letter);
}

/* The length of the path's root: "/", "C:/", "C:" or "//server/share/". 0 if it has none. */
size_t oxr_os_root_length(const char *path);
/* The length of the path without its last part, so with the separator before that. */
size_t oxr_os_folder_length(const char *path);

/* Whether any library can open and resolve this existing path. On Windows few can if it is long, or
 * on a drive that cannot name its open files. */
bool oxr_os_is_ordinary_path(const char *path);

/* Spells a path as the system's own calls take it, which is in UTF-16 on Windows. Free the result.
 * NULL when out of memory, or if the system cannot spell it. */
void *oxr_os_native_path(const char *path);
