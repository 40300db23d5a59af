/* The forms of a report. */
#pragma once

#include "diagnose/findings.h"

/* `flags` are the public OXR_RENDER_ ones. */
void oxr_report_text(oxr_text *text, const oxr_report *report, unsigned flags);
void oxr_report_json(oxr_text *text, const oxr_report *report, unsigned flags);

/* "ok", "fault" or "unchecked" */
const char *oxr_verdict_name(oxr_verdict verdict);
