/* How well two vertices suit each other, given the pairs that are known. */
#pragma once

#include "jobs/compare/diagram.h"

enum {
  /* The same operator with a matched neighbour, at the least. */
  OXR_PLAUSIBLE = 8,
  /* The same node with a matched neighbour, or with much of its surroundings. */
  OXR_CONVINCING = 13,
  OXR_BEST_LIKENESS = 127
};

/* From 0, for two that cannot be partners. `a` is the reference's. */
int oxr_likeness(const oxr_diagram sides[2], int a, int b);
