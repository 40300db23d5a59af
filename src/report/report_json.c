/* A report as the JSON object of the command contract. */
#include "report/render.h"
#include "report/table.h"

enum { FORMAT_VERSION = 1 };

static void add_member(oxr_text *text, const char *indent, const char *key, const char *value) {
  oxr_text_add(text, ",\n%s\"%s\": ", indent, key);
  oxr_text_json(text, value);
}

static void add_list(oxr_text *text, const char *key, const oxr_names *names) {
  oxr_text_add(text, ",\n  \"%s\": ", key);
  oxr_json_strings(text, names->items, names->count);
}

static void add_finding(oxr_text *text, const oxr_finding *finding) {
  static const char INDENT[] = "      ";
  oxr_text_add(text, "\n    {\n%s\"severity\": \"%s\"", INDENT,
               finding->is_fault ? "fault" : "note");
  add_member(text, INDENT, "kind", finding->kind);
  add_member(text, INDENT, "reason", finding->reason);
  oxr_text_add(text, ",\n%s\"tensors\": ", INDENT);
  oxr_json_strings(text, finding->tensors, SIZE_MAX);
  oxr_text_add(text, ",\n%s\"nodes\": ", INDENT);
  oxr_json_strings(text, finding->nodes, SIZE_MAX);
  add_member(text, INDENT, "op_type", finding->op_type);
  oxr_text_add(text, ",\n%s\"optimizers\": ", INDENT);
  oxr_json_strings(text, finding->optimizers, finding->optimizers ? SIZE_MAX : 0);
  add_member(text, INDENT, "torch_op", finding->torch_op);
  add_member(text, INDENT, "module", finding->module);
  add_member(text, INDENT, "source", finding->source);
  add_member(text, INDENT, "message", finding->message);
  oxr_text_add(text, ",\n%s\"error\": ", INDENT);
  oxr_json_number(text, finding->error);
  oxr_text_add(text, ",\n%s\"effect\": ", INDENT);
  oxr_json_number(text, finding->effect);
  add_member(text, INDENT, "repro", finding->repro);
  oxr_text_add(text, "\n    }");
}

static void add_sections(oxr_text *text, const oxr_report *report) {
  OXR_EACH (each, report->sections) {
    const oxr_section *section = *each;
    if (!section->key) continue;
    oxr_text_add(text, ",\n  ");
    if (*section->key && section->is_record) {
      oxr_text_add(text, "\"%s\": {\n    ", section->key);
      oxr_row_json(text, &section->table, 0, ",\n    ");
      oxr_text_add(text, "\n  }");
    } else if (*section->key) {
      oxr_text_add(text, "\"%s\": ", section->key);
      oxr_table_json(text, &section->table);
    } else {
      oxr_row_json(text, &section->table, 0, ",\n  ");
    }
  }
}

void oxr_report_json(oxr_text *text, const oxr_report *report, unsigned flags) {
  oxr_text_add(text, "{\n  \"format\": %d", FORMAT_VERSION);
  add_member(text, "  ", "report", oxr_style_of(report)->name);
  add_member(text, "  ", "verdict", oxr_verdict_name(report->verdict));
  add_list(text, "unchecked_reasons", &report->unchecked);
  add_member(text, "  ", "summary", report->summary);
  oxr_text_add(text, ",\n  \"findings\": [");
  OXR_EACH (finding, report->findings) {
    if (finding != report->findings.items) oxr_text_add(text, ",");
    add_finding(text, finding);
  }
  oxr_text_add(text, report->findings.count ? "\n  ]" : "]");
  bool compares = report->outputs.width;
  if (compares || report->total || oxr_style_of(report)->rows_are_runs)
    oxr_text_add(text, ",\n  \"coverage\": {\"compared\": %zu, \"total\": %zu}", report->compared,
                 report->total);
  if (report->type == OXR_SBS_REPORT && report->inputs_tried)
    oxr_text_add(text, ",\n  \"proved\": %zu", report->proved);
  if (report->inputs_tried) oxr_text_add(text, ",\n  \"inputs_tried\": %zu", report->inputs_tried);
  if (compares) {
    oxr_text_add(text, ",\n  \"outputs\": ");
    oxr_table_json(text, &report->outputs);
  }
  add_sections(text, report);
  if (report->runtime) add_list(text, "assumptions", &report->assumptions);
  if (report->preparation.count) add_list(text, "preparation", &report->preparation);
  if (report->answers.count) add_list(text, "answers", &report->answers);
  add_list(text, "remarks", &report->remarks.texts);
  add_list(text, "remark_reasons", &report->remarks.codes);
  if (report->runtime) add_member(text, "  ", "runtime", report->runtime);
  if (!oxr_style_of(report)->rows_are_extra || flags & OXR_RENDER_ALL) {
    oxr_text_add(text, ",\n  \"rows\": ");
    oxr_table_json(text, &report->rows);
  }
  oxr_text_add(text, "\n}\n");
}
