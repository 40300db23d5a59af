/* The tables and the coverage of a comparison. */
#pragma once

#include "locate/scope.h"

/* A row for each value of the candidate; a body's are those of its first iteration. */
OXR_RESULT oxr_add_rows(oxr_scope *scope);

typedef struct oxr_output_summary {
  double worst;     /* relative error; infinite if an output is missing or misshapen */
  size_t unchecked; /* outputs that the reference could not give, or gave as NaN only */
} oxr_output_summary;

/* Completes the report's tables, with a row for each output, the worst first, and counts the nodes.
 */
OXR_RESULT oxr_add_outputs(oxr_scope *scope, oxr_output_summary *summary);
