/* A report as an Excel workbook: a zip of XML parts. Text is in inline strings, which no
 * spreadsheet takes for formulas. */
#include "format/zip.h"
#include "report/render.h"
#include "report/table.h"
#include "report/xml.h"

#include <ctype.h>
#include <math.h>

#define SCHEMAS "http://schemas.openxmlformats.org/"
#define MEDIA_TYPE "application/vnd.openxmlformats-"

/* Excel's own limits. The largest double stands for an unbounded error. */
enum { MOST_ROWS = (1 << 20) - 1, LONGEST_CELL = 32767 };
static const double LARGEST_NUMBER = 1e307;

enum { NARROWEST_COLUMN = 10, WIDEST_COLUMN = 80 };

typedef struct workbook {
  oxr_output *output;
  oxr_zip_members members;
  oxr_text part, cell;
  oxr_error *error;
} workbook;

/* Stores what was written to `part`. */
static oxr_status end_part(workbook *self, char *name) {
  static const char PROLOGUE[] = OXR_XML_PROLOGUE;
  OXR_NEED(name && oxr_text_string(&self->part) && oxr_text_string(&self->cell));
  const oxr_span pieces[] = {{(const uint8_t *)PROLOGUE, sizeof PROLOGUE - 1},
                             {(const uint8_t *)self->part.data, self->part.size}};
  self->part.size = 0;
  return oxr_zip_add(self->part.arena, self->output, &self->members, name, pieces, 2, self->error);
}

/* Excel reads _x0041_ as "A". */
static bool starts_escape(const char *data, size_t size) {
  bool matches = size >= sizeof "_x0041_" - 1 && data[0] == '_' && data[1] == 'x' && data[6] == '_';
  for (size_t i = 2; matches && i < 6; i++) matches = isxdigit((unsigned char)data[i]);
  return matches;
}

static void add_string(workbook *self) {
  const oxr_text *cell = &self->cell;
  oxr_text_add(&self->part, " t=\"inlineStr\"><is><t xml:space=\"preserve\">");
  for (size_t at = 0, length; at < cell->size && at < LONGEST_CELL - 1; at += length) {
    length = 1;
    if (starts_escape(cell->data + at, cell->size - at))
      oxr_text_add(&self->part, "_x005F_");
    else
      length = oxr_xml_character(&self->part, cell->data + at, cell->size - at);
  }
  oxr_text_add(&self->part, "</t></is></c>");
}

static void add_lines(oxr_text *text, const char *lines) {
  for (const char *end; lines && (end = strchr(lines, '\n')); lines = end + 1) {
    oxr_text_safe_bytes(text, lines, (size_t)(end - lines));
    oxr_text_add(text, "\n");
  }
  oxr_text_safe(text, lines);
}

/* Row 0 is the header. A number has no text. */
static const oxr_cell *read_cell(workbook *self, const oxr_table *table, size_t row,
                                 size_t column) {
  const oxr_cell *cell = row ? &table->cells.items[(row - 1) * table->width + column] : NULL;
  self->cell.size = 0;
  if (!cell)
    oxr_text_add(&self->cell, "%s", table->columns[column].name);
  else if (table->columns[column].is_list)
    oxr_cell_text(&self->cell, &table->columns[column], cell);
  else if (!table->columns[column].is_number)
    add_lines(&self->cell, cell->text);
  return cell;
}

static void add_cell(workbook *self, const oxr_table *table, size_t row, size_t column) {
  const oxr_cell *cell = read_cell(self, table, row, column);
  bool is_number = cell && table->columns[column].is_number;
  if (is_number ? isnan(cell->number) : !self->cell.size) return;
  oxr_text_add(&self->part, "<c r=\"");
  if (column >= 26) oxr_text_add(&self->part, "%c", (int)('A' + column / 26 - 1));
  oxr_text_add(&self->part, "%c%zu\"", (int)('A' + column % 26), row + 1);
  if (!is_number) {
    add_string(self);
    return;
  }
  oxr_text_add(&self->part, "><v>");
  oxr_text_number(&self->part, fmax(fmin(cell->number, LARGEST_NUMBER), -LARGEST_NUMBER), false);
  oxr_text_add(&self->part, "</v></c>");
}

