/* Turns a comparison that differs into a finding: chooses the nodes to blame, and writes the
 * message. */
#pragma once

#include "locate/explain.h"

/* All that is known about one comparison while it is judged. */
typedef struct oxr_assessment {
  const oxr_isolated_run *isolation;
  oxr_node_comparison *comparison;
  oxr_explanation explanation;
  oxr_evidence evidence;
  oxr_ruling ruling;
} oxr_assessment;

/* Sets the comparison's finding. `failure` is that of a step in its region, or NULL. */
OXR_RESULT oxr_draft_finding_of(const oxr_assessment *self, const oxr_failure *failure);
/* If a node in a body is edited and yet agrees, gives its finding a message but no nodes. A later
 * iteration may show the edit. */
OXR_RESULT oxr_draft_hidden_edit(const oxr_assessment *self);
