/* Scatters that write to one place twice. */
#pragma once

#include "graph/segment.h"

/* Whether a scatter combines its updates with what is there, as opposed to replacing it. */
bool oxr_scatter_combines(const oxr_node *node);

/* Counts the indices of a ScatterND or ScatterElements that name the same place as an earlier one.
 * It gives 0 unless the segment is fed the step's data and indices. */
OXR_RESULT oxr_count_repeated_indices(oxr_arena *arena, const oxr_segment *segment,
                                      const oxr_step *step, size_t *repeats);
