#include "findings/parts.h"

#include "findings/builder.h"

static oxr_status start_part(oxr_report *report, const char *name, const char *summary,
                             oxr_report **part) {
  OXR_TRY(oxr_report_in(&report->arena, part));
  (*part)->summary = oxr_keep(report, summary);
  OXR_PUSH(&report->arena, report->parts, (oxr_report_part){oxr_keep(report, name), *part});
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_add_part(oxr_report *report, const char *name, const oxr_report *own) {
  oxr_report *part;
  OXR_TRY(start_part(report, name, own->summary, &part));
  part->runtime = oxr_keep(part, own->runtime);
  OXR_EACH (finding, own->findings) OXR_TRY(oxr_copy_finding(part, *finding));
  OXR_EACH (code, own->unchecked) OXR_TRY(oxr_leave_unchecked(part, oxr_reason_named(*code)));
  OXR_EACH (line, own->assumptions)
    OXR_TRY(oxr_names_add_once(&part->arena, &part->assumptions, *line));
  return oxr_remarks_merge(&part->arena, &part->remarks, &own->remarks, OXR_NO_REASON);
}

oxr_status oxr_add_failed_part(oxr_report *report, const char *name, const char *message) {
  oxr_report *part;
  OXR_TRY(start_part(report, name, message, &part));
  return oxr_leave_unchecked(part, OXR_WHY_MODEL_UNCHECKED);
}
