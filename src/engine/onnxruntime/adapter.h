/* What the files of ONNX Runtime's adapter share. No other code knows this engine's levels, passes,
 * log or messages. */
#pragma once

#include "engine/client.h"
#include "engine/engine.h"
#include "engine/onnxruntime/provider.h"

#define OXR_ORT_DISABLING_KEY "optimization.disable_specified_optimizers"
/* The label of a graph that the runtime has saved. */
#define OXR_ORT_GRAPH_LABEL "the optimized graph"

/* Where the nodes of one model ran. */
typedef struct oxr_placement {
  const char *label;           /* the model's */
  const void *storage, *graph; /* only to recognize it */
  const char *remark;          /* NULL if all ran on the first provider */
  size_t rank;                 /* of the session that the remark is about */
  bool is_used;                /* some node ran on the first provider */
} oxr_placement;
typedef OXR_VECTOR(oxr_placement) oxr_placements;

typedef struct oxr_ort_engine {
  oxr_engine engine;
  oxr_client client;
  long release; /* 1026 for 1.26 */
  oxr_arena *arena;
  int64_t sessions;        /* how many the worker has been asked to hold */
  oxr_integers released;   /* those that the next request tells it to drop */
  oxr_providers providers; /* as the worker found them, without the CPU's */
  bool uses_cuda, uses_tensorrt;
  oxr_names disabled_passes; /* the user's, for every session */
  oxr_placements placements;
} oxr_ort_engine;

/* setup.c: fills in the client's setup from its options. */
OXR_RESULT oxr_ort_read_setup(oxr_ort_engine *self, oxr_error *error);

/* libraries.c */

/* Adds the libraries that the providers need to that setup. */
OXR_RESULT oxr_ort_find_libraries(oxr_ort_engine *self, oxr_error *error);
/* Returns the name of the Python package that has a provider as a plugin; NULL without memory. */
const char *oxr_ort_plugin_package(oxr_arena *arena, const char *provider);

/* placement.c: updates the engine's remarks from the log of a session that is to run. */
OXR_RESULT oxr_ort_note_placement(oxr_ort_engine *self, const oxr_compiled *compiled,
                                  oxr_arena *arena, const char *log);

/* script.c */
void oxr_ort_text_script(const oxr_engine *engine, oxr_text *text);

/* session.c: the engine's two functions. */
OXR_RESULT oxr_ort_compile(oxr_compiled *compiled, oxr_error *error);
OXR_RESULT oxr_ort_run(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                       oxr_error *error);

/* optimizers.c */

extern const oxr_optimizer oxr_ort_optimizer;
/* Returns the runtime's number for the settings' level. */
int oxr_ort_level(const oxr_engine_settings *settings);
/* Returns the user's disabled passes and `more`, as the runtime takes them; NULL without memory. */
const char *oxr_ort_disabled_passes(oxr_arena *arena, const oxr_ort_engine *engine,
                                    const oxr_names *more);
/* Fills the lists of passes from the log. */
OXR_RESULT oxr_ort_read_passes(oxr_compiled *compiled, const char *log);

/* messages.c */

/* Returns what the runtime's message says that it does not support. */
oxr_lack oxr_ort_lack(const char *message);
/* Returns the node whose name or output the message has in parentheses or quotes, or NULL. */
const oxr_node *oxr_ort_named_node(const oxr_program *program, const char *message);
