/* ONNX Runtime as an engine, which runs in onnxray-worker. */
#include "engine/onnxruntime/adapter.h"

#include "engine/installation.h"
#include "engine/registry.h"

#include <stdlib.h>

/* The CPU provider's thread pool splits a loop from this estimated cost on, and ScatterND gives
 * each value a cost of 1. Measured on 1.26 and 1.32. */
enum { RACING_UPDATES = 210000 };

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
  char *minor;
  self->release = 1000 * strtol(client->version, &minor, 10);
  if (*minor) self->release += strtol(minor + 1, NULL, 10);
  *engine = &self->engine;
  return OXR_OK;
}
