/* What the parts of oxr_check_deployment share. */
#pragma once

#include "locate/scope.h"

typedef struct oxr_deployment {
  oxr_scope *scope;
  oxr_arena *arena;
  const oxr_job_context *job;
  oxr_segment whole; /* the candidate */
  oxr_engine_settings settings;
  oxr_attempt attempt; /* of the ordinary session */
  oxr_tensor **plain;  /* the same results from the locator's run */
  double change;       /* the largest relative error between the two */
  double roundoff;     /* of the candidate's narrowest float */
  bool is_lossy;
} oxr_deployment;

/* repeats.c */

/* Adds the cure to the faults at nodes that draw random numbers. */
OXR_RESULT oxr_explain_random_faults(oxr_scope *scope);
/* Adds a finding if the candidate has random nodes, and two runs of one session differ. */
OXR_RESULT oxr_check_random_nodes(const oxr_deployment *self);
/* Adds a fault if a scatter's indices make the engine's threads race, which few runs show. */
OXR_RESULT oxr_find_racing_indices(const oxr_deployment *self, bool *found);
/* Adds a finding if a node gives two results for the same inputs. */
OXR_RESULT oxr_find_race(const oxr_deployment *self, bool *found);

/* rewrites.c */

/* Adds a fault at the fewest nodes with which an ordinary session fails as it did. */
OXR_RESULT oxr_blame_failing_nodes(const oxr_deployment *self, const char *symptom);
/* Adds a fault at the nodes whose result an ordinary session makes wrong. If there are none, a
 * remark tells how far the outputs move. */
OXR_RESULT oxr_blame_changed_nodes(const oxr_deployment *self);
