/* Compares a variant with the float model tensor by tensor, inside their bodies too. */
#pragma once

#include "jobs/precision/baseline.h"

/* Keeps the largest error of each float value in `errors`. `partners` maps names of the flattened
 * variant to values of the baseline's whole. With `isolated`, each node reads the float model's
 * tensors, so that its error is its own. Without, a remark tells the first If or Loop that goes
 * another way in the variant. */
OXR_RESULT oxr_trace_variant(oxr_baseline *baseline, const oxr_model *variant,
                             const oxr_map *partners, bool isolated, double *errors);
