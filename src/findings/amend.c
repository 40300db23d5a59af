/* oxr_report_add_fault: a fault that the binding found after a job. */
#include "findings/report.h"

#include <math.h>

static oxr_status add_fault(oxr_report *report, const char *kind, const char *message) {
  oxr_finding fault = {.is_fault = true,
                       .kind = oxr_keep(report, kind),
                       .message = oxr_keep(report, message),
                       .error = NAN,
                       .effect = NAN};
  OXR_NEED(fault.kind && fault.message);
  OXR_TRY(oxr_blame_nodes(&report->arena, &(oxr_node_list){0}, &fault));
  OXR_PUSH(&report->arena, report->findings, fault);
  /* Faults come before notes, and each row of `neighbours` starts with its finding's position. */
  oxr_finding *findings = report->findings.items;
  size_t at = report->findings.count - 1;
  for (; at && !findings[at - 1].is_fault; at--) findings[at] = findings[at - 1];
  findings[at] = fault;
  oxr_table *neighbours = &report->neighbours;
  for (size_t i = 0; i < neighbours->cells.count; i += neighbours->width)
    neighbours->cells.items[i].number += neighbours->cells.items[i].number >= (double)at;
  const char *worst = findings->nodes[0];
  report->verdict = OXR_VERDICT_FAULT;
  OXR_NEED(report->summary =
               oxr_format(&report->arena, "%zu fault%s%s%s", at + 1, oxr_plural(at + 1),
                          worst ? ", the worst at node " : "", worst ? worst : ""));
  return OXR_OK;
}

oxr_status oxr_report_add_fault(oxr_report *report, const char *kind, const char *message,
                                oxr_error *error) {
  return oxr_finish(add_fault(report, kind, message), error);
}
