#include "engine/installation.h"

#include "base/text.h"
#include "os/folder.h"
#include "os/library.h"
#include "os/process.h"

#include <stdlib.h>

enum { OLDEST_MINOR_RELEASE = 20 };

#define IN_PACKAGE "onnxruntime/capi/libonnxruntime.so*"

/* Relative to the folder of this code, which is bin/, lib/ or the Python package. */
static const char *const ORT_NEARBY[] = {"../" IN_PACKAGE,
                                         "../lib*/python3*/*-packages/" IN_PACKAGE,
                                         "../lib*/libonnxruntime.so*", NULL};
static const char *const ORT_IN_FOLDER[] = {"libonnxruntime.so*", "{lib,capi}/libonnxruntime.so*",
                                            IN_PACKAGE, NULL};
/* The private copy that cmake/wheel.cmake puts in onnxray's Python package. */
#define PRIVATE_ORT "bundled_onnxruntime/libonnxruntime.so*"
static const char *const PRIVATE_ORT_NEARBY[] = {
    "{.,../onnxray,../lib*/python3*/*-packages/onnxray}/" PRIVATE_ORT, NULL};
static const char *const PRIVATE_ORT_IN_PACKAGE[] = {PRIVATE_ORT, NULL};

static const char *const WORKER_NEARBY[] = {"onnxray-worker",
                                            "{..,../..}/libexec/onnxray/onnxray-worker", NULL};

static const char *const OPENBLAS_NEARBY[] = {
    "{..,../lib*/python3*/*-packages}/scipy_openblas32/lib/libscipy_openblas*.so",
    "../lib*/libopenblas.so.0", NULL};

static const char *const OPENBLAS_IN_PACKAGE[] = {"lib/libscipy_openblas*.so", NULL};

static const char *const PYTHON_NEARBY[] = {"python3", "../onnxray/../../../../bin/python3", NULL};
/* Prints a package's folder, without importing it or looking in the current folder. */
static const char WHERE_IS[] =
    "import sys\n"
    "if not sys.path[0]: del sys.path[0]\n"
    "from importlib.machinery import PathFinder\n"
    "spec = PathFinder.find_spec(sys.argv[1])\n"
    "print(*[*(spec and spec.submodule_search_locations or ())][:1], end='')\n";

/* Finds the last match, by name, of the first pattern that has one; or NULL. */
static oxr_status search(oxr_arena *arena, const char *folder, const char *const *patterns,
                         const char **path) {
  char match[OXR_OS_PATH_SIZE];
  *path = NULL;
  for (; folder && *patterns && !*path; patterns++)
    if (oxr_os_find_last(folder, *patterns, match))
      OXR_NEED(*path = oxr_format(arena, "%s", match));
  return OXR_OK;
}

static oxr_status search_nearby(oxr_arena *arena, const char *const *patterns, const char **path) {
  return search(arena, oxr_os_own_folder(), patterns, path);
}

/* Asks Python where a package is, and searches there. This finds packages that come from PYTHONPATH
 * or from the system. If no Python is nearby, it runs `other_python` from PATH, unless that is
 * NULL. */
static oxr_status ask_python(oxr_arena *arena, const char *other_python, const char *package,
                             const char *const *patterns, const char **path) {
  const char *python;
  OXR_TRY(search_nearby(arena, PYTHON_NEARBY, &python));
  if (!python) python = other_python;
  const char *const line[] = {python, "-c", WHERE_IS, package, NULL};
  char folder[OXR_OS_PATH_SIZE];
  if (!python || !oxr_os_ask_program(line, folder, sizeof folder)) return OXR_OK;
  return search(arena, folder, patterns, path);
}

/* Judges by the file's name, which in a Python package ends with the release number. */
static bool is_too_old(const char *library) {
  static const char PREFIX[] = "/libonnxruntime.so.1.";
  const char *name = strrchr(library, '/');
  return strncmp(name, PREFIX, sizeof PREFIX - 1) == 0 &&
         strtol(name + sizeof PREFIX - 1, NULL, 10) < OLDEST_MINOR_RELEASE;
}

