/* The library's side of the conversation with a worker process. */
#pragma once

#include "base/options.h"
#include "engine/pool.h"
#include "engine/protocol.h"
#include "graph/segment.h"
#include "os/child.h"

typedef struct oxr_client {
  const oxr_options *options;
  const char *worker, *library; /* paths of the worker program and the library it loads */
  char version[32];             /* of that library */
  oxr_session_setup setup;
  oxr_providers
      started; /* its providers as the worker found them, in the arena of the last start */
  oxr_pool *pool;
  oxr_os_child process;
  /* Counts the starts of the worker. A new one holds no compiled model. */
  unsigned generation;
} oxr_client;

/* Starts the worker unless it runs, as at first and after a crash or a fork. */
OXR_RESULT oxr_client_start(oxr_client *self, oxr_arena *arena, oxr_error *error);
/* Stops the worker. It takes an oxr_client as `void *`, to serve as an arena's cleanup. */
void oxr_client_stop(void *client);

/* Sends a request about `segment` and waits for the response. A worker that crashes, or whose
 * response does not fit the request, gives the outcome OXR_CRASHED, and a shortage the status
 * OXR_NO_RESOURCES. */
OXR_RESULT oxr_client_ask(oxr_client *self, oxr_arena *arena, const oxr_request *request,
                          const oxr_segment *segment, oxr_response *response, oxr_error *error);
/* Stops a worker whose response is damaged, and makes that the response of a crash. */
void oxr_client_reject(oxr_client *self, oxr_response *response);
