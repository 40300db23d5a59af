/* The statistics of a model's weights. */
#pragma once

#include "graph/index.h"
#include "tensor/statistics.h"

/* `statistics` receives one for each of the symbols in `weights`. */
OXR_RESULT oxr_measure_weights(oxr_arena *arena, const oxr_index *index, const oxr_ids *weights,
                               oxr_statistics **statistics, oxr_error *error);