static oxr_status find_installed_ort(oxr_arena *arena, const char **path) {
  const char *private_copy;
  OXR_TRY(search_nearby(arena, PRIVATE_ORT_NEARBY, &private_copy));
  OXR_TRY(search_nearby(arena, ORT_NEARBY, path));
  /* `pip install --user` puts the command where there is no Python. */
  if (!*path)
    OXR_TRY(ask_python(arena, private_copy ? "python3" : NULL, "onnxruntime", ORT_IN_FOLDER, path));
  if (*path && !is_too_old(*path)) return OXR_OK;
  if (!private_copy)
    OXR_TRY(ask_python(arena, NULL, "onnxray", PRIVATE_ORT_IN_PACKAGE, &private_copy));
  if (private_copy) *path = private_copy;
  if (!*path) *path = "libonnxruntime.so";
  return OXR_OK;
}

oxr_status oxr_find_ort(oxr_arena *arena, const oxr_options *options, const char **path,
                        oxr_error *error) {
  const char *given = options->ort_library ? options->ort_library : getenv("ONNXRAY_ORT_LIB");
  if (oxr_blank(given)) return find_installed_ort(arena, path);
  oxr_os_file_kind kind = oxr_os_path_kind(given);
  *path = NULL;
  if (kind == OXR_OS_FOLDER)
    OXR_TRY(search(arena, given, ORT_IN_FOLDER, path));
  else if (kind != OXR_OS_MISSING)
    OXR_NEED(*path = oxr_format(arena, "%s%s", strchr(given, '/') ? "" : "./", given));
  return *path ? OXR_OK
               : OXR_FAIL(error, OXR_UNAVAILABLE,
                          "%s: no ONNX Runtime library is there; point %s at libonnxruntime.so or "
                          "its folder",
                          given, options->ort_library ? "--ort-lib" : "ONNXRAY_ORT_LIB");
}

oxr_status oxr_find_worker(oxr_arena *arena, const char **path, oxr_error *error) {
  OXR_TRY(search_nearby(arena, WORKER_NEARBY, path));
  return *path ? OXR_OK
               : OXR_FAIL(error, OXR_UNAVAILABLE,
                          "onnxray-worker is not in %s; install onnxray again",
                          oxr_os_own_folder() ? oxr_os_own_folder() : "the library's folder");
}

oxr_status oxr_find_openvino(oxr_arena *arena, const oxr_options *options, const char **path) {
  static const char *const IN_ITS_PACKAGE[] = {"libs/libopenvino_c.so*", NULL};
  const char *folder;
  *path = NULL;
  OXR_TRY(oxr_find_package(arena, options, "openvino", &folder));
  if (folder) OXR_TRY(search(arena, folder, IN_ITS_PACKAGE, path));
  if (!*path) *path = "libopenvino_c.so";
  return OXR_OK;
}

oxr_status oxr_find_openblas(oxr_arena *arena, const char **path) {
  *path = getenv("ONNXRAY_OPENBLAS_LIB");
  if (!oxr_blank(*path)) return OXR_OK;
  OXR_TRY(search_nearby(arena, OPENBLAS_NEARBY, path));
  return *path ? OXR_OK : ask_python(arena, NULL, "scipy_openblas32", OPENBLAS_IN_PACKAGE, path);
}

oxr_status oxr_find_python(oxr_arena *arena, const oxr_options *options, const char **path) {
  *path = options->python;
  if (!*path) OXR_TRY(search_nearby(arena, PYTHON_NEARBY, path));
  if (!*path) *path = "python3";
  return OXR_OK;
}

oxr_status oxr_find_package(oxr_arena *arena, const oxr_options *options, const char *package,
                            const char **folder) {
  const char *line[] = {NULL, "-c", WHERE_IS, package, NULL};
  char answer[OXR_OS_PATH_SIZE];
  *folder = NULL;
  OXR_TRY(oxr_find_python(arena, options, &line[0]));
  if (oxr_os_ask_program(line, answer, sizeof answer))
    OXR_NEED(*folder = oxr_format(arena, "%s", answer));
  return OXR_OK;
}
