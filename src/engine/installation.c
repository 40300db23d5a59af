#include "engine/installation.h"

#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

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

static const char *const PYTHON_NEARBY[] = {"python3", "../../../../bin/python3", NULL};
/* Imports nothing, and does not look in the current folder. */
static char WHERE_IS[] = "import sys\n"
                         "if not sys.path[0]: del sys.path[0]\n"
                         "from importlib.machinery import PathFinder\n"
                         "spec = PathFinder.find_spec(sys.argv[1])\n"
                         "print(*(spec and spec.submodule_search_locations or ()), end='')\n";

static const char *own_folder;

/* At load time, because the library may have been named relative to a folder that is left later. */
__attribute__((constructor)) static void find_own_folder(void) {
  static char path[PATH_MAX];
  Dl_info own, program;
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  bool shared = dladdr(path, &own) && dladdr((void *)getauxval(AT_ENTRY), &program) &&
                own.dli_fbase != program.dli_fbase;
  if (!realpath(shared ? own.dli_fname : "/proc/self/exe", path)) return;
  *strrchr(path, '/') = '\0';
  own_folder = path;
}

/* The last match, by name, of the first pattern that has one; or NULL. */
static oxr_status search(oxr_arena *arena, const char *folder, const char *const *patterns,
                         const char **path) {
  *path = NULL;
  for (; folder && *patterns && !*path; patterns++) {
    oxr_text pattern = {.arena = arena};
    for (const char *at = folder; *at; at++)
      oxr_text_add(&pattern, "%s%c", strchr("*?[]{},\\", *at) ? "\\" : "", *at);
    oxr_text_add(&pattern, "/%s", *patterns);
    OXR_NEED(oxr_text_string(&pattern));
    glob_t matches;
    if (glob(pattern.data, GLOB_BRACE, NULL, &matches)) continue;
    *path = oxr_format(arena, "%s", matches.gl_pathv[matches.gl_pathc - 1]);
    globfree(&matches);
    OXR_NEED(*path);
  }
  return OXR_OK;
}

/* An environment may reach a package elsewhere, as through PYTHONPATH or the system's packages.
 * Without a Python nearby, this asks `other_python` on PATH, unless that is NULL. */
static oxr_status ask_python(oxr_arena *arena, const char *other_python, char *package,
                             const char *const *patterns, const char **path) {
  const char *python;
  int ends[2];
  OXR_TRY(search(arena, own_folder, PYTHON_NEARBY, &python));
  if (!python) python = other_python;
  if (!python || pipe2(ends, O_CLOEXEC)) return OXR_OK;
  char folder[PATH_MAX], *line[] = {(char *)python, "-c", WHERE_IS, package, NULL};
  posix_spawn_file_actions_t actions;
  pid_t child;
  posix_spawn_file_actions_init(&actions);
  bool started =
      !posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) &&
      !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
      !posix_spawnp(&child, python, &actions, NULL, line, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  ssize_t size = TEMP_FAILURE_RETRY(read(ends[0], folder, sizeof folder - 1));
  close(ends[0]);
  if (started) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
  if (size <= 0) return OXR_OK;
  folder[size] = '\0';
  return search(arena, folder, patterns, path);
}

/* By the file's name, which in a Python package ends in the release. */
static bool is_too_old(const char *library) {
  static const char PREFIX[] = "/libonnxruntime.so.1.";
  const char *name = strrchr(library, '/');
  return strncmp(name, PREFIX, sizeof PREFIX - 1) == 0 &&
         strtol(name + sizeof PREFIX - 1, NULL, 10) < OLDEST_MINOR_RELEASE;
}

static oxr_status find_installed_ort(oxr_arena *arena, const char **path) {
  const char *private_copy;
  OXR_TRY(search(arena, own_folder, PRIVATE_ORT_NEARBY, &private_copy));
  OXR_TRY(search(arena, own_folder, ORT_NEARBY, path));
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
  struct stat facts;
  *path = NULL;
  if (stat(given, &facts) == 0) {
    if (S_ISDIR(facts.st_mode))
      OXR_TRY(search(arena, given, ORT_IN_FOLDER, path));
    else
      OXR_NEED(*path = oxr_format(arena, "%s%s", strchr(given, '/') ? "" : "./", given));
  }
  return *path ? OXR_OK
               : OXR_FAIL(error, OXR_UNAVAILABLE,
                          "%s: no ONNX Runtime library is there; point %s at libonnxruntime.so or "
                          "its folder",
                          given, options->ort_library ? "--ort-lib" : "ONNXRAY_ORT_LIB");
}

oxr_status oxr_find_worker(oxr_arena *arena, const char **path, oxr_error *error) {
  OXR_TRY(search(arena, own_folder, WORKER_NEARBY, path));
  return *path ? OXR_OK
               : OXR_FAIL(error, OXR_UNAVAILABLE,
                          "onnxray-worker is not in %s; install onnxray again",
                          own_folder ? own_folder : "the library's folder");
}

oxr_status oxr_find_openblas(oxr_arena *arena, const char **path) {
  *path = getenv("ONNXRAY_OPENBLAS_LIB");
  if (!oxr_blank(*path)) return OXR_OK;
  OXR_TRY(search(arena, own_folder, OPENBLAS_NEARBY, path));
  return *path ? OXR_OK : ask_python(arena, NULL, "scipy_openblas32", OPENBLAS_IN_PACKAGE, path);
}
