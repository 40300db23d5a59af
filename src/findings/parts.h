/* Keeps the result of each model or runtime in the report of a job that checks several. */
#pragma once

#include "findings/report.h"

/* Copies the verdict, the summary, the findings and the remarks of `own`. */
OXR_RESULT oxr_add_part(oxr_report *report, const char *name, const oxr_report *own);
/* Adds an unchecked part, for one whose check failed with this message. */
OXR_RESULT oxr_add_failed_part(oxr_report *report, const char *name, const char *message);
