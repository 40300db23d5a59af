/* Adds input sets that the first ones leave out: other branches, and probes on which a variant
 * loses too much. Floats keep their range, since that is what decides the loss. */
#include "jobs/precision/baseline.h"
#include "probe/prober.h"

typedef struct search {
  oxr_baseline *baseline;
  const oxr_program *variant;
} search;

static oxr_status take_branch(oxr_baseline *baseline, int input, bool when) {
  oxr_feeds feeds = {0};
  bool is_fed = false, added;
  OXR_EACH (feed, baseline->first.feeds) {
    OXR_PUSH(baseline->arena, feeds, *feed);
    if (feed->value != input || feed->tensor->count != 1 ||
        (oxr_tensor_at(feed->tensor, 0) != 0) == when)
      continue;
    oxr_tensor *other = oxr_tensor_new(OXR_BOOL, oxr_shape_of(feed->tensor));
    OXR_TRY(oxr_tensor_keep(baseline->arena, other));
    oxr_encode(OXR_BOOL, other->data, 0, 1, &(double){when});
    feeds.items[feeds.count - 1].tensor = other;
    is_fed = true;
  }
  if (!is_fed) return OXR_OK;
  oxr_text account = {.arena = baseline->arena};
  oxr_text_safe(&account, oxr_value_at(baseline->program, input)->name);
  oxr_text_add(&account, when ? " true" : " false");
  OXR_NEED(oxr_text_string(&account));
  OXR_TRY(oxr_add_sample(baseline, &feeds, account.data, &added));
  baseline->report->inputs_tried += added;
  return OXR_OK;
}

oxr_status oxr_take_other_branches(oxr_baseline *baseline) {
  const oxr_nest *nest = baseline->nest;
  oxr_ids flipped = {0};
  for (int i = 1; baseline->job->options->probes && i < (int)nest->graphs.count; i++) {
    const oxr_nested_graph *graph = &nest->graphs.items[i];
    int flag = oxr_flag_of_branch(baseline, i);
    if (flag < 0 || baseline->observer.reach[i] || !oxr_is_entered(baseline, graph->outer) ||
        oxr_ids_find(&flipped, flag) >= 0)
      continue;
    OXR_PUSH(baseline->arena, flipped, flag);
    OXR_TRY(take_branch(baseline, flag, oxr_equal(graph->attribute, "then_branch")));
  }
  return OXR_OK;
}

static oxr_status examine(void *context, const oxr_probe *passing, bool *found) {
  const search *self = context;
  oxr_baseline *baseline = self->baseline;
  oxr_probe probe;
  double error;
  OXR_TRY(oxr_measure_on(baseline, self->variant, &passing->inputs.feeds, &error));
  if (!(error > baseline->bound)) return OXR_OK;
  OXR_TRY(oxr_keep_probe(baseline->arena, passing, &probe));
  return oxr_add_sample(baseline, &probe.inputs.feeds, probe.account, found);
}

static oxr_status add_sides(oxr_prober *prober, const oxr_program *variant) {
  const oxr_program *program = prober->start->program;
  oxr_probe_side *side;
  OXR_TRY(oxr_add_side(prober, prober->job, program, (oxr_engine_settings){0}, &side));
  OXR_TRY(oxr_add_side(prober, prober->job, variant, (oxr_engine_settings){0}, &side));
  side->is_lossy = side->is_strict = true;
  OXR_EACH (feed, prober->start->feeds)
    OXR_PUSH(prober->arena, side->inputs,
             oxr_map_get(&variant->by_name, oxr_value_at(program, feed->value)->name));
  OXR_EACH (output, program->outputs)
    OXR_PUSH(prober->arena, side->outputs,
             oxr_map_get(&variant->by_name, oxr_value_at(program, *output)->name));
  return OXR_OK;
}

static oxr_status probe(oxr_prober *prober, const oxr_model *model, int64_t exact_length) {
  search *self = prober->context;
  oxr_program *variant;
  bool counts_positions = false;
  OXR_TRY(oxr_program_of_variant(self->baseline, prober->arena, model, &variant));
  self->variant = variant;
  OXR_TRY(oxr_open_prober(prober));
  OXR_TRY(add_sides(prober, variant));
  OXR_EACH (step, self->baseline->nest->whole.steps)
    counts_positions |= step->is_live && oxr_node_is(step->node, "Range CumSum");
  if (counts_positions && exact_length) OXR_PUSH(prober->arena, prober->lengths, exact_length);
  prober->skips_extremes = true;
  OXR_TRY(oxr_start_probing(prober));
  return oxr_run_probes(prober);
}

oxr_status oxr_probe_variant(oxr_baseline *baseline, const oxr_model *variant, int64_t exact_length,
                             bool *added) {
  bool known;
  *added = false;
  if (!baseline->job->options->probes) return OXR_OK;
  /* What is learnt about the dimensions must outlast the prober. */
  OXR_TRY(oxr_learn_dims(baseline->arena, baseline->job, &baseline->first, &known));
  oxr_arena arena = {0};
  oxr_prober prober = {&arena,          baseline->job, &baseline->first,
                       baseline->sizes, examine,       &(search){baseline}};
  oxr_status status = probe(&prober, variant, exact_length);
  oxr_arena_free(&arena);
  baseline->report->inputs_tried += prober.tried;
  *added = prober.found;
  return status;
}
