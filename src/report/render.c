#include "report/render.h"

#include "report/table.h"

oxr_status oxr_report_render(const oxr_report *report, unsigned flags, oxr_writer write,
                             void *context, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_text text = {.arena = &arena, .write = write, .context = context};
  (flags & OXR_RENDER_JSON ? oxr_report_json : oxr_report_text)(&text, report, flags);
  oxr_status status = oxr_text_flush(&text);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}

/* In any case, as the command accepts it before the work. */
static bool has_ending(const char *path, const char *ending) {
  const char *dot = strrchr(path, '.');
  return dot && oxr_equal_any_case(dot, ending);
}

static oxr_status save(oxr_arena *arena, const oxr_report *report, const char *path,
                       oxr_error *error) {
  bool csv = has_ending(path, ".csv"), json = has_ending(path, ".json");
  bool workbook = has_ending(path, ".xlsx"), page = has_ending(path, ".html");
  bool junit = has_ending(path, ".xml");
  if (!csv && !json && !workbook && !page && !junit && !has_ending(path, ".txt"))
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: a report is written as .html, .csv, .xlsx, .json, .xml or .txt; use one "
                    "of these endings",
                    path);
  OXR_TRY(oxr_spare_sources(&report->sources, path, error));
  oxr_sheets sheets = {0};
  if (workbook || csv) OXR_TRY(oxr_report_sheets(arena, report, &sheets));
  oxr_output *output;
  OXR_TRY(oxr_output_open(arena, path, &output, error));
  oxr_text text = {.arena = arena, .write = oxr_output_writer, .context = output};
  if (workbook)
    OXR_TRY(oxr_write_workbook(arena, &sheets, output, error));
  else if (page)
    oxr_report_html(&text, report);
  else if (junit)
    oxr_report_junit(&text, report);
  else if (csv)
    oxr_table_csv(&text, &sheets.items->table);
  else
    (json ? oxr_report_json : oxr_report_text)(&text, report, OXR_RENDER_ALL);
  OXR_TRY(oxr_text_flush(&text));
  return oxr_output_commit(output, error);
}

oxr_status oxr_report_save(const oxr_report *report, const char *path, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_status status = save(&arena, report, path, error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
