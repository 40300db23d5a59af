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
