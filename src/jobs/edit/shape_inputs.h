/* Sparing a part the inputs of which it needs only the shape. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

/* Drops each input that only Shape nodes read, if every dimension that they ask for is fixed or has
 * the name of one of another input. They then read that one. The graph is a part of the flattened
 * model that has the index. */
OXR_RESULT oxr_drop_shape_inputs(const oxr_task *task, const oxr_index *index, oxr_graph *graph);
