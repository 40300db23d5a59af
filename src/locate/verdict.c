#include "locate/verdict.h"

#include "findings/page_data.h"
#include "locate/loss.h"
#include "locate/rows.h"

/* Each measurement reruns the reference. */
enum { MOST_EFFECTS_MEASURED = 16 };

/* Measures a finding's effect on the outputs. It stays unknown unless all the finding's results
 * were kept. */
static oxr_status measure_effect(oxr_scope *scope, oxr_draft_finding *finding) {
  oxr_feeds faults = {0};
  OXR_EACH (value, finding->values) {
    const oxr_node_comparison *comparison = scope->links[*value].comparison;
    if (!comparison || !comparison->got) return OXR_OK;
    OXR_PUSH(scope->arena, faults, (oxr_feed){comparison->partner, comparison->got});
  }
  return faults.count ? oxr_measure_effect(scope, &faults, &finding->effect) : OXR_OK;
}

static oxr_status rank(oxr_scope *scope, double output_error) {
  size_t faults = 0, notes = 0;
  OXR_EACH (finding, scope->findings) {
    faults += finding->is_fault;
    notes += !finding->is_fault;
  }
  OXR_EACH (finding, scope->findings) {
    if (!finding->is_fault || !isnan(finding->effect)) continue;
    if (finding->stops_the_model || oxr_is_failure(finding->reason))
      finding->effect = INFINITY;
    else if (faults == 1 && !notes)
      finding->effect = output_error;
    else if (faults <= MOST_EFFECTS_MEASURED)
      OXR_TRY(measure_effect(scope, finding));
  }
  OXR_EACH (finding, scope->findings) {
    finding->rank = !isnan(finding->effect) ? finding->effect
                    : isnan(finding->error) ? INFINITY
                                            : finding->error;
    finding->order = finding->nodes.count ? finding->nodes.items[0]->origin->index : -1;
  }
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
    OXR_TRY(oxr_add_remark(report, OXR_WHY_REFERENCE_FAILS, oxr_text_string(&text)));
  }
  return OXR_OK;
}

/* Whether the outputs differ too much although every node agrees. The model may amplify rounding,
 * one runtime may keep more precision between nodes, or an error may be hidden. The candidate is
 * then not shown to be right. Where there is a bound on the loss, that decides instead. */
static bool drifts_apart(const oxr_scope *scope, double output_error) {
  const oxr_locator *locator = scope->locator;
  const oxr_options *options = locator->job->options;
  bool apart = output_error > OXR_HARMLESS && isinf(oxr_bound_of(scope)) &&
               (!options->fixed_tolerance || locator->job != locator->reference_job);
  OXR_EACH (finding, scope->findings) apart &= oxr_is_loss(finding->reason);
  return apart;
}

/* Returns the summary of a comparison that found no fault. */
static const char *summarize(const oxr_scope *scope, oxr_output_summary outputs) {
  oxr_report *report = scope->locator->report;
  oxr_arena *arena = &report->arena;
  if (!outputs.unchecked && oxr_is_unchecked_for(report, OXR_WHY_OUTPUTS_DRIFT))
    return oxr_format(
        arena,
        "no node is at fault, yet the outputs differ by %.0f%%: the model may amplify "
        "rounding%s",
        100 * outputs.worst,
        scope->locator->job == scope->locator->reference_job
            ? ""
            : ", or overflow a type that one runtime widens");
  if (report->unchecked.count && !oxr_is_unchecked_for(report, OXR_WHY_OUTPUTS_NOT_COMPARED))
    return "no fault was found, but some nodes could not be judged; see the remarks";
  if (report->verdict == OXR_VERDICT_UNCHECKED) {
    size_t total = scope->outputs.count;
    return oxr_format(arena, "%zu of %zu output%s could not be compared%s", outputs.unchecked,
                      total, oxr_plural(total),
                      report->remarks.texts.count || !total
                          ? ""
                          : ": the reference gives only NaN; pass other --inputs");
  }
  bool loses = false;
  OXR_EACH (finding, scope->findings)
    loses |= finding->reason != OXR_WHY_UNREACHED_DIFFERENCE &&
             finding->reason != OXR_WHY_INPUT_NARROWED && finding->reason != OXR_WHY_NOT_REPEATABLE;
  if (report->findings.count && !loses)
    return oxr_format(arena, "the models agree on every input that was tried; %zu note%s",
                      report->findings.count, oxr_plural(report->findings.count));
  if (!report->findings.count)
    return oxr_format(arena, "the models agree; %s",
                      outputs.worst == 0 ? "their outputs are equal"
                                         : "their outputs differ by rounding only");
  const oxr_loss *losses = scope->locator->losses;
  double matched = NAN;
  for (size_t i = 0; losses && i < scope->outputs.count; i++) {
    outputs.worst = fmax(i ? outputs.worst : 0, losses[i].error);
    if (losses[i].has_boxes) matched = fmin(matched, losses[i].matched);
  }
  if (!isnan(matched))
    return oxr_format(
        arena,
        "no fault; %.3g%% of the boxes match, and expected loss moves the raw outputs by %.*g%%",
        100 * matched, outputs.worst < 0.99 ? 2 : 4, 100 * outputs.worst);
  return oxr_format(arena, "no fault; expected loss moves the outputs by %.*g%%",
                    outputs.worst < 0.99 ? 2 : 4, 100 * outputs.worst);
}

oxr_status oxr_give_verdict(oxr_scope *scope) {
  oxr_report *report = scope->locator->report;
  oxr_output_summary outputs;
  const char *of_loss;
  OXR_TRY(oxr_add_outputs(scope, &outputs));
  OXR_TRY(oxr_judge_loss(scope, &of_loss));
  OXR_TRY(rank(scope, outputs.worst));
  OXR_TRY(oxr_add_findings(report, &scope->findings));
  OXR_TRY(remark_on_reference(scope));
  if (report->verdict == OXR_VERDICT_FAULT) {
    OXR_TRY(oxr_summarize_faults(report, "worst"));
  } else {
    if (outputs.unchecked || !scope->outputs.count)
      OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_NOT_COMPARED));
    if (drifts_apart(scope, outputs.worst) &&
        !oxr_is_unchecked_for(report, OXR_WHY_UNDEFINED_RESULT))
      OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_OUTPUTS_DRIFT));
    OXR_NEED(report->summary = summarize(scope, outputs));
  }
  if (of_loss) report->summary = of_loss;
  return oxr_add_neighbours(report, scope->candidate.program->flat->model);
}
