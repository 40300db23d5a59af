/* Adds the main graphs' findings to the report, and sets its verdict. */
#pragma once

#include "locate/scope.h"

/* Ranks the findings and sets the verdict. The scope's findings end up in the same order as the
 * report's. */
OXR_RESULT oxr_give_verdict(oxr_scope *scope);
