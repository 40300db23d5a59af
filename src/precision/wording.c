#include "precision/wording.h"

#include <math.h>

enum { LINE_WIDTH = 94, LINES_SHOWN = 24 };

void oxr_text_percent(oxr_text *text, double share) {
  double percent = 100 * share;
  oxr_text_digits(text, percent, percent < 9.95 ? 2 : percent < 999.5 ? 3 : 6);
  oxr_text_add(text, "%%");
}

void oxr_text_harm(oxr_text *text, double error) {
  oxr_text_add(text, isfinite(error) ? "the outputs are off by " : "the outputs are lost");
  if (isfinite(error)) oxr_text_percent(text, error);
}

oxr_status oxr_list_node(oxr_report *report, oxr_names *list, const oxr_node *node) {
  const char *name = node->origin->written->name;
  bool in_function = false;
  for (const oxr_origin *origin = node->origin; origin->inside; origin = origin->inside)
    in_function |= !origin->subgraph;
  if (oxr_blank(name) || in_function)
    return oxr_add_remark(report, "the list is incomplete, as some nodes have no name or are in a "
                                  "function; -o writes the model with all of them");
  return oxr_names_add_once(&report->arena, list, name);
}

oxr_status oxr_add_python_list(oxr_report *report, const char *title, const char *variable,
                               const oxr_names *list) {
  static const oxr_column LINES[] = {{""}};
  oxr_table *table;
  oxr_text line = {.arena = &report->arena};
  if (!list->count) return OXR_OK;
  OXR_TRY(
      oxr_add_section(report, (oxr_section){NULL, title, OXR_TABLE(LINES), LINES_SHOWN}, &table));
  oxr_text_add(&line, "%s = [", variable);
  OXR_EACH (name, *list) {
    if (name > list->items && line.size + strlen(*name) > LINE_WIDTH) {
      OXR_TRY(oxr_add_row(report, table, &(oxr_cell){oxr_keep_text(report, &line)}));
      oxr_text_add(&line, "   ");
    }
    if (name > list->items) oxr_text_add(&line, " ");
    /* Python reads a JSON string as the same text. */
    oxr_text_json(&line, *name);
    oxr_text_add(&line, name + 1 < list->items + list->count ? "," : "]");
  }
  return oxr_add_row(report, table, &(oxr_cell){oxr_keep_text(report, &line)});
}
