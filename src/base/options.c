#include "base/options.h"

#include "base/machine.h"
#include "os/thread.h"

#include <math.h>
#include <onnxray_commands.h>

#include <stdlib.h>

/* The budget covers activations alone. Weights, the runtime and the caller need the rest. */
static oxr_options default_options(void) {
  double memory = fmax(fmin(oxr_memory_limit().bytes / 4, 0x1p30), OXR_LEAST_MEMORY);
  return (oxr_options){.provider = OXR_DEFAULT_PROVIDER,
                       .probes = OXR_DEFAULT_PROBES,
                       .timeout = -1,
                       .memory = (size_t)memory};
}

static oxr_options shared_defaults;

static void set_shared_defaults(void) { shared_defaults = default_options(); }

const oxr_options *oxr_options_or_default(const oxr_options *options) {
  static oxr_os_once once;
  if (options) return options;
  oxr_os_call_once(&once, set_shared_defaults);
  return &shared_defaults;
}

oxr_status oxr_options_new(oxr_options **options, oxr_error *error) {
  *options = malloc(sizeof **options);
  if (!*options) return oxr_finish(OXR_NO_MEMORY, error);
  **options = default_options();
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

void oxr_options_set_inputs(oxr_options *options, oxr_sample_reader reader, void *context) {
  options->inputs.reader = reader;
  options->inputs.context = context;
}

void oxr_options_set_expected(oxr_options *options, oxr_sample_reader reader, void *context) {
  options->expected.reader = reader;
  options->expected.context = context;
}

void oxr_options_discard_results(oxr_options *options) { options->discards_results = true; }
