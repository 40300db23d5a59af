#include "locate/verdict.h"

#include "findings/page_data.h"
#include "locate/rows.h"

#include <stdlib.h>

/* Each measurement reruns the reference. */
enum { MOST_EFFECTS_MEASURED = 16 };

static double weight_of(const oxr_lead *lead) {
  const oxr_finding *finding = &lead->finding;
  return !isnan(finding->effect) ? finding->effect
         : isnan(finding->error) ? INFINITY
                                 : finding->error;
}

static int most_important_first(const void *left, const void *right) {
  const oxr_lead *a = left, *b = right;
  if (a->finding.is_fault != b->finding.is_fault) return a->finding.is_fault ? -1 : 1;
  if (weight_of(a) != weight_of(b)) return weight_of(a) > weight_of(b) ? -1 : 1;
  return (a->nodes.count ? a->nodes.items[0]->origin->index : -1) -
         (b->nodes.count ? b->nodes.items[0]->origin->index : -1);
}

/* It stays unknown unless all the lead's results were kept. */
static oxr_status measure_effect(oxr_scope *scope, oxr_lead *lead) {
  oxr_feeds faults = {0};
  OXR_EACH (value, lead->values) {
    const oxr_check *check = scope->links[*value].check;
    if (!check || !check->got) return OXR_OK;
    OXR_PUSH(scope->arena, faults, (oxr_feed){check->partner, check->got});
  }
  return faults.count ? oxr_measure_effect(scope, &faults, &lead->finding.effect) : OXR_OK;
}

static oxr_status rank(oxr_scope *scope, double output_error, size_t *faults) {
  size_t notes = 0;
  *faults = 0;
  OXR_EACH (lead, scope->leads) {
    if (lead->needs_harm && output_error <= OXR_HARMLESS) lead->finding.is_fault = false;
    ++*(lead->finding.is_fault ? faults : &notes);
  }
  OXR_EACH (lead, scope->leads) {
    if (!lead->finding.is_fault) continue;
    if (lead->stops_the_model || oxr_among(lead->finding.kind, "failure crash"))
      lead->finding.effect = INFINITY;
    else if (*faults == 1 && !notes)
      lead->finding.effect = output_error;
    else if (*faults <= MOST_EFFECTS_MEASURED)
      OXR_TRY(measure_effect(scope, lead));
  }
  if (scope->leads.count)
    qsort(scope->leads.items, scope->leads.count, sizeof(oxr_lead), most_important_first);
  return OXR_OK;
}

static oxr_status add_finding(oxr_report *report, oxr_lead *lead) {
  oxr_arena *arena = &report->arena;
  oxr_finding *finding = &lead->finding;
  /* A function call that is blamed comes before the node that the message is about. */
  const oxr_node *subject =
      !lead->nodes.count
          ? NULL
          : lead->nodes.items[lead->nodes.items[0]->origin->call && lead->nodes.count > 1];
  if (subject && subject->origin->inside) {
    oxr_text text = {.arena = arena};
    size_t first_line = strcspn(finding->message, "\n");
    oxr_text_bytes(&text, finding->message, first_line);
    oxr_text_surroundings(&text, subject);
    oxr_text_add(&text, "%s", finding->message + first_line);
    OXR_NEED(finding->message = oxr_text_string(&text));
  }
  lead->nodes.capacity = 0;
  if (lead->holder) OXR_PUSH(arena, lead->nodes, lead->holder);
  OXR_TRY(oxr_blame_nodes(arena, &lead->nodes, finding));
  /* Optimizers and quantizers drop the exporter's metadata, but the reference still has it. */
  oxr_provenance provenance = {finding->module, finding->source, finding->torch_op};
  for (const oxr_origin *origin = lead->counterpart ? lead->counterpart->origin : NULL; origin;
       origin = origin->inside)
    OXR_TRY(oxr_read_provenance(arena, origin->written, &provenance));
  finding->module = provenance.module;
  finding->source = provenance.source;
  finding->torch_op = provenance.torch_op;
  OXR_PUSH(arena, report->findings, *finding);
  return OXR_OK;
}

