/* Where a PyTorch module begins and ends in a graph. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

/* For the option "module", in the index of a flattened model with its types. Marks in `cut` each
 * symbol that is an input if the module needs it, and appends the module's outputs. */
OXR_RESULT oxr_bound_module(const oxr_task *task, const oxr_index *index, bool *cut,
                            oxr_ids *outputs);
