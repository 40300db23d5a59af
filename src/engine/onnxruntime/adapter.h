/* One request to the worker, for those who fill in more of it than the engine does. */
#pragma once

#include "engine/engine.h"
#include "engine/protocol.h"

typedef struct oxr_exchange {
  oxr_segment_use use;
  bool load_only;
  const oxr_model_proto *written; /* to be loaded instead of the segment's model; may be NULL */
  /* With it, bfloat16 is computed in float32, and a segment that has none is not run. */
  oxr_map *narrowed;
  oxr_request request; /* gets the model and its inputs */
  oxr_response response;
} oxr_exchange;

OXR_RESULT oxr_ask_worker(oxr_engine *engine, oxr_arena *arena, const oxr_segment *segment,
                          oxr_exchange *exchange, oxr_attempt *attempt, oxr_error *error);
