/* Where a PyTorch module begins and ends in a graph. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

/* Finds the borders of the module that the option "module" names, in the index of a flattened model
 * with its types. Marks in `cut` the symbols that become inputs if the module needs them, and
 * appends the module's outputs. */
OXR_RESULT oxr_bound_module(const oxr_task *task, const oxr_index *index, bool *cut,
                            oxr_ids *outputs);
