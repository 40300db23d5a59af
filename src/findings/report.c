#include "findings/report.h"

#include <stdlib.h>

oxr_status oxr_add_section(oxr_report *report, oxr_section section, oxr_table **table) {
  oxr_section *added;
  OXR_NEW(&report->arena, added, 1);
  *added = section;
  *table = &added->table;
  OXR_PUSH(&report->arena, report->sections, added);
  return OXR_OK;
}

const char *oxr_keep(oxr_report *report, const char *text) {
  const char *copy = text ? oxr_copy_text(&report->arena, text, strlen(text)) : NULL;
  report->lacks_memory |= text && !copy;
  return copy;
}

const char *oxr_keep_text(oxr_report *report, oxr_text *text) {
  const char *copy = oxr_keep(report, oxr_text_string(text));
  report->lacks_memory |= !copy;
  text->size = 0;
  return copy;
}

oxr_status oxr_add_row(oxr_report *report, oxr_table *table, const oxr_cell *cells) {
  for (size_t i = 0; i < table->width; i++) OXR_PUSH(&report->arena, table->cells, cells[i]);
  return OXR_OK;
}

oxr_status oxr_add_remark(oxr_report *report, oxr_reason reason, const char *remark) {
  return oxr_remarks_add(&report->arena, &report->remarks, reason, remark);
}

static void free_report(void *report) { oxr_arena_free(&((oxr_report *)report)->arena); }

oxr_status oxr_report_in(oxr_arena *arena, oxr_report **report) {
  OXR_NEW(arena, *report, 1);
  return oxr_defer(arena, free_report, *report);
}

oxr_verdict oxr_report_verdict(const oxr_report *report) { return report->verdict; }

const oxr_finding *oxr_report_finding(const oxr_report *report, size_t index) {
  return index < report->findings.count ? &report->findings.items[index] : NULL;
}

const oxr_tensor_set *oxr_report_tensors(const oxr_report *report) { return report->tensors; }

void oxr_report_free(oxr_report *report) {
  if (report) oxr_arena_free(&report->arena);
  free(report);
}

oxr_report oxr_set_report_aside(oxr_report *report) {
  const oxr_report aside = *report;
  *report = (oxr_report){aside.arena,
                         aside.type,
                         .runtime = aside.runtime,
                         .tensors = aside.tensors,
                         .sources = aside.sources,
                         .preparation = aside.preparation,
                         .models = aside.models,
                         .lacks_memory = aside.lacks_memory};
  return aside;
}

void oxr_put_report_back(oxr_report *report, const oxr_report *aside) {
  const oxr_report latest = *report;
  *report = *aside;
  report->arena = latest.arena;
  report->lacks_memory = latest.lacks_memory;
}

const char *oxr_verdict_name(oxr_verdict verdict) {
  return verdict == OXR_VERDICT_OK ? "ok" : verdict == OXR_VERDICT_FAULT ? "fault" : "unchecked";
}
