#include "findings/builder.h"

#include "base/sort.h"

/* Only the last notes are searched for the same cause: there are many, and those of one cause are
 * adjacent. */
enum { NOTES_SEARCHED = 256 };

oxr_status oxr_blame_node(oxr_arena *arena, oxr_draft_finding *draft, const oxr_node *node) {
  OXR_EACH (known, draft->nodes)
    if (*known == node) return OXR_OK;
  if (node) OXR_PUSH(arena, draft->nodes, node);
  return OXR_OK;
}

oxr_status oxr_merge_finding(oxr_arena *arena, oxr_draft_findings *drafts,
                             const oxr_draft_finding *draft) {
  size_t first = draft->is_fault ? 0 : drafts->count - OXR_MIN(drafts->count, NOTES_SEARCHED);
  for (size_t i = first; draft->cause && i < drafts->count; i++) {
    oxr_draft_finding *known = &drafts->items[i];
    if (known->cause != draft->cause || known->is_fault != draft->is_fault) continue;
    /* Its lists may be shared with the draft that it was copied from. */
    known->nodes.capacity = known->values.capacity = 0;
    OXR_EACH (node, draft->nodes) OXR_TRY(oxr_blame_node(arena, known, *node));
    OXR_EACH (value, draft->values) OXR_TRY(oxr_ids_add_once(arena, &known->values, *value));
    if (known->error == 0) known->message = draft->message;
    known->error = fmax(known->error, draft->error);
    known->needs_harm &= draft->needs_harm;
    return OXR_OK;
  }
  OXR_PUSH(arena, *drafts, *draft);
  return OXR_OK;
}

size_t oxr_count_faults(const oxr_report *report) {
  size_t count = report->findings.count;
  while (count && !report->findings.items[count - 1].is_fault) count--;
  return count;
}

