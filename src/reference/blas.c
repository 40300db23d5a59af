#include "reference/blas.h"

#include "base/machine.h"
#include "engine/installation.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

static oxr_blas blas;
static atomic_bool missed;

/* The scipy-openblas32 wheel puts a prefix on every name. */
static void *symbol(void *library, const char *name) {
  char prefixed[64];
  (void)snprintf(prefixed, sizeof prefixed, "scipy_%s", name);
  void *found = dlsym(library, prefixed);
  return found ? found : dlsym(library, name);
}

/* As it loads, OpenBLAS starts a thread for each core that the caller may use, each with a buffer,
 * and ends the process if it cannot. We use none of them, so it is shown one core. */
static void *load_without_threads(const char *path) {
  cpu_set_t allowed, one;
  CPU_ZERO(&one);
  CPU_SET((size_t)sched_getcpu(), &one);
  bool narrowed =
      !sched_getaffinity(0, sizeof allowed, &allowed) && !sched_setaffinity(0, sizeof one, &one);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (narrowed) sched_setaffinity(0, sizeof allowed, &allowed);
  return library;
}

static void try_library(const char *path) {
  void *shared = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD),
       *library = shared ? shared : load_without_threads(path);
  if (!library) return;
  void (*set_threads)(int) = symbol(library, "openblas_set_num_threads");
  oxr_blas found = {symbol(library, "cblas_dgemm"), symbol(library, "cblas_dgemv"), shared != NULL};
  if (!set_threads || !found.dgemm || !found.dgemv) return;
  /* Our threads each convert a tile and multiply it while it is in their cache. */
  if (!shared) set_threads(1);
  blas = found;
}

static void load(void) {
  oxr_arena arena = {0};
  const char *path;
  if (!oxr_find_openblas(&arena, &path)) try_library(path ? path : "libopenblas.so.0");
  oxr_arena_free(&arena);
  missed = !blas.dgemm;
}

const oxr_blas *oxr_load_blas(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  return missed ? NULL : &blas;
}

bool oxr_blas_has_room(size_t threads) {
  /* A thread's buffer is 32 MB in some builds and 128 MB in others. The rest is for its stack and
   * heap, or for the library itself. */
  static const size_t ROOM_A_THREAD = 208 << 20;
  return oxr_can_map(threads * ROOM_A_THREAD);
}

bool oxr_blas_was_missed(void) { return missed; }
