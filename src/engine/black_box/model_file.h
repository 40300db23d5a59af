/* Writes the file that a black-box engine compiles. */
#pragma once

#include "graph/segment.h"
#include "tensor/tensor_set.h"

/* Whether the segment is its whole model, and that is a file which the engine can be given. */
bool oxr_is_whole_file(const oxr_segment *segment);

/* Writes the segment and those beside it as one model, with the sizes of their feeds. */
OXR_RESULT oxr_write_segments(oxr_arena *arena, const oxr_segment *segment, const char *path,
                              oxr_error *error);

/* Adds the feeds to `inputs`, under the names that they have in that model. */
OXR_RESULT oxr_name_feeds(oxr_arena *arena, const oxr_segment *segment, oxr_tensor_set *inputs,
                          oxr_error *error);

/* Whether the tensor can be an input or an output there: NumPy has its type, and it is no string.
 */
bool oxr_can_be_passed(const oxr_tensor *tensor);
OXR_RESULT oxr_need_passable(const oxr_program *program, int value, const oxr_tensor *tensor,
                             oxr_error *error);
