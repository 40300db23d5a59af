/* Telling the weights that random ones can stand in for from those that cannot. */
#pragma once

#include "graph/index.h"

/* Marks each symbol that is read, perhaps after some moving about, as a shape, an index, a mask or
 * a parameter of quantization. */
OXR_RESULT oxr_mark_meaningful(oxr_arena *arena, const oxr_index *index, bool **marked);
