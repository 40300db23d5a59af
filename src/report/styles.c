#include "report/styles.h"

#include "base/text.h"

/* An edit or a job takes a line or two, and a fault of a run several. */
enum { FAULTS_SHOWN = 5, EDITS_SHOWN = 8, JOBS_SHOWN = 15 };

static const oxr_report_style STYLES[OXR_REPORT_TYPES] = {
    [OXR_EDIT_REPORT] = {"edit", EDITS_SHOWN},
    [OXR_RUN_REPORT] = {"run", FAULTS_SHOWN},
    [OXR_SBS_REPORT] = {"sbs", FAULTS_SHOWN, .ranks_notes = true, .rows_are_extra = true},
    [OXR_SBS_OUTPUTS_REPORT] = {"sbs", FAULTS_SHOWN, .rows_are_extra = true},
    [OXR_CHECK_REPORT] = {"check", FAULTS_SHOWN, .rows_are_extra = true},
    [OXR_CHECK_FILES_REPORT] = {"check_files", FAULTS_SHOWN, .rows_are_extra = true,
                                .command = "check"},
    [OXR_CHECK_RUNTIMES_REPORT] = {"check_runtimes", FAULTS_SHOWN, .command = "check"},
    [OXR_FIX_REPORT] = {"fix", FAULTS_SHOWN},
    [OXR_PRECISION_REPORT] = {"precision", FAULTS_SHOWN, .rows_are_extra = true},
    [OXR_PROFILE_REPORT] = {"profile", FAULTS_SHOWN, .only_describes = true},
    [OXR_PROFILE_CHANGE_REPORT] = {"profile_change", FAULTS_SHOWN, .only_describes = true,
                                   .command = "profile"},
    [OXR_OPTIMIZE_REPORT] = {"optimize", FAULTS_SHOWN},
    [OXR_COMPARE_REPORT] = {"compare", EDITS_SHOWN, .fault_word = "DIFFERENT"},
    [OXR_STATS_REPORT] = {"stats", EDITS_SHOWN},
    [OXR_INFO_REPORT] = {"info", EDITS_SHOWN, .only_describes = true},
    [OXR_FIND_REPORT] = {"find", EDITS_SHOWN, .only_describes = true},
    [OXR_VALIDATE_REPORT] = {"validate", FAULTS_SHOWN, .rows_are_runs = true},
    [OXR_SWEEP_REPORT] = {"sweep", JOBS_SHOWN}};

oxr_report_type oxr_report_type_named(const char *name) {
  int type = 0;
  while (type < OXR_REPORT_TYPES && !oxr_equal(STYLES[type].name, name)) type++;
  return (oxr_report_type)type;
}

const oxr_report_style *oxr_style_of(const oxr_report *report) { return &STYLES[report->type]; }

const char *oxr_command_of(const oxr_report *report) {
  const oxr_report_style *style = oxr_style_of(report);
  return style->command ? style->command : style->name;
}

const char *oxr_heading_of(const oxr_report *report) {
  const oxr_report_style *style = oxr_style_of(report);
  if (report->verdict == OXR_VERDICT_UNCHECKED) return "UNCHECKED";
  if (report->verdict == OXR_VERDICT_FAULT) return style->fault_word ? style->fault_word : "FAULT";
  return style->only_describes ? "" : "OK";
}
