#include "report/sheets.h"

#include "report/styles.h"

static oxr_status tabulate_findings(oxr_arena *arena, const oxr_report *report, oxr_table *table) {
  static const oxr_column COLUMNS[] = {{"severity"},
                                       {"kind"},
                                       {"tensors", .is_list = true},
                                       {"nodes", .is_list = true},
                                       {"op_type"},
                                       {"torch_op"},
                                       {"module"},
                                       {"source"},
                                       {"message"},
                                       {"error", true},
                                       {"effect", true},
                                       {"repro"},
                                       {"reason"}};
  *table = OXR_TABLE(COLUMNS);
  OXR_EACH (finding, report->findings) {
    oxr_names *lists;
    OXR_NEW(arena, lists, 2);
    lists[0].items = (const char **)finding->tensors;
    lists[1].items = (const char **)finding->nodes;
    for (int i = 0; i < 2; i++)
      while (lists[i].items[lists[i].count]) lists[i].count++;
    const oxr_cell cells[] = {{finding->is_fault ? "fault" : "note"},
                              {finding->kind},
                              {.names = &lists[0]},
                              {.names = &lists[1]},
                              {finding->op_type},
                              {finding->torch_op},
                              {finding->module},
                              {finding->source},
                              {finding->message},
                              {.number = finding->error},
                              {.number = finding->effect},
                              {finding->repro},
                              {finding->reason}};
    for (size_t i = 0; i < OXR_COUNT(cells); i++) OXR_PUSH(arena, table->cells, cells[i]);
  }
  return OXR_OK;
}

/* A cell would show a line break as an escape. */
static oxr_status join_lines(oxr_arena *arena, const char *lines, const char **line) {
  oxr_text text = {.arena = arena};
  for (const char *at = lines; at && *at; at++)
    oxr_text_bytes(&text, *at == '\n' ? "; " : at, *at == '\n' ? 2 : 1);
  OXR_NEED(*line = oxr_text_string(&text));
  return OXR_OK;
}

/* One row, of the members that are no tables in JSON. */
static oxr_status tabulate_summary(oxr_arena *arena, const oxr_report *report, oxr_table *table) {
  static const oxr_column COLUMNS[] = {{"verdict"}, {"summary"}, {"remarks", .is_list = true}};
  const char *line = NULL;
  OXR_TRY(join_lines(arena, report->summary, &line));
  const oxr_cell cells[] = {
      {oxr_verdict_name(report->verdict)}, {line}, {.names = &report->remarks.texts}};
  OXR_VECTOR(oxr_column) columns = {0};
  for (size_t i = 0; i < OXR_COUNT(COLUMNS); i++) {
    OXR_PUSH(arena, columns, COLUMNS[i]);
    OXR_PUSH(arena, table->cells, cells[i]);
  }
  OXR_EACH (each, report->sections) {
    const oxr_section *section = *each;
    for (size_t i = 0; section->key && !*section->key && i < section->table.width; i++) {
      OXR_PUSH(arena, columns, section->table.columns[i]);
      OXR_PUSH(arena, table->cells, section->table.cells.items[i]);
    }
  }
  table->columns = columns.items;
  table->width = columns.count;
  return OXR_OK;
}

oxr_status oxr_report_sheets(oxr_arena *arena, const oxr_report *report, oxr_sheets *sheets) {
  oxr_sheet usual[] = {
      {"rows", report->rows}, {"findings"}, {"summary"}, {"outputs", report->outputs}};
  bool judges = report->findings.count || report->runtime || !oxr_style_of(report)->only_describes;
  if (judges) OXR_TRY(tabulate_findings(arena, report, &usual[1].table));
  OXR_TRY(tabulate_summary(arena, report, &usual[2].table));
  for (size_t i = 0; i < OXR_COUNT(usual); i++)
    if (usual[i].table.width) OXR_PUSH(arena, *sheets, usual[i]);
  OXR_EACH (section, report->sections)
    if (!oxr_blank((*section)->key))
      OXR_PUSH(arena, *sheets, (oxr_sheet){(*section)->key, (*section)->table});
  return OXR_OK;
}
