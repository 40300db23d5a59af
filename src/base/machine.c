#include "base/machine.h"

#include "base/text.h"
#include "os/machine.h"
#include "os/process.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static oxr_limit lesser(oxr_limit a, oxr_limit b) { return b.bytes < a.bytes ? b : a; }

oxr_limit oxr_physical_memory(void) {
  return lesser((oxr_limit){oxr_os_installed_memory(), "the machine's memory"},
                (oxr_limit){oxr_os_container_memory(), "the container"});
}

oxr_limit oxr_memory_limit(void) {
  oxr_limit data = {oxr_os_process_limit(OXR_OS_DATA_SIZE), "ulimit -d"};
  oxr_limit addresses = {oxr_os_process_limit(OXR_OS_ADDRESS_SPACE), "ulimit -v"};
  return lesser(lesser(oxr_physical_memory(), data), addresses);
}

oxr_limit oxr_shared_memory_limit(void) {
  /* Both processes map all of it, and need the rest of their address space for other things. */
  oxr_limit addresses = {oxr_os_process_limit(OXR_OS_ADDRESS_SPACE) / 4, "a quarter of ulimit -v"};
  oxr_limit file = {oxr_os_process_limit(OXR_OS_FILE_SIZE), "ulimit -f"};
  return lesser(lesser(oxr_physical_memory(), addresses), file);
}

bool oxr_address_space_is_limited(void) {
  return isfinite(oxr_os_process_limit(OXR_OS_ADDRESS_SPACE)) ||
         isfinite(oxr_os_process_limit(OXR_OS_DATA_SIZE));
}

bool oxr_can_fill(size_t bytes) {
  enum { WORTH_ASKING = 8 << 20 };
  if (bytes < WORTH_ASKING) return true;
  return oxr_os_private_memory() + (double)bytes <= oxr_physical_memory().bytes;
}

size_t oxr_cores(void) { return oxr_os_usable_cores(); }

bool oxr_cores_are_limited(void) { return oxr_cores() * 2 <= oxr_os_installed_cores(); }

void oxr_machine_limits(double *bytes, size_t *cores) {
  *bytes = oxr_physical_memory().bytes;
  *cores = oxr_cores();
}

oxr_limit_words oxr_describe_limits(void) {
  /* A default limit on threads is in the thousands, and not worth mentioning. */
  enum { FEW_THREADS = 1024 };
  oxr_limit memory = oxr_memory_limit();
  double file = oxr_os_process_limit(OXR_OS_FILE_SIZE);
  double threads = oxr_os_process_limit(OXR_OS_THREAD_COUNT);
  char of_files[64] = "", of_threads[48] = "";
  if (isfinite(file))
    (void)snprintf(of_files, sizeof of_files, ", ulimit -f files of %s", oxr_spell_size(file).text);
  if (threads < FEW_THREADS)
    (void)snprintf(of_threads, sizeof of_threads, ", ulimit -u %d threads", (int)threads);
  oxr_limit_words words;
  (void)snprintf(words.text, sizeof words.text, "%s allows %s%s%s", memory.source,
                 oxr_spell_size(memory.bytes).text, of_files, of_threads);
  return words;
}

bool oxr_tells_of_shortage(const char *message) {
  static const char *const SIGNS[] = {
      /* C++, Python and the dynamic loader */
      "bad_alloc", "bad allocation", "MemoryError", "can't start new thread",
      "failed to map segment", "cannot map zero-fill pages",
      /* The C library */
      "Cannot allocate memory", "Resource temporarily unavailable", "No space left on device",
      "Disk quota exceeded", "File too large", "Too many open files",
      /* ONNX Runtime, PyTorch and CUDA */
      "Failed to allocate memory", "pthread_create failed", "can't allocate memory",
      "out of memory", "STATUS_ALLOC_FAILED"};
  for (size_t i = 0; i < OXR_COUNT(SIGNS); i++)
    if (oxr_contains_any_case(message, SIGNS[i])) return true;
  return false;
}

/* The process in which exits are caught, or 0. The child of a fork exits as usual. */
static int catching_process;

static void on_early_exit(void) {
  if (catching_process != oxr_os_process_id()) return;
  (void)fprintf(
      stderr, "onnxray: a library ended the process, probably for lack of memory or threads; %s\n",
      oxr_describe_limits().text);
  _Exit(2);
}

bool oxr_catch_exit(bool enabled) {
  catching_process = enabled ? oxr_os_process_id() : 0;
  return !enabled || atexit(on_early_exit) == 0;
}
