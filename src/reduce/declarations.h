/* Finds the declared shapes that break an ordinary session. A runtime plans its buffers and its
 * rewrites by them, while exporters name dimensions so loosely that most wrong ones do no harm. */
#pragma once

#include "engine/execution.h"
#include "findings/builder.h"

typedef struct oxr_broken_session {
  const oxr_job_context *job;
  const oxr_segment *whole; /* from oxr_whole_segment; each of its nodes runs in analysis */
  oxr_engine_settings settings;
  /* The right result for each wanted value, and the relative error within which a session counts as
   * cured. With NULL, it is cured if it runs. */
  oxr_tensor *const *expected;
  double tolerance;
} oxr_broken_session;

/* Looks for declarations that the tensors contradict, and without which the session is cured. If
 * there are some, `finding` becomes a fault at their nodes, in `arena`; otherwise it has no
 * message. `symptom` ends the sentence "so an ordinary session ...". */
OXR_RESULT oxr_blame_declarations(oxr_arena *arena, const oxr_broken_session *session,
                                  const char *symptom, oxr_draft_finding *finding);