static oxr_status remark_on_reference(const oxr_scope *scope) {
  oxr_report *report = scope->locator->report;
  OXR_EACH (failure, scope->reference.run->failures) {
    oxr_text text = {.arena = &report->arena};
    oxr_text_add(&text, "nothing after the reference's ");
    oxr_text_node(&text, scope->reference.program->steps.items[failure->step].node);
    oxr_text_add(&text, " is checked, because it ");
    oxr_text_failure(&text, failure);
    OXR_TRY(oxr_add_remark(report, oxr_text_string(&text)));
  }
  return OXR_OK;
}

/* Every node can agree while the outputs do not: the model amplifies rounding, one runtime keeps
 * more precision between nodes, or an error hides. Nothing shows the candidate to be right. */
static bool drifts_apart(const oxr_scope *scope, double output_error) {
  const oxr_locator *locator = scope->locator;
  bool expected = locator->job->options->fixed_tolerance;
  for (size_t i = 0; i < scope->candidate.program->values.count; i++)
    expected |= scope->links[i].check && scope->links[i].check->is_narrow;
  bool apart = output_error > OXR_HARMLESS && (!expected || locator->job != locator->reference_job);
  OXR_EACH (lead, scope->leads) apart &= oxr_equal(lead->finding.kind, "rounding");
  return apart;
}

static const char *summarize(const oxr_scope *scope, size_t faults, oxr_output_summary outputs) {
  oxr_report *report = scope->locator->report;
  oxr_arena *arena = &report->arena;
  if (faults) {
    const char *first = report->findings.items[0].nodes[0];
    return oxr_format(arena, "%zu fault%s%s%s", faults, oxr_plural(faults),
                      !first        ? ""
                      : faults == 1 ? ", at node "
                                    : ", the worst at node ",
                      first ? first : "");
  }
  if (!outputs.unchecked && drifts_apart(scope, outputs.worst))
    return oxr_format(
        arena,
        "no node is at fault, yet the outputs differ by %.0f%%: the model may amplify "
        "rounding%s",
        100 * outputs.worst,
        scope->locator->job == scope->locator->reference_job
            ? ""
            : ", or overflow a type that one runtime widens");
  if (!outputs.unchecked && scope->locator->has_blind_spots)
    return "no fault was found, but some nodes could not be judged; see the remarks";
  if (report->verdict == OXR_VERDICT_UNCHECKED) {
    size_t total = report->outputs.cells.count / report->outputs.width;
    return oxr_format(arena, "%zu of %zu output%s could not be compared%s", outputs.unchecked,
                      total, oxr_plural(total),
                      report->remarks.count || !total
                          ? ""
                          : ": the reference gives only NaN; pass other --inputs");
  }
  if (!report->findings.count)
    return oxr_format(arena, "the models agree; %s",
                      outputs.worst == 0 ? "their outputs are equal"
                                         : "their outputs differ by rounding only");
  return oxr_format(arena, "no fault; expected loss moves the outputs by %.*g%%",
                    outputs.worst < 0.99 ? 2 : 4, 100 * outputs.worst);
}

oxr_status oxr_give_verdict(oxr_scope *scope) {
  oxr_report *report = scope->locator->report;
  oxr_output_summary outputs;
  size_t faults;
  OXR_TRY(oxr_add_outputs(scope, &outputs));
  OXR_TRY(rank(scope, outputs.worst, &faults));
  OXR_EACH (lead, scope->leads) OXR_TRY(add_finding(report, lead));
  OXR_TRY(remark_on_reference(scope));
  report->verdict = faults ? OXR_VERDICT_FAULT
                    : outputs.unchecked || !scope->outputs.count ||
                            scope->locator->has_blind_spots || drifts_apart(scope, outputs.worst)
                        ? OXR_VERDICT_UNCHECKED
                        : OXR_VERDICT_OK;
  OXR_NEED(report->summary = summarize(scope, faults, outputs));
  return oxr_add_neighbours(report, scope->candidate.program->flat->model);
}
