/* ONNX Runtime as an engine, which runs in onnxray-worker. */
#include "engine/onnxruntime/adapter.h"

#include "engine/installation.h"
#include "engine/registry.h"

#include <stdlib.h>

/* The CPU provider's thread pool splits a loop from this estimated cost on, and ScatterND gives
 * each value a cost of 1. Measured on 1.26 and 1.32. */
enum { RACING_UPDATES = 210000 };

/* Returns 1026 for "1.26.0", and 0 for what is no version. */
static long release_of(const char *version) {
  char *rest;
  long major = strtol(version, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
  return major >= 0 && major < 1000 && minor >= 0 && minor < 1000 ? 1000 * major + minor : 0;
}

oxr_status oxr_open_onnxruntime(oxr_arena *arena, const oxr_options *options, const char *name,
                                oxr_engine **engine, oxr_error *error) {
  (void)name;
  oxr_ort_engine *self;
  OXR_NEW(arena, self, 1);
  *self = (oxr_ort_engine){
      .engine = {oxr_ort_compile, oxr_ort_run,
                 .capabilities = OXR_CAN_OPTIMIZE | OXR_CAN_SAVE_GRAPH | OXR_CAN_DISABLE_PASSES |
                                 OXR_CAN_PROFILE | OXR_KEEPS_WIDE_RESULTS,
                 .optimizer = &oxr_ort_optimizer, .text_script = oxr_ort_text_script},
      .client.options = options,
      .arena = arena};
  oxr_client *client = &self->client;
  OXR_TRY(oxr_find_ort(arena, options, &client->library, error));
  OXR_TRY(oxr_find_worker(arena, &client->worker, error));
  OXR_TRY(oxr_ort_read_setup(self, error));
  if (!client->setup.providers.count) self->engine.racing_updates = RACING_UPDATES;
  OXR_TRY(oxr_defer(arena, oxr_client_stop, client));
  OXR_TRY(oxr_client_start(client, arena, error));
  self->providers = client->started;
  OXR_NEED(self->engine.description =
               oxr_format(arena, "ONNX Runtime %s, %s", client->version, options->provider));
  self->release = release_of(client->version);
  *engine = &self->engine;
  return OXR_OK;
}
