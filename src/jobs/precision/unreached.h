/* Tells the reader which bodies were left as they are. */
#pragma once

#include "jobs/precision/baseline.h"

/* Adds the remarks on bodies that no sample runs or that could not be entered. `left` has, for each
 * graph, how many of its nodes were not examined; `closed` counts those in subgraphs that are not
 * open. They all stay `as`, such as "in float32". */
OXR_RESULT oxr_remark_on_unreached(const oxr_baseline *baseline, const size_t *left, size_t closed,
                                   const char *as);
