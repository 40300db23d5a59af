/* How each type of report is shown. */
#pragma once

#include "findings/report.h"

typedef struct oxr_report_style {
  const char *name;       /* in JSON */
  size_t faults_shown;    /* on one screen */
  const char *fault_word; /* in the place of "FAULT", or NULL */
  bool only_describes;    /* when ok it has no verdict to announce, and its notes are advice */
  bool ranks_notes;       /* they are a table, by the error that each adds */
  bool rows_are_extra;    /* there is one for each tensor, so they are shown only on request */
  bool rows_are_runs;     /* there is one for each set of inputs, and `coverage` counts them */
  const char *command;    /* that makes it, if that is not its name */
} oxr_report_style;

const oxr_report_style *oxr_style_of(const oxr_report *report);
/* The type whose style has that name, or OXR_REPORT_TYPES. */
oxr_report_type oxr_report_type_named(const char *name);

/* The command that makes such a report. */
const char *oxr_command_of(const oxr_report *report);
/* The word before the summary, in capitals; "" for none. */
const char *oxr_heading_of(const oxr_report *report);
