/* A report as JUnit XML: a test case for each model, or for each runtime of one. A case is named
 * only after what the user asked for, so a CI system sees the same test fail and then pass.
 *
 * Readers take only the first <failure> of a case, and some show only its content. So one element
 * has all the faults, and its content repeats its attributes. */
#include "findings/builder.h"
#include "report/render.h"
#include "report/xml.h"

static void add_field(oxr_text *xml, const char *label, const char *value) {
  if (oxr_blank(value)) return;
  oxr_text_add(xml, "  %s: ", label);
  oxr_xml_string(xml, value);
  oxr_text_add(xml, "\n");
}

/* `names` ends with NULL, and may be NULL. */
static void add_list(oxr_text *xml, const char *label, const char *const *names) {
  if (!names || !*names) return;
  oxr_text_add(xml, "  %s:", label);
  for (size_t i = 0; names[i]; i++) {
    oxr_text_add(xml, i ? ", " : " ");
    oxr_xml_string(xml, names[i]);
  }
  oxr_text_add(xml, "\n");
}

static void add_entry(oxr_text *xml, const char *kind, const char *code, const char *message) {
  oxr_text_add(xml, "\n%s (%s)%s", kind, code, message ? ": " : "");
  oxr_xml_string(xml, message);
  oxr_text_add(xml, "\n");
}

static void add_number(oxr_text *xml, const char *label, double number) {
  if (isfinite(number) && number > 0) oxr_text_add(xml, "  %s: %.2g\n", label, number);
}

static void add_findings(oxr_text *xml, const oxr_report *report, bool faults) {
  OXR_EACH (finding, report->findings) {
    if (finding->is_fault != faults) continue;
    add_entry(xml, faults ? "fault" : "note", finding->reason, finding->message);
    add_list(xml, "nodes", finding->nodes);
    add_field(xml, "operator", finding->op_type);
    add_list(xml, "tensors", finding->tensors);
    add_field(xml, "module", finding->module);
    add_field(xml, "source", finding->source);
    add_number(xml, "relative error", finding->error);
    add_number(xml, "in the outputs", finding->effect);
    add_field(xml, "reproducer", finding->repro);
  }
}

static const char *summary_of(const oxr_report *report) {
  return report->summary ? report->summary : oxr_verdict_name(report->verdict);
}

static void add_summary(oxr_text *xml, const oxr_report *report) {
  oxr_xml_string(xml, summary_of(report));
  oxr_text_add(xml, "\n");
}

/* Writes the <failure> of a fault, or the <error> of what is unchecked. */
static void add_problem(oxr_text *xml, const oxr_report *report) {
  bool is_fault = report->verdict == OXR_VERDICT_FAULT;
  const char *element = is_fault ? "failure" : "error";
  const char *summary = summary_of(report);
  oxr_text_add(xml, "      <%s type=\"%s\" message=\"", element,
               is_fault ? report->findings.items->reason : *report->unchecked.items);
  oxr_xml_bytes(xml, summary, strcspn(summary, "\n"));
  oxr_text_add(xml, "\">");
  add_summary(xml, report);
  add_findings(xml, report, true);
  OXR_EACH (code, report->unchecked) add_entry(xml, "unchecked", *code, NULL);
  oxr_text_add(xml, "</%s>\n", element);
}

static void add_output(oxr_text *xml, const oxr_report *report) {
  const oxr_remarks *remarks = &report->remarks;
  oxr_text_add(xml, "      <system-out>");
  add_summary(xml, report);
  add_field(xml, "runtime", report->runtime);
  OXR_EACH (line, report->answers) add_field(xml, "answer", *line);
  OXR_EACH (line, report->assumptions) add_field(xml, "generated", *line);
  add_findings(xml, report, false);
  for (size_t i = 0; i < remarks->codes.count; i++)
    add_entry(xml, "remark", remarks->codes.items[i], remarks->texts.items[i]);
  oxr_text_add(xml, "</system-out>\n");
}

/* "model.onnx", "reference.onnx, candidate.onnx" or "model.onnx on openvino" */
static void add_name(oxr_text *xml, const oxr_report *whole, const char *part) {
  OXR_EACH (model, whole->models) {
    if (model != whole->models.items) oxr_text_add(xml, ", ");
    oxr_xml_string(xml, *model);
  }
  if (whole->models.count && part) oxr_text_add(xml, " on ");
  oxr_xml_string(xml, part || whole->models.count ? part : oxr_command_of(whole));
}

/* Some readers need a time. Reports have none. */
static void add_case(oxr_text *xml, const oxr_report *whole, oxr_report_part part) {
  oxr_text_add(xml, "    <testcase classname=\"onnxray.%s\" name=\"", oxr_command_of(whole));
  add_name(xml, whole, part.name);
  oxr_text_add(xml, "\" time=\"0\">\n");
  if (part.report->verdict != OXR_VERDICT_OK) add_problem(xml, part.report);
  add_output(xml, part.report);
  oxr_text_add(xml, "    </testcase>\n");
}

static void add_counts(oxr_text *xml, const size_t *counts) {
  oxr_text_add(xml, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"0\">\n",
               counts[OXR_VERDICT_OK] + counts[OXR_VERDICT_FAULT] + counts[OXR_VERDICT_UNCHECKED],
               counts[OXR_VERDICT_FAULT], counts[OXR_VERDICT_UNCHECKED]);
}

void oxr_report_junit(oxr_text *xml, const oxr_report *report) {
  size_t counts[OXR_VERDICT_UNCHECKED + 1] = {0};
  OXR_EACH (part, report->parts) counts[part->report->verdict]++;
  /* The job is a case itself unless one of its parts accounts for its verdict. */
  bool is_case = !counts[report->verdict];
  counts[report->verdict] += is_case;
  oxr_text_add(xml, OXR_XML_PROLOGUE "<testsuites name=\"onnxray\"");
  add_counts(xml, counts);
  oxr_text_add(xml, "  <testsuite name=\"onnxray.%s\" skipped=\"0\"", oxr_command_of(report));
  add_counts(xml, counts);
  if (is_case) add_case(xml, report, (oxr_report_part){NULL, report});
  OXR_EACH (part, report->parts) add_case(xml, report, *part);
  oxr_text_add(xml, "  </testsuite>\n</testsuites>\n");
}
