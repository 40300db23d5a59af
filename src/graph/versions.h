/* What a file's IR version decides, and raising it without changing the model's meaning. */
#pragma once

#include "graph/index.h"

enum {
  OXR_IR_WITH_OPSETS = 3,
  OXR_IR_WITH_CONSTANTS = 4, /* before it, every initializer is listed as an input */
  OXR_IR_WITH_FUNCTIONS = 8,
  OXR_IR_WITH_FUNCTION_TYPES = 10
};

/* Whether the symbol is an input of the model with a default that a caller may replace. */
static inline bool oxr_has_default(const oxr_index *index, const oxr_symbol *symbol) {
  return !symbol->scope && symbol->is_input && oxr_is_weight(symbol) &&
         index->model->proto.ir_version >= OXR_IR_WITH_CONSTANTS;
}

/* Raises the version to at least `version`, which is OXR_IR_WITH_CONSTANTS or later. Initializers
 * that were inputs only because they had to be stay constants. It edits the graphs in place. */
OXR_RESULT oxr_raise_ir_version(oxr_arena *arena, oxr_model_proto *proto, int64_t version);

/* Removes the initializers from the inputs of one graph and of those inside it. */
OXR_RESULT oxr_unlist_constants(oxr_arena *arena, oxr_graph *graph);
