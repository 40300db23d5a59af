/* Where in the user's graph the optimized one departs from it. */
#pragma once

#include "jobs/check/trials.h"

/* Has the locator compare the two graphs, and gives the steps behind each difference, the worst
 * first. `*settled` is cleared unless a fault could only lie in one of them. `optimized` are the
 * results of the session that is to be explained. */
OXR_RESULT oxr_find_suspects(oxr_lab *lab, oxr_tensor *const *optimized, oxr_regions *regions,
                             bool *settled);
