/* What the files of ONNX Runtime's adapter share. No other code knows this engine's levels, passes,
 * log or messages. */
#pragma once

#include "engine/client.h"
#include "engine/engine.h"

typedef struct oxr_ort_engine {
  oxr_engine engine;
  oxr_client client;
  long release; /* 1026 for 1.26 */
  oxr_arena *arena;
  int64_t sessions;      /* how many the worker has been asked to hold */
  oxr_integers released; /* those that the next request tells it to drop */
} oxr_ort_engine;

/* session.c: the engine's two functions. */
OXR_RESULT oxr_ort_compile(oxr_compiled *compiled, oxr_error *error);
OXR_RESULT oxr_ort_run(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                       oxr_error *error);

/* optimizers.c */

extern const oxr_optimizer oxr_ort_optimizer;
/* Returns the runtime's number for the settings' level. */
int oxr_ort_level(const oxr_engine_settings *settings);
/* Fills the lists of passes from the log. */
OXR_RESULT oxr_ort_read_passes(oxr_compiled *compiled, const char *log);

/* messages.c */

/* Returns what the runtime's message says that it does not support. */
oxr_lack oxr_ort_lack(const char *message);
/* Returns the node whose name or output the message has in parentheses or quotes, or NULL. */
const oxr_node *oxr_ort_named_node(const oxr_program *program, const char *message);
