#include "jobs/precision/wording.h"

#include <math.h>

enum { LINE_WIDTH = 94, MOST_LINES = 60 };

void oxr_text_output_error(oxr_text *text, double error) {
  oxr_text_add(text, isfinite(error) ? "the outputs are off by " : "the outputs are lost");
  if (isfinite(error)) oxr_text_percent(text, error);
}

void oxr_text_python_list(oxr_text *text, const char *variable, const oxr_names *list) {
  size_t start = text->size;
  oxr_text_add(text, "%s = [", variable);
  OXR_EACH (name, *list) {
    if (name > list->items) {
      bool fits = text->size - start + strlen(*name) < LINE_WIDTH;
      if (!fits) start = text->size;
      oxr_text_add(text, fits ? ", " : ",\n    ");
    }
    /* Python reads a JSON string as the same text. */
    oxr_text_json(text, *name);
  }
  oxr_text_add(text, "]\n");
}

oxr_status oxr_add_script(oxr_report *report, oxr_text *script) {
  static const oxr_column LINES[] = {{""}};
  const char *lines = oxr_text_string(script);
  size_t count = 0;
  oxr_table *table;
  OXR_NEED(lines);
  for (const char *at = lines; *at; at++) count += *at == '\n';
  static const oxr_column MEMBER[] = {{"script"}};
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(MEMBER)}, &table));
  OXR_TRY(oxr_add_row(report, table, &(oxr_cell){oxr_keep(report, lines)}));
  /* Without a title the lines are not indented. Part of a script would be of no use. */
  OXR_TRY(oxr_add_section(
      report, (oxr_section){NULL, "", OXR_TABLE(LINES), count <= MOST_LINES ? count : 1}, &table));
  for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
    const char *line = oxr_copy_text(&report->arena, lines, (size_t)(end - lines));
    OXR_NEED(line);
    OXR_TRY(oxr_add_row(report, table, &(oxr_cell){line}));
  }
  return OXR_OK;
}
