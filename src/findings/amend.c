/* oxr_report_add_fault: a fault that the binding found after a job. */
#include "findings/builder.h"

static oxr_status add_fault(oxr_report *report, const char *reason, const char *message) {
  oxr_draft_finding fault = oxr_new_finding(oxr_reason_named(reason), true, message);
  OXR_TRY(oxr_add_finding(report, &fault));
  return oxr_summarize_faults(report, "worst");
}

oxr_status oxr_report_add_fault(oxr_report *report, const char *reason, const char *message,
                                oxr_error *error) {
  if (!oxr_reason_kind(oxr_reason_named(reason)))
    return OXR_FAIL(error, OXR_INVALID, "'%s' is not the reason of a finding", reason);
  return oxr_finish(add_fault(report, reason, message), error);
}
