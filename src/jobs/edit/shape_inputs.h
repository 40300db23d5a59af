/* Removes the inputs of an extracted part that it needs only for their shape. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

/* Drops each input that only Shape nodes read, if every dimension that they ask for is fixed or has
 * the same name as a dimension of another input. They then read that input. `graph` is a part of
 * the flattened model that `index` describes. */
OXR_RESULT oxr_drop_shape_inputs(const oxr_task *task, const oxr_index *index, oxr_graph *graph);
