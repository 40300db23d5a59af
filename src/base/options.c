#include "base/options.h"

#include "base/machine.h"

#include <math.h>
#include <stdlib.h>

#define FIXED_DEFAULTS .provider = OXR_DEFAULT_PROVIDER, .timeout = -1

/* The budget covers activations alone. Weights, the runtime and the caller need the rest. */
static size_t default_memory(void) {
  return (size_t)fmax(fmin(oxr_memory_limit().bytes / 4, 0x1p30), OXR_LEAST_MEMORY);
}

const oxr_options *oxr_options_or_default(const oxr_options *options) {
  static oxr_options defaults = {FIXED_DEFAULTS};
  if (options) return options;
  /* The first thread to get here sets the budget. Nothing writes to the defaults after that. */
  size_t unset = 0;
  if (!__atomic_load_n(&defaults.memory, __ATOMIC_ACQUIRE))
    __atomic_compare_exchange_n(&defaults.memory, &unset, default_memory(), false, __ATOMIC_ACQ_REL,
                                __ATOMIC_ACQUIRE);
  return &defaults;
}

oxr_status oxr_options_new(oxr_options **options, oxr_error *error) {
  *options = malloc(sizeof **options);
  if (!*options) return oxr_finish(OXR_NO_MEMORY, error);
  **options = (oxr_options){FIXED_DEFAULTS, .memory = default_memory()};
  return OXR_OK;
}

void oxr_options_free(oxr_options *options) {
  if (options) oxr_arena_free(&options->arena);
  free(options);
}

void oxr_options_set_progress(oxr_options *options, oxr_progress progress, void *context) {
  options->progress = progress;
  options->progress_context = context;
}
