#include "jobs/check/suspects.h"

#include "locate/models.h"

/* Each costs a few small sessions. In a quantized model every layer differs a little. */
enum { MOST_REGIONS = 16 };

/* Outputs of the saved graph this near to the session's show that it is what the session ran. */
static const double FAITHFUL = 1e-6;

static oxr_status add_regions(oxr_lab *lab, const oxr_scope *scope, oxr_regions *regions,
                              bool *settled) {
  OXR_EACH (lead, scope->leads) {
    const oxr_check *check = lead->values.count ? scope->links[lead->values.items[0]].check : NULL;
    *settled &= !lead->finding.is_fault;
    if (lead->finding.is_fault && lead->counterpart && lead->counterpart->origin->subgraph)
      OXR_PUSH(lab->arena, lab->inner_nodes, lead->counterpart->origin->index);
    if (!check || regions->count == MOST_REGIONS) continue;
    oxr_ids steps = {0};
    OXR_EACH (step, check->reference.steps) OXR_PUSH(lab->arena, steps, *step);
    if (steps.count) OXR_PUSH(lab->arena, *regions, steps);
  }
  return OXR_OK;
}

static oxr_status locate(oxr_lab *lab, oxr_arena *arena, oxr_tensor *const *optimized,
                         oxr_regions *regions, bool *settled) {
  const oxr_checker *checker = lab->checker;
  const oxr_job_context *job = checker->job;
  oxr_segment whole;
  oxr_session session;
  OXR_TRY(oxr_run_whole(
      checker, arena, lab->feeds,
      (oxr_session_settings){OXR_LEVEL_ALL, .lean = true, .load_only = true, .keep_graph = true},
      &whole, &session));
  if (!session.graph) return OXR_OK;
  oxr_tensor_set *inputs;
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_EACH (feed, *lab->feeds)
    OXR_TRY(oxr_tensor_set_add(inputs, oxr_value_at(checker->program, feed->value)->name,
                               feed->tensor, job->error));
  const oxr_scope *scope;
  oxr_status status = oxr_compare_models(arena, job, job, checker->program->flat->model,
                                         session.graph, inputs, &scope);
  if (status) return oxr_ends_job(status) ? status : OXR_OK;
  *settled = scope->locator->report->verdict == OXR_VERDICT_OK;
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i],
        position = oxr_ids_find(&whole.wanted, checker->program->outputs.items[i]);
    *settled &=
        value >= 0 && oxr_output_error(optimized[position], scope->candidate.run->values[value]) <=
                          fmax(FAITHFUL, lab->threshold);
  }
  return add_regions(lab, scope, regions, settled);
}

oxr_status oxr_find_suspects(oxr_lab *lab, oxr_tensor *const *optimized, oxr_regions *regions,
                             bool *settled) {
  oxr_arena scratch = {0};
  *regions = (oxr_regions){0};
  *settled = false;
  oxr_status status = locate(lab, &scratch, optimized, regions, settled);
  oxr_arena_free(&scratch);
  return status;
}
