/* From the findings of the main graphs to the report's findings and verdict. */
#pragma once

#include "locate/scope.h"

/* Afterwards the scope's findings are in the order of the report's findings. */
OXR_RESULT oxr_give_verdict(oxr_scope *scope);
