#include "engine/installation.h"

#include "base/paths.h"
#include "base/text.h"
#include "os/library.h"
#include "os/process.h"

#include <ctype.h>
#include <stdlib.h>

enum { OLDEST_MINOR_RELEASE = 20 };

#define ORT OXR_OS_ANY_RELEASE("onnxruntime")
#define IN_PACKAGE "onnxruntime/capi/" ORT

/* Patterns that start from the folder of this code, which is bin/, Scripts/, lib/ or the Python
 * package, and lead into the folder of Python's packages. */
#define AMONG_PACKAGES(path) "../" path, "../" OXR_OS_PACKAGES "/" path, "../site-packages/" path

static const char *const ORT_NEARBY[] = {AMONG_PACKAGES(IN_PACKAGE), "../lib*/" ORT, ORT, NULL};
static const char *const ORT_IN_FOLDER[] = {ORT, "lib/" ORT, "capi/" ORT, IN_PACKAGE, NULL};
/* The private copy that cmake/wheel.cmake puts in onnxray's Python package. */
#define PRIVATE_ORT "bundled_onnxruntime/" ORT
static const char *const PRIVATE_ORT_NEARBY[] = {PRIVATE_ORT,
                                                 AMONG_PACKAGES("onnxray/" PRIVATE_ORT), NULL};
static const char *const PRIVATE_ORT_IN_PACKAGE[] = {PRIVATE_ORT, NULL};

#define WORKER OXR_OS_PROGRAM("onnxray-worker")
static const char *const WORKER_NEARBY[] = {WORKER, "../libexec/onnxray/" WORKER,
                                            "../../libexec/onnxray/" WORKER, NULL};

#define OPENBLAS "lib/*" OXR_OS_LIBRARY("scipy_openblas*")
static const char *const OPENBLAS_NEARBY[] = {AMONG_PACKAGES("scipy_openblas32/" OPENBLAS),
                                              "../lib*/libopenblas.so.0", NULL};
static const char *const OPENBLAS_IN_PACKAGE[] = {OPENBLAS, NULL};

/* On Windows, Python is among the scripts of a virtual environment, and otherwise above them. */
static const char *const PYTHON_NEARBY[] = {
    OXR_OS_PROGRAM(OXR_OS_PYTHON),        "../python.exe",
    "../onnxray/../../../../bin/python3", "../onnxray/../../../Scripts/python.exe",
    "../onnxray/../../../python.exe",     NULL};
/* Prints a package's folder, without importing it or looking in the current folder. */
static const char WHERE_IS[] =
    "import os, sys\n"
    "if not sys.path[0]: del sys.path[0]\n"
    "from importlib.machinery import PathFinder\n"
    "spec = PathFinder.find_spec(sys.argv[1])\n"
    "for folder in [*(spec and spec.submodule_search_locations or ())][:1]:\n"
    "    os.write(1, os.fsencode(folder))\n";

oxr_status oxr_find_last(oxr_arena *arena, const char *folder, const char *const *patterns,
                         const char **path) {
  oxr_names matches = {0};
  for (; folder && *patterns && !matches.count; patterns++)
    OXR_TRY(oxr_match_paths(arena, folder, *patterns, &matches, NULL));
  *path = matches.count ? matches.items[matches.count - 1] : NULL;
  return OXR_OK;
}

static oxr_status search_nearby(oxr_arena *arena, const char *const *patterns, const char **path) {
  return oxr_find_last(arena, oxr_os_own_folder(), patterns, path);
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
  return oxr_find_last(arena, folder, patterns, path);
}

/* Judges by the file's name, which in a Python package has the release number, except on Windows.
 */
static bool is_too_old(const char *library) {
  const char *release = strstr(oxr_file_name(library), ".1.");
  return release && isdigit((unsigned char)release[3]) &&
         strtol(release + 3, NULL, 10) < OLDEST_MINOR_RELEASE;
}

static oxr_status find_installed_ort(oxr_arena *arena, const char **path) {
  const char *private_copy;
  OXR_TRY(search_nearby(arena, PRIVATE_ORT_NEARBY, &private_copy));
  OXR_TRY(search_nearby(arena, ORT_NEARBY, path));
  /* `pip install --user` puts the command where there is no Python. */
  if (!*path)
    OXR_TRY(
        ask_python(arena, private_copy ? OXR_OS_PYTHON : NULL, "onnxruntime", ORT_IN_FOLDER, path));
  if (*path && !is_too_old(*path)) return OXR_OK;
  if (!private_copy)
    OXR_TRY(ask_python(arena, NULL, "onnxray", PRIVATE_ORT_IN_PACKAGE, &private_copy));
  if (private_copy) *path = private_copy;
  if (!*path) *path = OXR_OS_LIBRARY("onnxruntime");
  return OXR_OK;
}

oxr_status oxr_find_ort(oxr_arena *arena, const oxr_options *options, const char **path,
                        oxr_error *error) {
  char set[OXR_OS_PATH_SIZE];
  const char *given = options->ort_library;
  if (!given && oxr_os_path_in_environment("ONNXRAY_ORT_LIB", set)) given = set;
  if (oxr_blank(given)) return find_installed_ort(arena, path);
  oxr_os_file_kind kind = oxr_os_path_kind(given);
  *path = NULL;
  if (kind == OXR_OS_FOLDER)
    OXR_TRY(oxr_find_last(arena, given, ORT_IN_FOLDER, path));
  else if (kind != OXR_OS_MISSING)
    OXR_NEED(*path = oxr_format(arena, "%s%s", oxr_os_folder_length(given) ? "" : "./", given));
  return *path ? OXR_OK
               : OXR_FAIL(error, OXR_UNAVAILABLE,
                          "%s: no ONNX Runtime library is there; point %s at " OXR_OS_LIBRARY(
                              "onnxruntime") " or its folder",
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
  static const char *const IN_ITS_PACKAGE[] = {"libs/" OXR_OS_ANY_RELEASE("openvino_c"), NULL};
  const char *folder;
  *path = NULL;
  OXR_TRY(oxr_find_package(arena, options, "openvino", &folder));
  if (folder) OXR_TRY(oxr_find_last(arena, folder, IN_ITS_PACKAGE, path));
  if (!*path) *path = OXR_OS_LIBRARY("openvino_c");
  return OXR_OK;
}

oxr_status oxr_find_openblas(oxr_arena *arena, const char **path) {
  char set[OXR_OS_PATH_SIZE];
  if (oxr_os_path_in_environment("ONNXRAY_OPENBLAS_LIB", set))
    return (*path = oxr_format(arena, "%s", set)) ? OXR_OK : OXR_NO_MEMORY;
  OXR_TRY(search_nearby(arena, OPENBLAS_NEARBY, path));
  return *path ? OXR_OK : ask_python(arena, NULL, "scipy_openblas32", OPENBLAS_IN_PACKAGE, path);
}

oxr_status oxr_find_python(oxr_arena *arena, const oxr_options *options, const char **path) {
  *path = options->python;
  if (!*path) OXR_TRY(search_nearby(arena, PYTHON_NEARBY, path));
  if (!*path) *path = OXR_OS_PYTHON;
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
