/* The reports of the jobs that Python does, made with the builder of findings. */
#include "findings/builder.h"
#include "report/styles.h"

#include <onnxray_internal.h>

#include <stdlib.h>

oxr_status oxr_report_new(const char *type, oxr_report **report, oxr_error *error) {
  oxr_report_type known = oxr_report_type_named(type);
  *report = NULL;
  if (known == OXR_REPORT_TYPES)
    return OXR_FAIL(error, OXR_INVALID, "there is no type of report '%s'", type);
  oxr_report *made = calloc(1, sizeof *made);
  if (!made || oxr_tensor_set_in(&made->arena, &made->tensors)) {
    oxr_report_free(made);
    return oxr_finish(OXR_NO_MEMORY, error);
  }
  made->type = known;
  *report = made;
  return OXR_OK;
}

static oxr_status find_reason(const char *code, oxr_reason *reason, oxr_error *error) {
  *reason = oxr_reason_named(code);
  return *reason ? OXR_OK : OXR_FAIL(error, OXR_INVALID, "there is no reason '%s'", code);
}

oxr_status oxr_report_add_finding(oxr_report *report, const oxr_finding *finding,
                                  oxr_error *error) {
  if (!oxr_reason_kind(oxr_reason_named(finding->reason)))
    return OXR_FAIL(error, OXR_INVALID, "'%s' is not the reason of a finding", finding->reason);
  return oxr_finish(oxr_copy_finding(report, *finding), error);
}

oxr_status oxr_report_leave_unchecked(oxr_report *report, const char *code, oxr_error *error) {
  oxr_reason reason;
  OXR_TRY(find_reason(code, &reason, error));
  return oxr_finish(oxr_leave_unchecked(report, reason), error);
}

oxr_status oxr_report_add_remark(oxr_report *report, const char *code, const char *remark,
                                 oxr_error *error) {
  oxr_reason reason;
  OXR_TRY(find_reason(code, &reason, error));
  return oxr_finish(oxr_add_remark(report, reason, remark), error);
}

oxr_status oxr_report_set_summary(oxr_report *report, const char *summary, oxr_error *error) {
  if (!summary && !oxr_count_faults(report)) return OXR_OK;
  if (!summary) return oxr_finish(oxr_summarize_faults(report, "worst"), error);
  report->summary = oxr_keep(report, summary);
  return oxr_finish(report->summary ? OXR_OK : OXR_NO_MEMORY, error);
}

oxr_status oxr_report_add_model(oxr_report *report, const char *name, oxr_error *error) {
  return oxr_finish(oxr_names_add_once(&report->arena, &report->models, name), error);
}

void oxr_report_set_coverage(oxr_report *report, size_t compared, size_t total) {
  report->compared = compared;
  report->total = total;
}

static oxr_status copy_cell(oxr_report *report, const oxr_column *column, oxr_cell *cell) {
  if (!column->is_number && !column->is_list) cell->text = oxr_keep(report, cell->text);
  if (!column->is_list || !cell->names) return OXR_OK;
  oxr_names *names;
  OXR_NEW(&report->arena, names, 1);
  OXR_EACH (name, *cell->names) OXR_PUSH(&report->arena, *names, oxr_keep(report, *name));
  cell->names = names;
  return OXR_OK;
}

/* Appends a row that is in another arena. */
static oxr_status copy_row(oxr_report *report, oxr_table *table, const oxr_cell *cells) {
  OXR_TRY(oxr_add_row(report, table, cells));
  oxr_cell *row = table->cells.items + table->cells.count - table->width;
  for (size_t i = 0; i < table->width; i++) OXR_TRY(copy_cell(report, &table->columns[i], &row[i]));
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

/* Makes `copy` a table with the columns of `table`, and no rows. */
static oxr_status copy_columns(oxr_report *report, const oxr_table *table, oxr_table *copy) {
  oxr_column *columns;
  OXR_NEW(&report->arena, columns, table->width);
  for (size_t i = 0; i < table->width; i++) {
    columns[i] = table->columns[i];
    OXR_NEED(columns[i].name = oxr_keep(report, columns[i].name));
  }
  *copy = (oxr_table){columns, table->width};
  return OXR_OK;
}

static oxr_status copy_table(oxr_report *report, const oxr_table *table, oxr_table *copy) {
  OXR_TRY(copy_columns(report, table, copy));
  for (size_t i = 0; i < table->cells.count; i += table->width)
    OXR_TRY(copy_row(report, copy, table->cells.items + i));
  return OXR_OK;
}

static oxr_status add_table(oxr_report *report, const oxr_new_table *given) {
  const oxr_table table = {given->columns, given->width, {given->cells, given->cell_count}};
  if (given->key && oxr_equal(given->key, "rows")) return copy_table(report, &table, &report->rows);
  const oxr_section section = {oxr_keep(report, given->key), oxr_keep(report, given->title),
                               .shown = given->shown, .is_record = given->is_record};
  if (report->lacks_memory) return OXR_NO_MEMORY;
  oxr_table *added;
  OXR_TRY(oxr_add_section(report, section, &added));
  return copy_table(report, &table, added);
}

oxr_status oxr_report_add_table(oxr_report *report, const oxr_new_table *table, oxr_error *error) {
  size_t rows = table->width ? table->cell_count / table->width : 0;
  if (rows * table->width != table->cell_count || (table->is_record && rows != 1))
    return OXR_FAIL(error, OXR_INVALID, "a table's cells do not fill its rows");
  return oxr_finish(add_table(report, table), error);
}

static bool have_same_nodes(const oxr_finding *a, const oxr_finding *b) {
  size_t i = 0;
  while (a->nodes[i] && b->nodes[i] && oxr_equal(a->nodes[i], b->nodes[i])) i++;
  return i && !a->nodes[i] && !b->nodes[i];
}

/* Copies the part of the graph that `located` draws for the same nodes as those of a finding. */
static oxr_status take_neighbours(oxr_report *report, size_t finding, const oxr_report *located) {
  size_t same = 0;
  while (same < located->findings.count &&
         !have_same_nodes(&report->findings.items[finding], &located->findings.items[same]))
    same++;
  const oxr_table *theirs = &located->neighbours;
  oxr_table *own = &report->neighbours;
  /* Each row starts with its finding's position. */
  for (size_t i = 0; i < theirs->cells.count; i += theirs->width) {
    if (theirs->cells.items[i].number != (double)same) continue;
    OXR_TRY(copy_row(report, own, theirs->cells.items + i));
    own->cells.items[own->cells.count - own->width].number = (double)finding;
  }
  return OXR_OK;
}

static oxr_status take_drawings(oxr_report *report, const oxr_report *located) {
  OXR_TRY(copy_table(report, &located->rows, &report->node_rows));
  OXR_TRY(copy_table(report, &located->error_maps, &report->error_maps));
  OXR_TRY(copy_columns(report, &located->neighbours, &report->neighbours));
  for (size_t i = 0; i < report->findings.count; i++) OXR_TRY(take_neighbours(report, i, located));
  return OXR_OK;
}

oxr_status oxr_report_take_drawings(oxr_report *report, const oxr_report *located,
                                    oxr_error *error) {
  return oxr_finish(take_drawings(report, located), error);
}
