/* What the HTML page draws beside a finding. It is gathered while the model and the tensors are at
 * hand, and no other form of the report has it. */
#pragma once

#include "findings/builder.h"

/* Records the nodes around each of the first findings. Call it once they are complete and in order.
 * `model` is the one that they name. */
OXR_RESULT oxr_add_neighbours(oxr_report *report, const oxr_model *model);

/* Records where `got` differs from `expected`, for the finding that lists `tensor`. It does nothing
 * unless both are real and of equal size; either may be NULL. */
OXR_RESULT oxr_add_error_map(oxr_report *report, const char *tensor, const oxr_tensor *expected,
                             const oxr_tensor *got);
