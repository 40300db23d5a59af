/* Traces a difference in a quantized model layer by layer. Each layer runs with and without
 * optimizations on what the optimized layers before it gave. If that ends in the outputs of the
 * optimized model, the layers account for all of the difference. */
#include "jobs/check/layers.h"
#include "jobs/check/optimizer_search.h"

/* The inputs of suspects are kept while they fit this share of the budget. */
enum { KEPT_SHARE = 4 };

typedef struct chain {
  oxr_optimizer_search *search;
  oxr_arena *arena;
  const oxr_program *program;
  bool as_declared;
  oxr_tensor **values; /* those that a later layer is fed, and the outputs */
  size_t *uses;        /* of each value, by the layers that have yet to run */
  oxr_layers suspects; /* each computes a result that is off by more than a step */
  size_t kept_bytes;
  bool lost_suspects;
} chain;

static void release_values(void *context) {
  const chain *self = context;
  for (size_t i = 0; i < self->program->values.count; i++) oxr_tensor_release(self->values[i]);
}

static void store(const chain *self, int value, const oxr_tensor *tensor) {
  if (self->uses[value] && !self->values[value]) self->values[value] = oxr_tensor_retain(tensor);
}

/* Returns the QuantizeLinear at the layer's end that gives this result, or NULL. */
static const oxr_step *final_quantizer(const oxr_segment *layer, int result) {
  const oxr_step *quantizer = oxr_quantizer_behind(layer->program, result);
  if (!quantizer) return NULL;
  int maker = oxr_value_at(layer->program, oxr_operand(quantizer, 0))->producer;
  return oxr_ids_find(&layer->steps, maker) >= 0 ? quantizer : NULL;
}

static void pass_on(const chain *self, const oxr_segment *layer, oxr_tensor *const *results) {
  for (size_t i = 0; i < layer->wanted.count; i++) {
    int value = layer->wanted.items[i];
    const oxr_step *quantizer = final_quantizer(layer, value);
    store(self, value, results[i]);
    /* A fused operator has no result before rounding. The rounded one gives the same codes. */
    if (quantizer && quantizer != oxr_producer(self->program, value))
      store(self, oxr_operand(quantizer, 0), results[i]);
  }
  OXR_EACH (feed, layer->feeds) {
    if (--self->uses[feed->value]) continue;
    oxr_tensor_release(self->values[feed->value]);
    self->values[feed->value] = NULL;
  }
}

/* Whether a result agrees, or is one step of its own quantizer off. */
static oxr_status is_harmless(const oxr_part *part, oxr_tensor *const *results, size_t position,
                              bool *harmless) {
  oxr_segment alone = part->segment;
  const oxr_program *program = alone.program;
  int value = alone.wanted.items[position], rounding[2];
  const oxr_step *quantizer = final_quantizer(&alone, value);
  alone.wanted = (oxr_ids){&value, 1};
  if (quantizer) {
    rounding[0] = (int)(quantizer - program->steps.items);
    rounding[1] = oxr_value_at(program, value)->producer;
    alone.steps = (oxr_ids){rounding, rounding[0] == rounding[1] ? 1 : 2};
  }
  oxr_segment_ruling judged;
  OXR_TRY(oxr_judge_results(&alone, part->plain + position, results + position, &judged));
  *harmless = judged.ruling.grade == OXR_ACCURATE ||
              (quantizer && judged.ruling.reason == OXR_WHY_QUANTIZATION_STEP);
  return OXR_OK;
}

static oxr_status add_suspect(chain *self, const oxr_segment *layer, int result) {
  OXR_EACH (feed, layer->feeds) self->kept_bytes += oxr_tensor_footprint(feed->tensor);
  self->lost_suspects |=
      self->suspects.count &&
      self->kept_bytes > self->search->checker->job->options->memory / KEPT_SHARE;
  if (self->lost_suspects) return OXR_OK;
  oxr_segment suspect = {self->program};
  OXR_PUSH(self->arena, suspect.wanted, result);
  OXR_EACH (feed, layer->feeds) {
    OXR_TRY(oxr_tensor_keep(self->arena, oxr_tensor_retain(feed->tensor)));
    OXR_PUSH(self->arena, suspect.feeds, *feed);
  }
  OXR_PUSH(self->arena, self->suspects, suspect);
  return OXR_OK;
}

