#include "jobs/inspect/interface.h"

#include "model/describe.h"

enum { ROWS_SHOWN = 6 };

oxr_status oxr_add_interface(oxr_report *report, const oxr_value_infos *infos, bool inputs) {
  static const oxr_column COLUMNS[] = {{"name"}, {"type"}};
  oxr_text text = {.arena = &report->arena};
  oxr_table *table;
  OXR_TRY(oxr_add_section(report,
                          (oxr_section){inputs ? "inputs" : "outputs",
                                        inputs ? "Inputs:" : "Outputs:", OXR_TABLE(COLUMNS),
                                        ROWS_SHOWN},
                          &table));
  OXR_EACH (info, *infos) {
    oxr_text_declared_type(&text, info->type);
    OXR_TRY(
        oxr_add_row(report, table,
                    (oxr_cell[]){{oxr_keep(report, info->name)}, {oxr_keep_text(report, &text)}}));
  }
  return OXR_OK;
}
