/* The two graphs side by side, in the candidate's order, marked as diff -y marks lines. */
#include "jobs/compare/edits.h"
#include "model/describe.h"

/* Two columns then fit 120 characters. */
enum { WIDEST_CELL = 56, ROWS_AROUND_AN_EDIT = 3 };

static const oxr_column COLUMNS[] = {{"reference"}, {"edit"}, {"candidate"}};

static const char *describe(oxr_differ *self, int side, int position) {
  if (position < 0) return NULL;
  const oxr_diagram *diagram = &self->sides[side];
  const oxr_vertex *vertex = &diagram->vertices.items[position];
  const oxr_node *node = oxr_vertex_node(diagram, vertex);
  oxr_text *text = &self->message;
  for (int scope = vertex->scope; scope > 0; scope = diagram->index.scopes.items[scope].outer)
    oxr_text_add(text, "  ");
  if (node) {
    oxr_text_call(text, diagram->index.model, node);
    oxr_text_add(text, " -> ");
    oxr_text_names(text, &node->outputs);
  } else {
    oxr_text_add(text, vertex->kind == OXR_INPUT_VERTEX ? "input " : "output ");
    oxr_text_safe(text, oxr_vertex_declaration(diagram, vertex)->name);
    oxr_text_add(text, ": ");
    oxr_text_declared_type(text, oxr_vertex_declaration(diagram, vertex)->type);
  }
  return oxr_keep_text(self->task->report, text);
}

static oxr_status add_row(oxr_differ *self, int a, int b) {
  const char *mark = a < 0 ? ">" : b < 0 ? "<" : self->marks[b] & OXR_EDITED ? "|" : "";
  return oxr_add_row(self->task->report, &self->task->report->rows,
                     (oxr_cell[]){{describe(self, 0, a)}, {mark}, {describe(self, 1, b)}});
}

/* Adds a row for every vertex. A removed one comes just before the first paired vertex that it
 * leads to. */
static oxr_status add_all_rows(oxr_differ *self) {
  const oxr_diagram *reference = &self->sides[0];
  int end = (int)self->sides[1].vertices.count, *before;
  oxr_ids *removed;
  OXR_NEW(self->task->arena, before, reference->vertices.count);
  OXR_NEW(self->task->arena, removed, (size_t)end + 1);
  for (int i = (int)reference->vertices.count; i-- > 0;) {
    const oxr_vertex *vertex = &reference->vertices.items[i];
    before[i] = vertex->partner < 0 ? end : vertex->partner;
    if (vertex->partner >= 0) continue;
    OXR_EACH (reader, vertex->readers) before[i] = OXR_MIN(before[i], before[reader->vertex]);
    OXR_PUSH(self->task->arena, removed[before[i]], i);
  }
  for (int i = 0; i <= end; i++) {
    while (removed[i].count) OXR_TRY(add_row(self, removed[i].items[--removed[i].count], -1));
    if (i < end) OXR_TRY(add_row(self, oxr_paired(self, 1, i)->partner, i));
  }
  return OXR_OK;
}

static const char *shorten(oxr_report *report, oxr_text *text, const char *cell) {
  if (!cell || strlen(cell) <= WIDEST_CELL) return cell;
  int size = WIDEST_CELL - 3;
  while (((uint8_t)cell[size] & 0xc0) == 0x80) size--;
  oxr_text_add(text, "%.*s...", size, cell);
  return oxr_keep_text(report, text);
}

oxr_status oxr_add_columns(oxr_differ *self) {
  oxr_report *report = self->task->report;
  oxr_table *screen;
  report->rows = OXR_TABLE(COLUMNS);
  OXR_TRY(add_all_rows(self));
  OXR_TRY(oxr_add_section(report, (oxr_section){NULL, "", OXR_TABLE(COLUMNS), SIZE_MAX}, &screen));
  const oxr_cell(*rows)[OXR_COUNT(COLUMNS)] = (const void *)report->rows.cells.items;
  size_t count = report->rows.cells.count / OXR_COUNT(COLUMNS), skipped = 0;
  for (size_t i = 0; i <= count; i++) {
    bool near = i == count;
    for (size_t k = i - OXR_MIN(i, ROWS_AROUND_AN_EDIT); k <= i + ROWS_AROUND_AN_EDIT && k < count;
         k++)
      near |= *rows[k][1].text != '\0';
    skipped += !near;
    if (!near) continue;
    if (skipped) {
      oxr_text_add(&self->message, "... %zu the same", skipped);
      OXR_TRY(oxr_add_row(report, screen,
                          (oxr_cell[]){{oxr_keep_text(report, &self->message)}, {0}, {0}}));
    }
    skipped = 0;
    if (i < count)
      OXR_TRY(oxr_add_row(report, screen,
                          (oxr_cell[]){{shorten(report, &self->message, rows[i][0].text)},
                                       rows[i][1],
                                       {shorten(report, &self->message, rows[i][2].text)}}));
  }
  return OXR_OK;
}
