/* The statistics of a model's weights. */
#pragma once

#include "graph/index.h"
#include "tensor/statistics.h"

/* Measures the symbols in `weights`. `statistics` receives one entry for each. */
OXR_RESULT oxr_measure_weights(oxr_arena *arena, const oxr_index *index, const oxr_ids *weights,
                               oxr_statistics **statistics, oxr_error *error);
