/* The forms of a report. */
#pragma once

#include "base/output.h"
#include "report/sheets.h"
#include "report/styles.h"

/* `flags` are the public OXR_RENDER_ ones. */
void oxr_report_text(oxr_text *text, const oxr_report *report, unsigned flags);
void oxr_report_json(oxr_text *text, const oxr_report *report, unsigned flags);
void oxr_report_html(oxr_text *page, const oxr_report *report);
void oxr_report_junit(oxr_text *xml, const oxr_report *report);
/* An .xlsx file. */
OXR_RESULT oxr_write_workbook(oxr_arena *arena, const oxr_sheets *sheets, oxr_output *output,
                              oxr_error *error);
