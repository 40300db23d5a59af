/* The sizes that a graph's constants hold. */
#pragma once

#include "graph/program.h"

/* No dimension is made longer than this: four seconds of speech, or a long document. */
enum { OXR_LARGEST_SIZE_TRIED = 1 << 16 };

/* Lists `step` and its ancestors, the nearest first. The walk stops at Shape nodes. */
OXR_RESULT oxr_list_ancestors(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                              oxr_ids *steps);

/* Lists the sizes that the constant at that operand could fix: the values of a short list, or else
 * its dimensions. A layer's weight counts only if the layer `is_at_fault`. */
size_t oxr_sizes_in_constant(const oxr_step *reader, size_t position, const oxr_tensor *constant,
                             bool is_at_fault, int64_t sizes[OXR_MAX_RANK]);
