/* The forms of a report. */
#pragma once

#include "base/output.h"
#include "report/sheets.h"

/* `flags` are the public OXR_RENDER_ ones. */
void oxr_report_text(oxr_text *text, const oxr_report *report, unsigned flags);
void oxr_report_json(oxr_text *text, const oxr_report *report, unsigned flags);
/* `report` and `json` are as for oxr_report_page. */
void oxr_report_html(oxr_text *page, const oxr_report *report, const char *json);
/* An .xlsx file. */
OXR_RESULT oxr_write_workbook(oxr_arena *arena, const oxr_sheets *sheets, oxr_output *output,
                              oxr_error *error);

/* Whether the table has a row for each tensor of a run. Such a table is shown only on request. */
static inline bool oxr_rows_are_extra(const oxr_report *report) {
  return report->outputs.width || (report->runtime && report->total);
}

/* "ok", "fault" or "unchecked" */
static inline const char *oxr_verdict_name(oxr_verdict verdict) {
  return verdict == OXR_VERDICT_OK ? "ok" : verdict == OXR_VERDICT_FAULT ? "fault" : "unchecked";
}
