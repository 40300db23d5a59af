/* Finds where the optimized graph differs from the user's. */
#include "jobs/check/optimizer_search.h"
#include "locate/models.h"

/* Each region costs a few small sessions, and in a quantized model every layer differs a little. */
enum { MOST_REGIONS = 16 };

/* If the saved graph's outputs are this close to the session's, it is the graph that the session
 * ran. */
static const double FAITHFUL = 1e-6;

static oxr_status add_regions(oxr_optimizer_search *self, const oxr_scope *scope,
                              oxr_regions *regions, bool *settled) {
  OXR_EACH (finding, scope->findings) {
    const oxr_node_comparison *comparison =
        finding->values.count ? scope->links[finding->values.items[0]].comparison : NULL;
    *settled &= !finding->is_fault;
    if (finding->is_fault && finding->counterpart && finding->counterpart->origin->subgraph)
      OXR_PUSH(self->reducer.arena, self->inner_nodes, finding->counterpart->origin->index);
    if (!comparison || regions->count == MOST_REGIONS) continue;
    oxr_ids steps = {0};
    OXR_EACH (step, comparison->reference.steps) OXR_PUSH(self->reducer.arena, steps, *step);
    if (steps.count) OXR_PUSH(self->reducer.arena, *regions, steps);
  }
  return OXR_OK;
}

static oxr_status locate(oxr_optimizer_search *self, oxr_arena *arena, oxr_tensor *const *optimized,
                         oxr_regions *regions, bool *settled) {
  const oxr_checker *checker = self->checker;
  const oxr_job_context *job = checker->job;
  oxr_segment whole;
  oxr_compiled compiled;
  if (!oxr_engine_has(job->engine, OXR_CAN_SAVE_GRAPH)) return OXR_OK;
  OXR_TRY(oxr_run_whole(
      checker, arena, self->reducer.feeds,
      (oxr_engine_settings){OXR_OPTIMIZED, .lean = true, .reuse = OXR_NO_RUN, .keep_graph = true},
      &whole, &compiled));
  if (!compiled.graph) return OXR_OK;
  oxr_tensor_set *inputs;
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_EACH (feed, *self->reducer.feeds)
    OXR_TRY(oxr_tensor_set_add(inputs, oxr_value_at(checker->program, feed->value)->name,
                               feed->tensor, job->error));
  const oxr_scope *scope;
  oxr_status status = oxr_compare_models(arena, job, job, checker->program->flat->model,
                                         compiled.graph, inputs, &scope);
  if (status) return oxr_ends_job(status) ? status : OXR_OK;
  *settled = scope->locator->report->verdict == OXR_VERDICT_OK;
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i],
        position = oxr_ids_find(&whole.wanted, checker->program->outputs.items[i]);
    *settled &=
        value >= 0 && oxr_output_error(optimized[position], scope->candidate.run->values[value]) <=
                          fmax(FAITHFUL, self->threshold);
  }
  return add_regions(self, scope, regions, settled);
}

oxr_status oxr_find_suspects(oxr_optimizer_search *self, oxr_tensor *const *optimized,
                             oxr_regions *regions, bool *settled) {
  oxr_arena scratch = {0};
  *regions = (oxr_regions){0};
  *settled = false;
  oxr_status status = locate(self, &scratch, optimized, regions, settled);
  oxr_arena_free(&scratch);
  return status;
}
