/* Fills the report's tables and its count of compared nodes. */
#pragma once

#include "locate/scope.h"

/* Adds a row for each value of the candidate. Rows of a loop's body are from its first
 * iteration. */
OXR_RESULT oxr_add_rows(oxr_scope *scope);

typedef struct oxr_output_summary {
  double worst;     /* relative error; infinite if an output is missing or has another shape */
  size_t unchecked; /* outputs that the reference could not give, or gave as NaN only */
} oxr_output_summary;

/* Completes the report's rows, counts the nodes, and sums up the outputs. */
OXR_RESULT oxr_add_outputs(oxr_scope *scope, oxr_output_summary *summary);
