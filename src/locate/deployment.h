/* The candidate as it is deployed. The locator runs it in pieces, unoptimized, with one seed and
 * without its declared shapes; an ordinary session differs in each of those. */
#pragma once

#include "locate/scope.h"

/* Runs the candidate in an ordinary session, and adds a finding if that fails, gives a wrong result
 * or gives another each time. Call it after oxr_locate. A candidate with a fault is not run. */
OXR_RESULT oxr_check_deployment(oxr_scope *scope);
/* The same on the locator's target. On the first inputs, it also tries the default precision. */
OXR_RESULT oxr_check_target(oxr_scope *scope, bool is_first);
