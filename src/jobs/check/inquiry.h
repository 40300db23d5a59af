/* Finding the nodes and the optimizers behind one difference, or that there is no fault. */
#pragma once

#include "jobs/check/trials.h"

typedef struct oxr_inquiry {
  oxr_lab lab;
  const char *where; /* " with batch=1", or "" */
  oxr_claim *note;   /* on the largest difference that is no fault */
  bool found, in_doubt, in_parts;
} oxr_inquiry;

/* `attempt` is the optimized run of the `whole` model, whose outputs are off by `error`. A fault is
 * added to the checker's claims, and its cure to those that are disabled. */
OXR_RESULT oxr_investigate(oxr_inquiry *inquiry, const oxr_segment *whole,
                           const oxr_attempt *attempt, double error);
