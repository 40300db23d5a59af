/* A table as aligned text, JSON or CSV. */
#pragma once

#include "findings/report.h"

/* At most `most_rows` rows, each after `indent`. Columns that are empty throughout are left out. */
void oxr_table_text(oxr_text *text, const oxr_table *table, const char *indent, size_t most_rows);
/* An array of objects. */
void oxr_table_json(oxr_text *text, const oxr_table *table);
void oxr_table_csv(oxr_text *text, const oxr_table *table);

/* The members of one row's object. */
void oxr_row_json(oxr_text *text, const oxr_table *table, size_t row, const char *separator);
/* A cell that is no number, without control characters. */
void oxr_cell_text(oxr_text *text, const oxr_column *column, const oxr_cell *cell);

/* An array that ends after `count` strings or at a NULL. */
void oxr_json_strings(oxr_text *text, const char *const *strings, size_t count);
/* null for NaN, and the largest double for an infinity, neither of which JSON has. */
void oxr_json_number(oxr_text *text, double number);