static oxr_status add_sheet(workbook *self, size_t number, const oxr_table *table) {
  oxr_text *part = &self->part;
  size_t rows = table->width ? table->cells.count / table->width : 0;
  if (rows > MOST_ROWS)
    return OXR_FAIL(self->error, OXR_INVALID, "%s: a sheet holds at most %d rows; write .csv",
                    self->output->path, MOST_ROWS);
  oxr_text_add(part, "<worksheet xmlns=\"" SCHEMAS "spreadsheetml/2006/main\"><sheetViews>"
                     "<sheetView workbookViewId=\"0\"><pane ySplit=\"1\" topLeftCell=\"A2\" "
                     "activePane=\"bottomLeft\" state=\"frozen\"/></sheetView></sheetViews>");
  for (size_t column = 0; column < table->width; column++) {
    size_t width = NARROWEST_COLUMN;
    for (size_t row = 0; row <= rows; row++) {
      read_cell(self, table, row, column);
      width = OXR_MAX(width, self->cell.size);
    }
    oxr_text_add(part, "%s<col min=\"%zu\" max=\"%zu\" width=\"%zu\" customWidth=\"1\"/>%s",
                 column ? "" : "<cols>", column + 1, column + 1, OXR_MIN(width + 2, WIDEST_COLUMN),
                 column + 1 < table->width ? "" : "</cols>");
  }
  oxr_text_add(part, "<sheetData>");
  for (size_t row = 0; row <= rows; row++) {
    oxr_text_add(part, "<row r=\"%zu\">", row + 1);
    for (size_t column = 0; column < table->width; column++) add_cell(self, table, row, column);
    oxr_text_add(part, "</row>");
  }
  oxr_text_add(part, "</sheetData></worksheet>");
  return end_part(self, oxr_format(part->arena, "xl/worksheets/sheet%zu.xml", number));
}

static void add_relationship(oxr_text *part, size_t number, const char *type, const char *target) {
  oxr_text_add(part,
               "<Relationship Id=\"rId%zu\" Type=\"" SCHEMAS
               "officeDocument/2006/relationships/%s\" Target=\"%s\"/>",
               number, type, target);
}

static oxr_status add_directory(workbook *self, const oxr_sheets *sheets) {
  static const char RELATIONSHIPS[] =
      "<Relationships xmlns=\"" SCHEMAS "package/2006/relationships\">";
  oxr_text *part = &self->part;
  oxr_text_add(part, "<Types xmlns=\"" SCHEMAS "package/2006/content-types\">"
                     "<Default Extension=\"rels\" ContentType=\"" MEDIA_TYPE
                     "package.relationships+xml\"/><Default Extension=\"xml\" "
                     "ContentType=\"application/xml\"/><Override PartName=\"/xl/workbook.xml\" "
                     "ContentType=\"" MEDIA_TYPE "officedocument.spreadsheetml.sheet.main+xml\"/>");
  for (size_t i = 1; i <= sheets->count; i++)
    oxr_text_add(part,
                 "<Override PartName=\"/xl/worksheets/sheet%zu.xml\" ContentType=\"" MEDIA_TYPE
                 "officedocument.spreadsheetml.worksheet+xml\"/>",
                 i);
  oxr_text_add(part, "</Types>");
  OXR_TRY(end_part(self, "[Content_Types].xml"));

  oxr_text_add(part, RELATIONSHIPS);
  add_relationship(part, 1, "officeDocument", "xl/workbook.xml");
  oxr_text_add(part, "</Relationships>");
  OXR_TRY(end_part(self, "_rels/.rels"));

  oxr_text_add(part, RELATIONSHIPS);
  for (size_t i = 1; i <= sheets->count; i++) {
    const char *target = oxr_format(part->arena, "worksheets/sheet%zu.xml", i);
    OXR_NEED(target);
    add_relationship(part, i, "worksheet", target);
  }
  oxr_text_add(part, "</Relationships>");
  OXR_TRY(end_part(self, "xl/_rels/workbook.xml.rels"));

  oxr_text_add(part, "<workbook xmlns=\"" SCHEMAS "spreadsheetml/2006/main\" xmlns:r=\"" SCHEMAS
                     "officeDocument/2006/relationships\"><bookViews><workbookView/></bookViews>"
                     "<sheets>");
  for (size_t i = 1; i <= sheets->count; i++)
    oxr_text_add(part, "<sheet name=\"%s\" sheetId=\"%zu\" r:id=\"rId%zu\"/>",
                 sheets->items[i - 1].name, i, i);
  oxr_text_add(part, "</sheets></workbook>");
  return end_part(self, "xl/workbook.xml");
}

oxr_status oxr_write_workbook(oxr_arena *arena, const oxr_sheets *sheets, oxr_output *output,
                              oxr_error *error) {
  workbook self = {output, .part = {.arena = arena}, .cell = {.arena = arena}, .error = error};
  OXR_TRY(add_directory(&self, sheets));
  for (size_t i = 0; i < sheets->count; i++)
    OXR_TRY(add_sheet(&self, i + 1, &sheets->items[i].table));
  oxr_zip_finish(output, &self.members);
  return OXR_OK;
}
