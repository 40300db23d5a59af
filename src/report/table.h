/* A table as aligned text, JSON or CSV. */
#pragma once

#include "diagnose/findings.h"

/* At most `most_rows` rows, each after `indent`. Columns that are empty throughout are left out. */
void oxr_table_text(oxr_text *text, const oxr_table *table, const char *indent, size_t most_rows);
/* An array of objects. */
void oxr_table_json(oxr_text *text, const oxr_table *table);
void oxr_table_csv(oxr_text *text, const oxr_table *table);

/* null for NaN, and the largest double for an infinity, neither of which JSON has. */
void oxr_json_number(oxr_text *text, double number);
