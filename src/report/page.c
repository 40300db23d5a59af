/* A report as one HTML page: its JSON, with the script and the style from page/ that draw it. */
#include "report/render.h"
#include "report/table.h"

#include <onnxray_internal.h>

/* Made by cmake/embed.cmake. */
extern const unsigned char oxr_page_style[], oxr_page_script[];

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<title>onnxray</title>\n";

typedef struct escaper {
  oxr_text *page;
  const char *less_than, *ampersand;
} escaper;

/* Without a '<', nothing from a model can end the element that holds it. */
static bool write_escaped(void *context, const char *data, size_t size) {
  const escaper *self = context;
  size_t start = 0;
  for (size_t at = 0; at < size; at++) {
    if (data[at] != '<' && data[at] != '&') continue;
    oxr_text_bytes(self->page, data + start, at - start);
    oxr_text_add(self->page, "%s", data[at] == '<' ? self->less_than : self->ampersand);
    start = at + 1;
  }
  oxr_text_bytes(self->page, data + start, size - start);
  return !self->page->status;
}

static void end_element(oxr_text *page, oxr_text *content, const char *tags) {
  if (oxr_text_flush(content) && !page->status) page->status = content->status;
  oxr_text_add(page, "%s\n", tags);
}

/* Writes a pair of a role and a name for each model. */
static void add_models(oxr_text *text, const oxr_report *report) {
  static const char *const SIDES[] = {"reference", "candidate"}, *const OTHERS[] = {
                                                                     "model", "compared with"};
  oxr_text_add(text, "[");
  for (size_t i = 0; i < OXR_MIN(report->models.count, OXR_COUNT(SIDES)); i++) {
    oxr_text_add(text, "%s[\"%s\", ", i ? ", " : "",
                 (report->type == OXR_SBS_REPORT || report->type == OXR_SBS_OUTPUTS_REPORT
                      ? SIDES
                      : OTHERS)[i]);
    oxr_text_json(text, report->models.items[i]);
    oxr_text_add(text, "]");
  }
  oxr_text_add(text, "]");
}

static void add_data(oxr_text *text, const oxr_report *report) {
  oxr_text_add(text, "{\"format\": 1, \"heading\": ");
  oxr_text_json(text, oxr_heading_of(report));
  oxr_text_add(text, ", \"models\": ");
  add_models(text, report);
  oxr_text_add(text, ", \"neighbours\": ");
  oxr_table_json(text, &report->neighbours);
  oxr_text_add(text, ", \"maps\": ");
  oxr_table_json(text, &report->error_maps);
  oxr_text_add(text, ", \"distribution\": ");
  oxr_table_json(text, &report->distribution);
  oxr_text_add(text, ", \"gallery\": ");
  oxr_table_json(text, &report->gallery);
  if (oxr_style_of(report)->rows_are_runs) {
    oxr_text_add(text, ", \"node_rows\": ");
    oxr_table_json(text, &report->node_rows);
  }
  oxr_text_add(text, ", \"report\": ");
  oxr_report_json(text, report, OXR_RENDER_ALL);
  oxr_text_add(text, "}");
}

void oxr_report_html(oxr_text *page, const oxr_report *report) {
  escaper for_html = {page, "&lt;", "&amp;"}, for_json = {page, "\\u003c", "&"};
  oxr_text prose = {page->arena, write_escaped, &for_html},
           data = {page->arena, write_escaped, &for_json};
  oxr_text_add(page, "%s<style>\n%s</style>\n<noscript><pre>", HEAD, oxr_page_style);
  oxr_report_text(&prose, report, 0);
  end_element(page, &prose, "</pre></noscript>\n<main></main>");
  oxr_text_add(page, "<script type=\"application/json\" id=\"data\">");
  add_data(&data, report);
  end_element(page, &data, "</script>");
  oxr_text_add(page, "<script>\n\"use strict\";\n%s</script>\n</html>\n", oxr_page_script);
}

oxr_status oxr_report_page(const oxr_report *report, oxr_writer write, void *context,
                           oxr_error *error) {
  oxr_arena arena = {0};
  oxr_text page = {&arena, write, context};
  oxr_report_html(&page, report);
  oxr_status status = oxr_text_flush(&page);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
