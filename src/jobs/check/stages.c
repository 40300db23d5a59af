/* What all stages share: adding findings, running the whole model, and ending the check. */
#include "jobs/check/checker.h"

static const char *const STAGE_NAMES[OXR_STAGES] = {"file", "optimizers", "kernels", "numbers",
                                                    "shapes"};
static const oxr_column STAGE_COLUMNS[] = {{"stage"}, {"status"}, {"detail"}};

oxr_status oxr_add_to_stage(oxr_checker *checker, oxr_stage stage, bool is_fault, oxr_reason reason,
                            const oxr_node *node, oxr_text *text, oxr_draft_finding **added) {
  oxr_draft_finding finding =
      oxr_new_finding(reason, is_fault, oxr_keep_text(checker->report, text));
  OXR_NEED(finding.message);
  finding.stage = (int)stage;
  finding.order = (int)checker->findings.count;
  OXR_TRY(oxr_blame_node(checker->arena, &finding, node));
  OXR_PUSH(checker->arena, checker->findings, finding);
  checker->stages[stage].failed |= is_fault;
  if (added) *added = &checker->findings.items[checker->findings.count - 1];
  return OXR_OK;
}

oxr_status oxr_attach_reproducer(oxr_checker *checker, oxr_draft_finding *finding,
                                 oxr_reproducer reproducer) {
  return oxr_keep_reproducer(checker->job, checker->arena, &checker->reproducers, &reproducer,
                             &finding->reproducer);
}

oxr_status oxr_run_whole(const oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                         oxr_engine_settings settings, oxr_segment *whole, oxr_compiled *compiled) {
  settings.disabled_passes = checker->disabled;
  settings.lean |= checker->lean;
  OXR_TRY(oxr_whole_segment(arena, checker->program, feeds, whole));
  return oxr_compile_and_run(checker->job, arena, whole, &settings, compiled);
}

oxr_status oxr_end_stage(oxr_checker *checker, oxr_stage stage, int progress, const char *detail) {
  checker->stages[stage].progress = progress;
  OXR_NEED(checker->stages[stage].detail = oxr_keep(checker->report, detail));
  return OXR_OK;
}

static oxr_status summarize(const oxr_checker *checker, const oxr_names *undone) {
  oxr_report *report = checker->report;
  if (report->verdict == OXR_VERDICT_FAULT) return oxr_summarize_faults(report, "first");
  oxr_text text = {.arena = &report->arena};
  size_t notes = report->findings.count;
  oxr_text_add(&text, "no fault was found");
  if (undone->count) {
    oxr_text_add(&text, ", but not all could be checked: ");
    oxr_text_list(&text, undone, OXR_STAGES);
  } else if (notes) {
    oxr_text_add(&text, "; %zu note%s", notes, oxr_plural(notes));
  }
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}

oxr_status oxr_conclude(oxr_checker *checker) {
  oxr_report *report = checker->report;
  /* Order the findings by stage. The file's faults come first as they may cause the others, and its
   * notes last. */
  OXR_EACH (finding, checker->findings)
    finding->rank =
        finding->stage == OXR_FILE && !finding->is_fault ? -OXR_STAGES : -finding->stage;
  OXR_TRY(oxr_add_findings(report, &checker->findings));
  oxr_table *table;
  oxr_names undone = {0};
  const char *title = oxr_format(&report->arena, "Stages, with %s:", report->runtime);
  OXR_NEED(title);
  OXR_TRY(oxr_add_section(
      report, (oxr_section){"stages", title, OXR_TABLE(STAGE_COLUMNS), OXR_STAGES}, &table));
  for (int stage = 0; stage < OXR_STAGES; stage++) {
    const oxr_stage_result *result = &checker->stages[stage];
    const oxr_cell cells[] = {{STAGE_NAMES[stage]},
                              {result->failed                 ? "failed"
                               : result->progress == OXR_DONE ? "passed"
                                                              : "not checked"},
                              {result->detail ? result->detail : "the model does not run"}};
    OXR_TRY(oxr_add_row(report, table, cells));
    if (result->progress == OXR_NOT_DONE) OXR_PUSH(checker->arena, undone, STAGE_NAMES[stage]);
  }
  if (undone.count) OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_STAGE_INCOMPLETE));
  OXR_TRY(summarize(checker, &undone));
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}
