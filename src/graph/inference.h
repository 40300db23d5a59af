/* Working out the types and shapes that a file leaves undeclared. */
#pragma once

#include "graph/index.h"

/* Completes the symbols' types in the index of a flattened model. It knows ONNX's common operators,
 * leaves open what it cannot prove, and reads only tiny integer weights that are at hand. */
OXR_RESULT oxr_infer_types(oxr_arena *arena, oxr_index *index);

/* The same for the index of a model as it is written, as far as names outside functions go. A model
 * that cannot be flattened keeps what it declares. */
OXR_RESULT oxr_infer_written_types(oxr_arena *arena, oxr_index *index);
