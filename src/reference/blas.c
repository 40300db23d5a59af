#include "reference/blas.h"

#include "engine/installation.h"
#include "os/library.h"
#include "os/memory.h"
#include "os/thread.h"

#include <stdatomic.h>
#include <stdio.h>

static oxr_blas blas;
static atomic_bool missed;

/* The scipy-openblas32 wheel puts a prefix on every name. */
static void *symbol(oxr_os_library *library, const char *name) {
  char prefixed[64];
  (void)snprintf(prefixed, sizeof prefixed, "scipy_%s", name);
  void *found = oxr_os_find_symbol(library, prefixed);
  return found ? found : oxr_os_find_symbol(library, name);
}

static void try_library(const char *path) {
  oxr_os_library *shared = oxr_os_loaded_library(path);
  /* As it loads, OpenBLAS starts a thread with a buffer for each core that it sees, and ends the
   * process if it cannot. We use none of those threads. */
  oxr_os_library *library = shared ? shared : oxr_os_load_library_on_one_core(path);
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
  static oxr_os_once once;
  oxr_os_call_once(&once, load);
  return missed ? NULL : &blas;
}

bool oxr_blas_has_room(size_t threads) {
  /* A thread's buffer is 32 MB in some builds and 128 MB in others. The rest is for its stack and
   * heap, or for the library itself. */
  static const size_t ROOM_A_THREAD = 208 << 20;
  return oxr_os_can_map(threads * ROOM_A_THREAD);
}

bool oxr_blas_was_missed(void) { return missed; }
