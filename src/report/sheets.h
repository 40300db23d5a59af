/* A report as named tables, for a workbook and for CSV. */
#pragma once

#include "findings/report.h"

typedef struct oxr_sheet {
  const char *name;
  oxr_table table;
} oxr_sheet;
typedef OXR_VECTOR(oxr_sheet) oxr_sheets;

/* Those of "rows", "findings", "summary" and "outputs" that its job has, in this order, and then
 * its other tables under their names in JSON. There is always a summary. */
OXR_RESULT oxr_report_sheets(oxr_arena *arena, const oxr_report *report, oxr_sheets *sheets);
