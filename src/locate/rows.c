#include "locate/rows.h"

#include "base/sort.h"
#include "locate/loss.h"
#include "tensor/describe.h"

static const oxr_column ROWS[] = {
    {"status"},  {"error", true}, {"max_abs", true}, {"accumulated", true},
    {"op_type"}, {"type"},        {"tensor"},        {"reference"},
    {"node"},    {"module"}};

/* Bodies are compared before the graph around them is done, so rows wait to be put in order. */
struct oxr_waiting_row {
  int node, slot;
  oxr_cell cells[OXR_COUNT(ROWS)];
};

static const char *type_of(oxr_arena *arena, const oxr_sketch *sketch) {
  oxr_text text = {.arena = arena};
  if (sketch->known) {
    oxr_text_add(&text, "%s", sketch->dtype ? oxr_dtype_name(sketch->dtype) : "sequence");
    oxr_text_shape(&text, sketch->shape);
  }
  return oxr_text_string(&text);
}

static const char *status_of(const oxr_scope *scope, const oxr_step *step,
                             const oxr_node_comparison *comparison) {
  static const char *const WORDS[] = {[OXR_UNCHECKED] = "unchecked",
                                      [OXR_AGREES] = "ok",
                                      [OXR_LOSES] = "note",
                                      [OXR_DIFFERS] = "fault",
                                      [OXR_FAILS] = "fault"};
  if (comparison && comparison->identical) return "identical";
  if (comparison && comparison->descent && comparison->status == OXR_DIFFERS &&
      !comparison->finding.nodes.count)
    return "holds fault";
  if (comparison)
    return comparison->status == OXR_DIFFERS && comparison->finding.needs_harm
               ? "lossy"
               : WORDS[comparison->status];
  return !step->is_live                                        ? "unused"
         : scope->locator->compared[step->node->origin->index] ? "inside"
                                                               : "unchecked";
}

static oxr_status add_row(oxr_scope *scope, const oxr_step *step, int value) {
  oxr_report *report = scope->locator->report;
  oxr_arena *arena = &report->arena;
  const oxr_link *link = &scope->links[value];
  const oxr_node_comparison *comparison = link->comparison;
  const oxr_step *counterpart = oxr_producer(scope->reference.program, link->partner);
  oxr_provenance provenance = {0};
  OXR_TRY(oxr_read_provenance(arena, step->node->origin->written, &provenance));
  if (counterpart)
    OXR_TRY(oxr_read_provenance(arena, counterpart->node->origin->written, &provenance));
  const char *texts[] = {
      oxr_format(arena, "%s", step->node->op_type),
      type_of(arena, link->natural.known ? &link->natural : &link->isolated),
      oxr_format(arena, "%s", oxr_value_at(scope->candidate.program, value)->name),
      oxr_format(arena, "%s",
                 comparison ? oxr_value_at(scope->reference.program, link->partner)->name : ""),
      oxr_format(arena, "%s", oxr_node_label(step->node))};
  for (size_t i = 0; i < OXR_COUNT(texts); i++) OXR_NEED(texts[i]);
  const oxr_cell cells[] = {
      {status_of(scope, step, comparison)},
      {.number = comparison ? comparison->error : NAN},
      {.number = comparison ? comparison->largest_difference : NAN},
      {.number = comparison && link->natural.known
                     ? oxr_distance(scope, &link->natural, value, link->partner)
                     : NAN},
      {texts[0]},
      {texts[1]},
      {texts[2]},
      {comparison ? texts[3] : NULL},
      {texts[4]},
      {provenance.module}};
  struct oxr_waiting_row row = {step->node->origin->index,
                                oxr_value_at(scope->candidate.program, value)->slot};
  memcpy(row.cells, cells, sizeof cells);
  OXR_PUSH(scope->locator->arena, scope->locator->rows, row);
  return OXR_OK;
}

oxr_status oxr_add_rows(oxr_scope *scope) {
  oxr_locator *locator = scope->locator;
  const oxr_program *program = scope->candidate.program;

  for (size_t value = 0; value < program->values.count; value++) {
    const oxr_node_comparison *comparison = scope->links[value].comparison;
    for (size_t i = 0;
         comparison && comparison->status != OXR_UNCHECKED && i < comparison->candidate.steps.count;
         i++)
      locator->compared[program->steps.items[comparison->candidate.steps.items[i]]
                            .node->origin->index] = true;
  }
  OXR_EACH (step, program->steps) {
    if (locator->listed[step->node->origin->index]) continue;
    locator->listed[step->node->origin->index] = true;
    OXR_EACH (output, step->outputs)
      if (*output >= 0) OXR_TRY(add_row(scope, step, *output));
  }
  return OXR_OK;
}

static void count_nodes(const oxr_locator *locator, const oxr_node *node) {
  locator->report->total++;
  locator->report->compared += locator->compared[node->origin->index];
  const oxr_graph *body;
  for (size_t k = 0; (body = oxr_subgraph(node, k)); k++)
    OXR_EACH (inner, body->nodes)
      if (!oxr_is_constant_node(inner)) count_nodes(locator, inner);
}

static int in_file_order(const void *left, const void *right) {
  const struct oxr_waiting_row *a = left, *b = right;
  return a->node != b->node ? a->node - b->node : a->slot - b->slot;
}

static oxr_status add_waiting_rows(const oxr_locator *locator) {
  oxr_report *report = locator->report;
  report->rows = (oxr_table){ROWS, OXR_COUNT(ROWS)};
  oxr_sort(locator->rows.items, locator->rows.count, sizeof *locator->rows.items, in_file_order);
  OXR_EACH (row, locator->rows) OXR_TRY(oxr_add_row(report, &report->rows, row->cells));
  return OXR_OK;
}

oxr_status oxr_add_outputs(oxr_scope *scope, oxr_output_summary *summary) {
  const oxr_program *reference = scope->reference.program;
  *summary = (oxr_output_summary){0};
  for (size_t i = 0; i < reference->outputs.count; i++) {
    int value = scope->outputs.items[i];
    const oxr_tensor *expected = scope->reference.run->values[reference->outputs.items[i]],
                     *got = value < 0 ? NULL : scope->candidate.run->values[value];
    oxr_loss loss;
    OXR_TRY(oxr_loss_in_output(scope, i, &loss));
    /* On one input, a few indices that differ may be all that shows of a large drift. */
    if (expected && !oxr_is_float(expected->dtype) && !scope->locator->has_many &&
        !isnan(loss.error))
      loss.error = oxr_output_error(expected, got);
    summary->unchecked += isnan(loss.error) || !got;
    summary->worst = fmax(summary->worst, loss.error);
  }
  OXR_EACH (step, scope->candidate.program->steps)
    if (step->is_live) count_nodes(scope->locator, step->node);
  return add_waiting_rows(scope->locator);
}
