/* Gathering what the stages find, and turning it into the report. */
#include "jobs/check/checker.h"

#include <stdlib.h>

/* An exhibit holds its tensors until the check ends, outside the memory budget. */
enum { MOST_EXHIBITS = 64 };

static const char *const STAGE_NAMES[OXR_STAGES] = {"file", "optimizers", "kernels", "numbers",
                                                    "shapes"};
static const oxr_column STAGE_COLUMNS[] = {{"stage"}, {"status"}, {"detail"}};

oxr_status oxr_claim_that(oxr_checker *checker, oxr_stage stage, bool is_fault, const char *kind,
                          const oxr_node *node, oxr_text *text, oxr_claim **claim) {
  oxr_claim *made;
  OXR_NEW(checker->arena, made, 1);
  *made = (oxr_claim){{.is_fault = is_fault,
                       .kind = kind,
                       .message = oxr_keep_text(checker->report, text),
                       .error = NAN,
                       .effect = NAN},
                      stage,
                      .order = checker->claims.count};
  OXR_NEED(made->finding.message);
  OXR_PUSH(checker->arena, checker->claims, made);
  checker->stages[stage].failed |= is_fault;
  if (claim) *claim = made;
  return node ? oxr_blame_too(checker, made, node) : OXR_OK;
}

oxr_status oxr_blame_too(oxr_checker *checker, oxr_claim *claim, const oxr_node *node) {
  OXR_EACH (known, claim->nodes)
    if (*known == node) return OXR_OK;
  OXR_PUSH(checker->arena, claim->nodes, node);
  return OXR_OK;
}

oxr_status oxr_attach_exhibit(oxr_checker *checker, oxr_claim *claim, oxr_exhibit exhibit) {
  if (!checker->job->options->repro || claim->order >= MOST_EXHIBITS) return OXR_OK;
  oxr_arena *arena = checker->arena;
  oxr_exhibit *copy;
  const oxr_tensor **expected;
  OXR_NEW(arena, copy, 1);
  OXR_NEW(arena, expected, exhibit.segment.wanted.count);
  *copy = (oxr_exhibit){exhibit.symptom,
                        {.program = exhibit.segment.program},
                        exhibit.expected ? expected : NULL,
                        exhibit.tolerance};
  OXR_EACH (step, exhibit.segment.steps) OXR_PUSH(arena, copy->segment.steps, *step);
  OXR_EACH (value, exhibit.segment.wanted) OXR_PUSH(arena, copy->segment.wanted, *value);
  OXR_EACH (feed, exhibit.segment.feeds) {
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(feed->tensor)));
    OXR_PUSH(arena, copy->segment.feeds, *feed);
  }
  for (size_t i = 0; exhibit.expected && i < exhibit.segment.wanted.count; i++)
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(expected[i] = exhibit.expected[i])));
  claim->exhibit = copy;
  return OXR_OK;
}

oxr_status oxr_end_stage(oxr_checker *checker, oxr_stage stage, int progress, const char *detail) {
  checker->stages[stage].progress = progress;
  OXR_NEED(checker->stages[stage].detail = oxr_keep(checker->report, detail));
  return OXR_OK;
}

void oxr_text_attempt(oxr_text *text, const oxr_attempt *attempt) {
  oxr_text_failure(text, &(oxr_failure){0, attempt->outcome, attempt->cause.message, ""});
}

oxr_status oxr_step_segment(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                            oxr_tensor *const *values, oxr_segment *segment, bool *complete) {
  *segment = (oxr_segment){.program = program};
  *complete = true;
  OXR_PUSH(arena, segment->steps, (int)(step - program->steps.items));
  OXR_EACH (input, step->inputs) {
    if (*input < 0 || step->inputs.items + oxr_ids_find(&step->inputs, *input) != input) continue;
    *complete &= values[*input] != NULL;
    if (values[*input] && values[*input] != oxr_value_at(program, *input)->constant)
      OXR_PUSH(arena, segment->feeds, (oxr_feed){*input, values[*input]});
  }
  OXR_EACH (output, step->outputs)
    if (*output >= 0) OXR_PUSH(arena, segment->wanted, *output);
  return OXR_OK;
}

static int most_important_first(const void *left, const void *right) {
  const oxr_claim *a = *(oxr_claim *const *)left, *b = *(oxr_claim *const *)right;
  if (a->finding.is_fault != b->finding.is_fault) return a->finding.is_fault ? -1 : 1;
  /* Among faults the file's come first, as they may cause the others; among notes, last. */
  int ranks[] = {(int)a->stage, (int)b->stage};
  for (int i = 0; i < 2 && !a->finding.is_fault; i++)
    if (ranks[i] == OXR_FILE) ranks[i] = OXR_STAGES;
  return ranks[0] != ranks[1] ? ranks[0] - ranks[1] : a->order < b->order ? -1 : 1;
}

static oxr_status add_finding(oxr_report *report, oxr_claim *claim) {
  oxr_finding *finding = &claim->finding;
  const oxr_node *first = claim->nodes.count ? claim->nodes.items[0] : NULL;
  /* A note is shown as its message alone, which therefore names the node. */
  if (first && (!finding->is_fault || first->origin->inside)) {
    oxr_text text = {.arena = &report->arena};
    size_t first_line = strcspn(finding->message, "\n");
    if (!finding->is_fault) oxr_text_node(&text, first);
    if (!finding->is_fault && claim->nodes.count > 1)
      oxr_text_add(&text, " and %zu more", claim->nodes.count - 1);
    oxr_text_add(&text, "%s%.*s", text.size ? ": " : "", (int)first_line, finding->message);
    oxr_text_surroundings(&text, first);
    oxr_text_add(&text, "%s", finding->message + first_line);
    OXR_NEED(finding->message = oxr_text_string(&text));
  }
  OXR_TRY(oxr_blame_nodes(&report->arena, &claim->nodes, finding));
  OXR_PUSH(&report->arena, report->findings, *finding);
  return OXR_OK;
}

static const char *summarize(const oxr_checker *checker, size_t faults, const oxr_names *undone) {
  oxr_report *report = checker->report;
  oxr_text text = {.arena = &report->arena};
  size_t notes = report->findings.count - faults;
  if (faults) {
    const char *first = report->findings.items[0].nodes[0];
    oxr_text_add(&text, "%zu fault%s", faults, oxr_plural(faults));
    if (first) oxr_text_add(&text, ", %sat node %s", faults > 1 ? "the first " : "", first);
  } else if (undone->count) {
    oxr_text_add(&text, "no fault was found, but not all could be checked: ");
    oxr_text_list(&text, undone, OXR_STAGES);
  } else {
    oxr_text_add(&text, "no fault was found");
    if (notes) oxr_text_add(&text, "; %zu note%s", notes, oxr_plural(notes));
  }
  return oxr_text_string(&text);
}

oxr_status oxr_conclude(oxr_checker *checker) {
  oxr_report *report = checker->report;
  if (checker->claims.count)
    qsort(checker->claims.items, checker->claims.count, sizeof(oxr_claim *), most_important_first);
  size_t faults = 0;
  OXR_EACH (claim, checker->claims) {
    OXR_TRY(add_finding(report, *claim));
    faults += (*claim)->finding.is_fault;
  }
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
  report->verdict = faults         ? OXR_VERDICT_FAULT
                    : undone.count ? OXR_VERDICT_UNCHECKED
                                   : OXR_VERDICT_OK;
  OXR_NEED(report->summary = summarize(checker, faults, &undone));
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}