/* Takes a finding whose text is in the report's arena. */
static oxr_status insert(oxr_report *report, oxr_reason reason, oxr_finding finding) {
  finding.reason = oxr_reason_code(reason);
  finding.kind = oxr_reason_kind(reason);
  size_t at = finding.is_fault ? oxr_count_faults(report) : report->findings.count;
  OXR_NEED(OXR_APPEND(&report->arena, report->findings) &&
           OXR_APPEND(&report->arena, report->repeats));
  oxr_finding *place = report->findings.items + at;
  size_t later = report->findings.count - 1 - at;
  memmove(place + 1, place, later * sizeof *place);
  *place = finding;
  const char **repeats = report->repeats.items + at;
  memmove((void *)(repeats + 1), (void *)repeats, later * sizeof *repeats);
  *repeats = "";
  /* Each row of `neighbours` starts with its finding's position. */
  oxr_table *neighbours = &report->neighbours;
  for (size_t i = 0; later && i < neighbours->cells.count; i += neighbours->width)
    neighbours->cells.items[i].number += neighbours->cells.items[i].number >= (double)at;
  if (finding.is_fault) report->verdict = OXR_VERDICT_FAULT;
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

/* Replaces a list that ends with NULL, or NULL itself, by a copy with `extra` at its end. */
static oxr_status keep_list(oxr_report *report, const char *const **list, const char *extra) {
  oxr_names copy = {0};
  for (const char *const *name = *list; name && *name; name++)
    OXR_PUSH(&report->arena, copy, oxr_keep(report, *name));
  if (report->lacks_memory) return OXR_NO_MEMORY;
  if (extra) OXR_TRY(oxr_names_add_once(&report->arena, &copy, extra));
  OXR_PUSH(&report->arena, copy, NULL);
  *list = copy.items;
  return OXR_OK;
}

static const char *write_message(oxr_report *report, const oxr_draft_finding *draft) {
  oxr_text text = {.arena = &report->arena};
  const oxr_node_list *nodes = &draft->nodes;
  bool adds_place = nodes->count && !draft->names_its_nodes;
  /* A note is shown as its message alone, except that sbs has a table of those with an error. */
  if (adds_place && !draft->is_fault && (report->type != OXR_SBS_REPORT || isnan(draft->error))) {
    oxr_text_node(&text, nodes->items[0]);
    if (nodes->count > 1) oxr_text_add(&text, " and %zu more", nodes->count - 1);
    oxr_text_add(&text, ": ");
  }
  size_t first_line = strcspn(draft->message, "\n");
  oxr_text_bytes(&text, draft->message, first_line);
  /* A function call that is blamed comes before the node that the message is about. */
  if (adds_place)
    oxr_text_surroundings(&text,
                          nodes->items[nodes->items[0]->origin->call && nodes->count > 1 ? 1 : 0]);
  oxr_text_add(&text, "%s%s", draft->message + first_line, draft->advice ? draft->advice : "");
  return oxr_text_string(&text);
}

/* Fills in the module and source from the reference's node, since optimizers and quantizers drop
 * the exporter's metadata. */
static oxr_status borrow_provenance(oxr_arena *arena, const oxr_node *counterpart,
                                    oxr_finding *finding) {
  oxr_provenance provenance = {finding->module, finding->source, finding->torch_op};
  for (const oxr_origin *origin = counterpart->origin; origin; origin = origin->inside)
    OXR_TRY(oxr_read_provenance(arena, origin->written, &provenance));
  finding->module = provenance.module;
  finding->source = provenance.source;
  finding->torch_op = provenance.torch_op;
  return OXR_OK;
}

oxr_status oxr_add_finding(oxr_report *report, const oxr_draft_finding *draft) {
  oxr_arena *arena = &report->arena;
  oxr_finding finding = {draft->is_fault, .error = draft->error, .effect = draft->effect};
  OXR_NEED(draft->message && (finding.message = write_message(report, draft)));
  oxr_node_list nodes = {draft->nodes.items, draft->nodes.count};
  if (draft->holder) OXR_PUSH(arena, nodes, draft->holder);
  OXR_TRY(oxr_name_nodes(arena, &nodes, &finding));
  if (draft->counterpart) OXR_TRY(borrow_provenance(arena, draft->counterpart, &finding));
  if (draft->tensor) OXR_TRY(keep_list(report, &finding.tensors, draft->tensor));
  OXR_EACH (name, draft->optimizers) OXR_TRY(keep_list(report, &finding.optimizers, *name));
  return insert(report, draft->reason, finding);
}

static int most_important_first(const void *left, const void *right) {
  const oxr_draft_finding *a = left, *b = right;
  if (a->is_fault != b->is_fault) return a->is_fault ? -1 : 1;
  return a->rank != b->rank ? (a->rank > b->rank ? -1 : 1) : a->order - b->order;
}

oxr_status oxr_add_findings(oxr_report *report, oxr_draft_findings *drafts) {
  oxr_sort(drafts->items, drafts->count, sizeof *drafts->items, most_important_first);
  OXR_EACH (draft, *drafts) OXR_TRY(oxr_add_finding(report, draft));
  return OXR_OK;
}

oxr_status oxr_copy_finding(oxr_report *report, oxr_finding finding) {
  OXR_NEED(finding.message);
  const char **texts[] = {&finding.message, &finding.op_type, &finding.module,
                          &finding.source,  &finding.repro,   &finding.torch_op};
  for (size_t i = 0; i < OXR_COUNT(texts); i++) *texts[i] = oxr_keep(report, *texts[i]);
  OXR_TRY(keep_list(report, &finding.tensors, NULL));
  OXR_TRY(keep_list(report, &finding.nodes, NULL));
  OXR_TRY(keep_list(report, &finding.optimizers, NULL));
  return insert(report, oxr_reason_named(finding.reason), finding);
}

oxr_status oxr_fold_finding(oxr_report *report, size_t index, const char *line) {
  report->repeats.items[index] = line;
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_leave_unchecked(oxr_report *report, oxr_reason reason) {
  if (report->verdict == OXR_VERDICT_OK) report->verdict = OXR_VERDICT_UNCHECKED;
  return oxr_names_add_once(&report->arena, &report->unchecked, oxr_reason_code(reason));
}

bool oxr_is_unchecked_for(const oxr_report *report, oxr_reason reason) {
  OXR_EACH (code, report->unchecked)
    if (oxr_equal(*code, oxr_reason_code(reason))) return true;
  return false;
}

oxr_status oxr_summarize_faults(oxr_report *report, const char *first) {
  size_t faults = oxr_count_faults(report);
  const char *node = report->findings.items[0].nodes[0];
  oxr_text text = {.arena = &report->arena};
  oxr_text_add(&text, "%zu fault%s", faults, oxr_plural(faults));
  if (node && faults > 1) oxr_text_add(&text, ", the %s at node %s", first, node);
  if (node && faults == 1) oxr_text_add(&text, ", at node %s", node);
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}
