/* A graph's inputs or outputs in a report. */
#pragma once

#include "jobs/job.h"

OXR_RESULT oxr_add_interface(oxr_report *report, const oxr_value_infos *infos, bool inputs);
