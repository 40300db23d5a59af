/* Gets the types and ranks that inference leaves unknown by running the model. */
#pragma once

#include "graph/index.h"
#include "jobs/job.h"

/* Whether the type says all that onnx.checker asks of a model's input or output. */
bool oxr_is_complete(const oxr_type *type);

/* Completes the types of `symbols`, in the index of the task's flattened model, as far as they are
 * in the main graph and the model runs on generated inputs. Sizes stay open. */
OXR_RESULT oxr_observe_types(const oxr_task *task, oxr_index *index, const oxr_ids *symbols);
