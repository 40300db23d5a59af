/* What the judge needs to know about a comparison. */
#pragma once

#include "locate/explain.h"

/* Fills in the evidence, except `expected` and `got`. Its segments are in the isolated run's
 * scratch arena, and lack any feed that could not be computed. */
OXR_RESULT oxr_gather_evidence(const oxr_isolated_run *isolation,
                               const oxr_node_comparison *comparison,
                               const oxr_explanation *explanation, oxr_evidence *evidence);

/* Whether a reference value that this region reads overflowed when it was converted to the
 * candidate's type. */
bool oxr_reads_overflow(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison);

/* Keeps the nodes of both sides for a reproducer; with `one_node`, only the last of each. Leaves
 * NULL if a tensor is missing. `got` may be NULL. */
OXR_RESULT oxr_capture_reproducer(const oxr_isolated_run *isolation,
                                  const oxr_node_comparison *comparison, bool one_node,
                                  const oxr_tensor *got, const struct oxr_reproducer **captured);
