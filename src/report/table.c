#include "report/table.h"

#include <float.h>
#include <math.h>

/* One very long name should not push every row's other columns off the screen. */
enum { WIDEST_PADDING = 60 };

static size_t row_count(const oxr_table *table) {
  return table->width ? table->cells.count / table->width : 0;
}

static const oxr_cell *cell_at(const oxr_table *table, size_t row, size_t column) {
  return &table->cells.items[row * table->width + column];
}

void oxr_cell_text(oxr_text *text, const oxr_column *column, const oxr_cell *cell) {
  if (!column->is_list) oxr_text_safe(text, cell->text);
  for (size_t i = 0; column->is_list && cell->names && i < cell->names->count; i++) {
    if (i) oxr_text_add(text, ", ");
    oxr_text_safe(text, cell->names->items[i]);
  }
}

/* With three digits, 1874.2 would be 1.87e+03. */
static bool reads_as_integer(double number) {
  return fabs(number) < 1e13 &&
         (number == floor(number) || (fabs(number) >= 999.5 && fabs(number) < 1e6));
}

/* Row 0 is the header. */
static void write_cell(oxr_text *text, const oxr_table *table, size_t row, size_t column) {
  const oxr_cell *cell = row ? cell_at(table, row - 1, column) : NULL;
  text->size = 0;
  if (!cell)
    oxr_text_add(text, "%s", table->columns[column].name);
  else if (!table->columns[column].is_number)
    oxr_cell_text(text, &table->columns[column], cell);
  else if (!isnan(cell->number))
    oxr_text_add(text, reads_as_integer(cell->number) ? "%.0f" : "%.3g", cell->number);
}

static size_t columns_taken(const oxr_text *text) {
  size_t characters = 0;
  for (size_t i = 0; i < text->size; i++) characters += ((uint8_t)text->data[i] & 0xc0) != 0x80;
  return characters;
}

void oxr_table_text(oxr_text *text, const oxr_table *table, const char *indent, size_t most_rows) {
  size_t rows = OXR_MIN(row_count(table), most_rows),
         *widths = oxr_allocate(text->arena, table->width, sizeof *widths);
  oxr_text cell = {.arena = text->arena, .status = widths ? OXR_OK : OXR_NO_MEMORY};
  for (size_t column = 0; widths && column < table->width; column++) {
    if (table->columns[column].is_unprinted) continue;
    for (size_t row = rows + 1; row-- > 0 && (row || widths[column]);) {
      write_cell(&cell, table, row, column);
      widths[column] =
          OXR_MAX(widths[column], OXR_MIN(columns_taken(&cell), (size_t)WIDEST_PADDING));
    }
  }
  /* A lone column without a name is a list of lines. */
  for (size_t row = rows && !*table->columns->name; widths && rows && row <= rows; row++) {
    oxr_text_add(text, "%s", indent);
    for (size_t column = 0, owed = 0; column < table->width; column++) {
      if (!widths[column]) continue;
      write_cell(&cell, table, row, column);
      size_t slack = widths[column] - OXR_MIN(columns_taken(&cell), widths[column]);
      bool right = table->columns[column].is_number && cell.size;
      if (cell.size) oxr_text_add(text, "%*s", (int)(owed + (right ? slack : 0)), "");
      oxr_text_bytes(text, cell.data, cell.size);
      owed = (cell.size ? 0 : owed) + (right ? 0 : slack) + 2;
    }
    oxr_text_add(text, "\n");
  }
  if (rows < row_count(table))
    oxr_text_add(text, "%sand %zu more\n", indent, row_count(table) - rows);
  if (cell.status) text->status = cell.status;
}

void oxr_json_number(oxr_text *text, double number) {
  if (isnan(number))
    oxr_text_add(text, "null");
  else
    oxr_text_number(text, isinf(number) ? copysign(DBL_MAX, number) : number, false);
}

void oxr_json_strings(oxr_text *text, const char *const *strings, size_t count) {
  oxr_text_add(text, "[");
  for (size_t i = 0; i < count && strings[i]; i++) {
    if (i) oxr_text_add(text, ", ");
    oxr_text_json(text, strings[i]);
  }
  oxr_text_add(text, "]");
}

void oxr_row_json(oxr_text *text, const oxr_table *table, size_t row, const char *separator) {
  for (size_t column = 0; column < table->width; column++) {
    const oxr_cell *cell = cell_at(table, row, column);
    oxr_text_add(text, "%s", column ? separator : "");
    oxr_text_json(text, table->columns[column].name);
    oxr_text_add(text, ": ");
    if (table->columns[column].is_boolean && !isnan(cell->number))
      oxr_text_add(text, cell->number != 0 ? "true" : "false");
    else if (table->columns[column].is_number)
      oxr_json_number(text, cell->number);
    else if (table->columns[column].is_list)
      oxr_json_strings(text, cell->names ? cell->names->items : NULL,
                       cell->names ? cell->names->count : 0);
    else
      oxr_text_json(text, cell->text);
  }
}

void oxr_table_json(oxr_text *text, const oxr_table *table) {
  oxr_text_add(text, "[");
  for (size_t row = 0; row < row_count(table); row++) {
    oxr_text_add(text, "%s\n    {", row ? "," : "");
    oxr_row_json(text, table, row, ", ");
    oxr_text_add(text, "}");
  }
  oxr_text_add(text, row_count(table) ? "\n  ]" : "]");
}

/* A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text. */
static void write_csv_text(oxr_text *text, const char *string) {
  if (oxr_blank(string)) return;
  const char *start = string + strspn(string, " ");
  oxr_text_add(text, *start && strchr("=+-@", *start) ? "\"'" : "\"");
  for (const char *quote; (quote = strchr(string, '"')); string = quote + 1) {
    oxr_text_safe_bytes(text, string, (size_t)(quote - string));
    oxr_text_add(text, "\"\"");
  }
  oxr_text_safe(text, string);
  oxr_text_add(text, "\"");
}

static const char *plain_text(oxr_text *words, const oxr_column *column, const oxr_cell *cell) {
  words->size = 0;
  oxr_cell_text(words, column, cell);
  return oxr_text_string(words);
}

void oxr_table_csv(oxr_text *text, const oxr_table *table) {
  oxr_text words = {.arena = text->arena};
  for (size_t row = 0; row <= row_count(table); row++) {
    for (size_t column = 0; column < table->width; column++) {
      const oxr_cell *cell = row ? cell_at(table, row - 1, column) : NULL;
      if (column) oxr_text_add(text, ",");
      if (!cell)
        oxr_text_add(text, "%s", table->columns[column].name);
      else if (!table->columns[column].is_number)
        write_csv_text(text, plain_text(&words, &table->columns[column], cell));
      else if (!isnan(cell->number))
        oxr_text_number(text, cell->number, false);
    }
    oxr_text_add(text, "\n");
  }
  if (words.status) text->status = words.status;
}
