/* The locator between two models, for other jobs. */
#pragma once

#include "locate/scope.h"

/* Compares as oxr_sbs does. The scope, its leads and its locator's report live in `arena`. */
OXR_RESULT oxr_compare_models(oxr_arena *arena, const oxr_engine *reference_engine,
                              const oxr_engine *engine, const oxr_model *reference,
                              const oxr_model *candidate, const oxr_tensor_set *inputs,
                              const oxr_scope **scope);

/* The node whose name or output the runtime's message has in parentheses or quotes, or NULL. */
const oxr_node *oxr_node_named_in(const oxr_program *program, const char *message);
