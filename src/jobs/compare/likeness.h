/* How well two vertices suit each other, given the pairs that are known. */
#pragma once

#include "jobs/compare/diagram.h"

enum {
  /* The score of the same operator with at least one matched neighbour. */
  OXR_PLAUSIBLE = 8,
  /* The score of the same node with a matched neighbour, or with much the same surroundings. */
  OXR_CONVINCING = 13,
  OXR_BEST_LIKENESS = 127
};

/* Scores a pair; 0 if the two cannot be partners. `a` is the reference's vertex. */
int oxr_likeness(const oxr_diagram sides[2], int a, int b);
