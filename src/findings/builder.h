/* The one way into a report's findings and verdict. An analysis makes drafts, which point at nodes,
 * and may change them while it works. Adding them turns nodes into names and sets the verdict. */
#pragma once

#include "findings/naming.h"
#include "findings/report.h"

#include <math.h>

typedef struct oxr_draft_finding {
  oxr_reason reason;
  bool is_fault;
  const char *message;
  double error, effect; /* as in oxr_finding */
  oxr_node_list nodes;

  /* All that follows is optional. */
  const char *advice;          /* further lines, each after a line break */
  bool names_its_nodes;        /* the message already names its nodes and their place */
  const oxr_node *holder;      /* a Constant node that holds the wrong value, named last */
  const oxr_node *counterpart; /* the reference's node, whose metadata fill any gaps */
  const char *tensor;          /* named after the outputs of the nodes */
  oxr_names optimizers;
  const struct oxr_reproducer *reproducer;
  const oxr_tensor_set *witness; /* inputs of the whole model that show it, if we made them */
  const void *cause;             /* see oxr_merge_finding */
  double rank;                   /* among faults and among notes, the highest comes first */
  int order;                     /* among equal ranks, the lowest comes first */

  /* For the analysis that made it: */
  int stage;            /* of check */
  oxr_ids values;       /* the values at which it shows */
  bool needs_harm;      /* it is a fault only if the model's outputs suffer */
  bool stops_the_model; /* a later node fails because of it */
} oxr_draft_finding;
typedef OXR_VECTOR(oxr_draft_finding) oxr_draft_findings;

static inline oxr_draft_finding oxr_new_finding(oxr_reason reason, bool is_fault,
                                                const char *message) {
  return (oxr_draft_finding){reason, is_fault, message, .error = NAN, .effect = NAN};
}

/* Adds the node to the draft, unless it is there or NULL. */
OXR_RESULT oxr_blame_node(oxr_arena *arena, oxr_draft_finding *draft, const oxr_node *node);
/* Appends `draft`, or joins it to an earlier one of the same cause and severity. */
OXR_RESULT oxr_merge_finding(oxr_arena *arena, oxr_draft_findings *drafts,
                             const oxr_draft_finding *draft);

/* Copies the draft into the report, after its last fault or note. A fault sets the verdict. A NULL
 * message, as from oxr_format, gives OXR_NO_MEMORY. */
OXR_RESULT oxr_add_finding(oxr_report *report, const oxr_draft_finding *draft);
/* Sorts the drafts, faults first, and adds each. */
OXR_RESULT oxr_add_findings(oxr_report *report, oxr_draft_findings *drafts);
/* Adds a finding whose nodes are names already, as from another report. Its `reason` must be a code
 * of a finding, and decides its `kind`. */
OXR_RESULT oxr_copy_finding(oxr_report *report, oxr_finding finding);

/* Sets how the short report shows the finding at `index`. With NULL it is hidden as a repeat of an
 * earlier one. Otherwise `line`, in the report's arena, describes its hidden repeats. */
OXR_RESULT oxr_fold_finding(oxr_report *report, size_t index, const char *line);

/* Makes the verdict unchecked, unless there is a fault. */
OXR_RESULT oxr_leave_unchecked(oxr_report *report, oxr_reason reason);
bool oxr_is_unchecked_for(const oxr_report *report, oxr_reason reason);

size_t oxr_count_faults(const oxr_report *report);
/* Sets the summary to "2 faults, the worst at node N", where `first` is the word for the first. */
OXR_RESULT oxr_summarize_faults(oxr_report *report, const char *first);