static oxr_status run_layer(chain *self, oxr_arena *scratch, const oxr_segment *layer, bool *ran) {
  oxr_part part = {*layer};
  oxr_optimized_part optimized;
  part.segment.feeds = (oxr_feeds){0};
  part.segment.as_declared = self->as_declared;
  *ran = false;
  OXR_EACH (feed, layer->feeds) {
    const oxr_tensor *tensor = self->values[feed->value];
    if (tensor)
      OXR_PUSH(scratch, part.segment.feeds, (oxr_feed){feed->value, tensor});
    else if (!oxr_value_at(self->program, feed->value)->constant)
      return OXR_OK;
  }
  OXR_TRY(oxr_run_plain_part(self->search->checker, scratch, &part));
  OXR_TRY(oxr_optimize_part(self->search, scratch, &part, NULL, (oxr_names){0}, &optimized));
  *ran = part.plain && !optimized.compiled.attempt.outcome;
  if (!*ran) return OXR_OK;
  oxr_tensor *const *results = optimized.compiled.attempt.results;
  bool is_note = optimized.worst.ruling.grade != OXR_ACCURATE;
  for (size_t i = 0; optimized.worst.ruling.grade != OXR_ACCURATE && i < layer->wanted.count; i++) {
    bool harmless;
    OXR_TRY(is_harmless(&part, results, i, &harmless));
    if (!harmless) OXR_TRY(add_suspect(self, &part.segment, layer->wanted.items[i]));
    is_note &= harmless;
  }
  if (is_note) OXR_TRY(oxr_note_rounding(self->search, &part, &optimized, &optimized.worst.ruling));
  pass_on(self, layer, results);
  return OXR_OK;
}

static oxr_status run_layers(chain *self, const oxr_layers *layers, const oxr_segment *whole,
                             oxr_tensor *const *optimized, bool *reproduces) {
  OXR_EACH (layer, *layers)
    OXR_EACH (feed, layer->feeds) self->uses[feed->value]++;
  OXR_EACH (value, whole->wanted) self->uses[*value]++;
  OXR_EACH (feed, whole->feeds) store(self, feed->value, feed->tensor);
  OXR_EACH (layer, *layers) {
    oxr_arena scratch = {0};
    oxr_status status = run_layer(self, &scratch, layer, reproduces);
    oxr_arena_free(&scratch);
    if (status || !*reproduces) return status;
  }
  oxr_tensor **outputs;
  oxr_segment_ruling worst;
  OXR_NEW(self->arena, outputs, whole->wanted.count);
  for (size_t i = 0; i < whole->wanted.count; i++) {
    int value = whole->wanted.items[i];
    outputs[i] = oxr_producer(self->program, value) ? self->values[value] : optimized[i];
  }
  OXR_TRY(oxr_judge_results(whole, optimized, outputs, &worst));
  *reproduces = worst.ruling.grade == OXR_ACCURATE;
  return OXR_OK;
}

/* Searches a suspect on the inputs that it had in the chain. */
static oxr_status try_suspect(const chain *self, oxr_arena *scratch, oxr_segment suspect,
                              double error, bool *judged) {
  oxr_optimizer_search *search = self->search;
  OXR_TRY(oxr_choose_steps(scratch, &suspect));
  /* Only the locator can tell which nodes of a body differ. */
  *judged = false;
  OXR_EACH (index, suspect.steps)
    if (oxr_subgraph(self->program->steps.items[*index].node, 0)) return OXR_OK;
  const oxr_reducer usual = search->reducer;
  search->reducer.feeds = &suspect.feeds;
  oxr_status status = oxr_start_reducer(&search->reducer);
  if (!status) status = oxr_try_steps(search, scratch, &suspect.steps, error, judged);
  search->reducer = usual;
  return status;
}

static oxr_status search_chain(chain *self, const oxr_segment *whole, oxr_tensor *const *optimized,
                               double error, bool *settled) {
  oxr_layers layers;
  OXR_TRY(oxr_cut_into_layers(self->arena, self->program, &layers));
  if (layers.count < 2) return OXR_OK;
  OXR_NEW(self->arena, self->values, self->program->values.count);
  OXR_NEW(self->arena, self->uses, self->program->values.count);
  OXR_TRY(oxr_defer(self->arena, release_values, self));
  OXR_TRY(run_layers(self, &layers, whole, optimized, settled));
  for (size_t i = 0; *settled && !self->search->found && i < self->suspects.count; i++) {
    oxr_arena scratch = {0};
    oxr_status status = try_suspect(self, &scratch, self->suspects.items[i], error, settled);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
  }
  *settled &= self->search->found || !self->lost_suspects;
  return OXR_OK;
}

oxr_status oxr_search_layers(oxr_optimizer_search *search, const oxr_segment *whole,
                             oxr_tensor *const *optimized, double error, bool *settled) {
  /* Some fusions depend on what is known of the shapes. In the whole model, that is at least what
   * the file declares, and at most the true sizes. */
  int declared_first = whole->program->graph->value_infos.count > 0;
  *settled = false;
  for (int as_declared = declared_first; as_declared >= 0 && !*settled; as_declared--) {
    oxr_arena arena = {0};
    chain self = {search, &arena, whole->program, as_declared};
    oxr_status status = search_chain(&self, whole, optimized, error, settled);
    oxr_arena_free(&arena);
    OXR_TRY(status);
  }
  return OXR_OK;
}
