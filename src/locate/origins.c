/* A clamped constant or a rounding Cast may change its own tensor by next to nothing, while a later
 * node turns that into a wrong result. A suspect is the origin if the reference goes wrong with
 * that change alone. */
#include "locate/conversion.h"
#include "reduce/reducer.h"
#include "reduce/reproducer.h"
#include "tensor/describe.h"
#include "tolerance/weights.h"

enum {
  /* Each trial reruns the reference. */
  MOST_CASTS_TRIED = 8,
  MOST_CLAMP_ROUNDS = 4,
  /* A lost epsilon gives an infinity within this many nodes: Add, Sqrt, Reciprocal. */
  NEARBY = 4,
  /* The copies of clamped constants take at most this share of the budget. */
  BUDGET_SHARE = 8,
  MOST_NAMED = 4
};

/* An origin accounts for at least this share of the outputs' error. */
static const double SHARE_OF_ERROR = 0.25;

typedef struct suspect {
  int value;            /* the candidate's constant, or the result of its Cast */
  const oxr_step *step; /* that reads the constant, or the Cast */
  const oxr_tensor *right;
  oxr_feed changed; /* for the reference */
  oxr_excess elements;
} suspect;

typedef struct search {
  oxr_scope *scope;
  oxr_arena *arena;
  const oxr_program *program;
  int worst_output; /* a position among the outputs */
  double least_effect;
  OXR_VECTOR(suspect) suspects;
  size_t copied_bytes;
  int *distances; /* for each value, the steps from the nearest origin; -1 if it follows none */
} search;

static double find_worst_output(search *self) {
  const oxr_scope *scope = self->scope;
  double worst = 0;
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i];
    const oxr_tensor *expected =
                         scope->reference.run->values[scope->reference.program->outputs.items[i]],
                     *got = value < 0 ? NULL : scope->candidate.run->values[value];
    double error = expected && got ? oxr_output_error(expected, got) : 0;
    if (error > worst) self->worst_output = (int)i;
    worst = fmax(worst, error);
  }
  return worst;
}

static oxr_status effect_of(const search *self, oxr_arena *scratch, const oxr_ids *chosen,
                            double *effect) {
  oxr_feeds feeds = {0};
  OXR_EACH (position, *chosen) OXR_PUSH(scratch, feeds, self->suspects.items[*position].changed);
  *effect = 0;
  return feeds.count ? oxr_measure_effect(self->scope, &feeds, effect) : OXR_OK;
}

static oxr_status do_harm(void *context, oxr_arena *scratch, const oxr_ids *chosen, bool *harm) {
  const search *self = context;
  double effect;
  OXR_TRY(effect_of(self, scratch, chosen, &effect));
  *harm = effect > self->least_effect;
  return OXR_OK;
}

static void measure_distances(const search *self, const oxr_ids *chosen) {
  int *distances = self->distances;
  for (size_t value = 0; value < self->program->values.count; value++) distances[value] = -1;
  OXR_EACH (position, *chosen) distances[self->suspects.items[*position].value] = 0;
  OXR_EACH (step, self->program->steps) {
    int least = -1;
    OXR_EACH (input, step->inputs)
      if (*input >= 0 && distances[*input] >= 0 && (least < 0 || distances[*input] < least))
        least = distances[*input];
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && least >= 0 && distances[*output]) distances[*output] = least + 1;
  }
}

/* Whether the finding only shows what an origin did. */
static bool follows_origin(const search *self, const oxr_draft_finding *finding) {
  if (!finding->is_fault || !finding->values.count) return false;
  int value = finding->values.items[0], distance = self->distances[value];
  const oxr_node_comparison *comparison = self->scope->links[value].comparison;
  if (distance < 0 || !comparison || comparison->decisive || comparison->relation == OXR_EDITED ||
      comparison->relation == OXR_OTHER_OPERATOR)
    return false;
  switch (finding->reason) {
  case OXR_WHY_TYPE_TOO_NARROW:
  case OXR_WHY_ILL_CONDITIONED: return true;
  case OXR_WHY_OVERFLOW:
  case OXR_WHY_ONE_SIDED_NAN:
  case OXR_WHY_HIDDEN_ERROR: return distance <= NEARBY;
  case OXR_WHY_VALUE_DIFFERS: return distance == 1 && oxr_value_at(self->program, value)->is_fixed;
  default: return false;
  }
}

/* Gets a value of the reference; NULL if it cannot be computed. */
static oxr_status fetch_reference(const search *self, int value, const oxr_tensor **tensor) {
  const oxr_scope *scope = self->scope;
  *tensor = scope->cache[value] ? scope->cache[value] : scope->reference.run->values[value];
  if (*tensor) return OXR_OK;
  oxr_execution *run;
  OXR_TRY(oxr_execution_new(self->arena, scope->locator->reference_job, scope->reference.program,
                            &run));
  run->sizes = scope->reference.sizes;
  OXR_EACH (feed, scope->reference.feeds) oxr_execution_give(run, feed->value, feed->tensor);
  oxr_execution_hold(run, value);
  OXR_TRY(oxr_execution_start(run));
  OXR_TRY(oxr_execution_finish(run));
  *tensor = run->values[value];
  return OXR_OK;
}

/* Keeps both models as far as `value` and its `partner`, since the origin alone shows no fault. */
static oxr_status keep_reproducer(const search *self, int value, int partner,
                                  oxr_draft_finding *finding) {
  const oxr_scope *scope = self->scope;
  oxr_locator *locator = scope->locator;
  const oxr_tensor *expected = NULL;
  if (locator->job->options->repro) OXR_TRY(fetch_reference(self, partner, &expected));
  if (!expected) return OXR_OK;
  oxr_reproducer own = {OXR_DIFFERS_FROM_REFERENCE,
                        {self->program, .feeds = scope->candidate.feeds, .wanted = {&value, 1, 1}},
                        &expected};
  OXR_TRY(oxr_choose_steps(self->arena, &own.segment));
  if (!oxr_is_foreign(scope->reference.program)) {
    own.reference = (oxr_segment){scope->reference.program, .feeds = scope->reference.feeds,
                                  .wanted = {&partner, 1, 1}};
    OXR_TRY(oxr_choose_steps(self->arena, &own.reference));
  }
  OXR_TRY(oxr_type_of(locator->arena, expected, true, &own.type));
  if (own.type->tensor) own.type->tensor->dtype = scope->links[value].natural.dtype;
  return oxr_keep_reproducer(locator->job, locator->arena, &locator->reproducers, &own,
                             &finding->reproducer);
}

static void describe_origin(const search *self, oxr_text *text, const suspect *first) {
  const oxr_value *value = oxr_value_at(self->program, first->value);
  const oxr_tensor *changed = first->changed.tensor;
  if (value->constant) {
    oxr_text_add(text, "the conversion clamped the constant '");
    oxr_text_safe(text, value->name);
    oxr_text_add(text, "'");
  } else {
    oxr_dtype dtype = self->scope->links[first->value].natural.dtype;
    oxr_text_add(text, "it rounds '");
    oxr_text_safe(text, oxr_value_at(self->program, first->step->inputs.items[0])->name);
    oxr_text_add(text, "' to %s", oxr_dtype_name(dtype));
    if (oxr_is_integer(self->scope->links[first->step->inputs.items[0]].natural.dtype))
      oxr_text_add(text, ", which is exact only up to %.0f", 1 / oxr_roundoff(dtype));
  }
  oxr_text_add(text, ": ");
  oxr_text_element(text, first->right, first->elements.worst);
  oxr_text_add(text, " became %.9g", oxr_tensor_at(changed, first->elements.worst));
  if (changed->count > 1)
    oxr_text_add(text, ", and %zu of %zu elements changed", first->elements.count, changed->count);
}

/* Puts one finding on the `chosen` suspects in the place of those that follow from them. */
static oxr_status blame(const search *self, const oxr_ids *chosen, oxr_reason reason) {
  oxr_scope *scope = self->scope;
  oxr_arena *arena = &scope->locator->report->arena;
  const suspect *first = &self->suspects.items[chosen->items[0]];
  oxr_draft_finding origin = oxr_new_finding(reason, true, NULL);
  origin.needs_harm = true;
  origin.error = oxr_output_error(first->right, first->changed.tensor);
  origin.holder = oxr_value_at(self->program, first->value)->holder;
  origin.counterpart = oxr_producer(scope->reference.program, first->changed.value)
                           ? oxr_producer(scope->reference.program, first->changed.value)->node
                           : NULL;
  OXR_TRY(effect_of(self, self->arena, chosen, &origin.effect));
  oxr_names others = {0}, amplifiers = {0};
  OXR_EACH (position, *chosen) {
    const suspect *each = &self->suspects.items[*position];
    OXR_TRY(oxr_blame_node(arena, &origin, each->step->node));
    OXR_EACH (output, each->step->outputs)
      if (*output >= 0) OXR_TRY(oxr_ids_add_once(arena, &origin.values, *output));
    if (each != first)
      OXR_PUSH(self->arena, others, oxr_value_at(self->program, each->value)->name);
  }
  origin.cause = first->step->node->origin->written;
  measure_distances(self, chosen);
  int shown = -1;
  size_t kept = 0;
  OXR_EACH (finding, scope->findings) {
    bool own = finding->values.count && oxr_ids_find(&origin.values, finding->values.items[0]) >= 0;
    if (follows_origin(self, finding)) {
      if (!own) OXR_PUSH(self->arena, amplifiers, oxr_node_label(finding->nodes.items[0]));
      if (shown < 0 && own) origin.reproducer = finding->reproducer;
      if (shown < 0) shown = finding->values.items[0];
    } else if (!own || finding->is_fault) {
      scope->findings.items[kept++] = *finding;
    }
  }
  scope->findings.count = kept;
  oxr_text text = {.arena = arena};
  describe_origin(self, &text, first);
  if (others.count) oxr_text_add(&text, "\nthe same happened to ");
  oxr_text_list(&text, &others, MOST_NAMED);
  oxr_text_add(&text, "\nthe reference goes wrong with that change alone%s",
               amplifiers.count ? "; it shows at " : "");
  oxr_text_list(&text, &amplifiers, MOST_NAMED);
  OXR_NEED(origin.message = oxr_text_string(&text));
  if (!origin.reproducer)
    OXR_TRY(keep_reproducer(self, shown < 0 ? scope->outputs.items[self->worst_output] : shown,
                            shown < 0 ? scope->reference.program->outputs.items[self->worst_output]
                                      : scope->links[shown].partner,
                            &origin));
  OXR_PUSH(arena, scope->findings, origin);
  return OXR_OK;
}

/* Makes the constant `value` a suspect if it is the reference's `partner`, clamped. */
static oxr_status suspect_constant(search *self, const oxr_node_comparison *comparison,
                                   const oxr_step *step, int value, int partner) {
  const oxr_scope *scope = self->scope;
  if (partner < 0) return OXR_OK;
  const oxr_tensor *own = oxr_value_at(self->program, value)->constant,
                   *right = oxr_value_at(scope->reference.program, partner)->constant;
  if (!right || !oxr_same_shape(oxr_shape_of(right), oxr_shape_of(own)) ||
      self->copied_bytes + right->size > scope->locator->job->options->memory / BUDGET_SHARE)
    return OXR_OK;
  OXR_EACH (known, self->suspects)
    if (known->changed.value == partner) return OXR_OK;
  oxr_clamping clamping = oxr_find_clamping(right, own);
  /* Most weights have a few tiny elements, which matter only if their node shows it. */
  bool shows = !(comparison->error <= oxr_rounding_limit(oxr_roundoff(own->dtype)));
  if (!clamping.elements.count || (clamping.is_slight && !shows)) return OXR_OK;
  oxr_tensor *changed = oxr_tensor_convert(own, right->dtype);
  OXR_TRY(oxr_tensor_keep(self->arena, changed));
  self->copied_bytes += right->size;
  OXR_PUSH(self->arena, self->suspects,
           (suspect){value, step, right, {partner, changed}, clamping.elements});
  return OXR_OK;
}

static oxr_status suspect_constants(search *self, const oxr_node_comparison *comparison) {
  const oxr_program *reference = self->scope->reference.program;
  OXR_EACH (index, comparison->candidate.steps) {
    const oxr_step *step = &self->program->steps.items[*index];
    for (size_t i = 0; i < step->node->inputs.count; i++) {
      const oxr_tensor *constant = oxr_constant_operand(self->program, step, i);
      if (!constant || constant->dtype != OXR_FLOAT16) continue;
      int value = step->inputs.items[i];
      OXR_TRY(suspect_constant(self, comparison, step, value, comparison->partner));
      OXR_EACH (other, comparison->reference.steps)
        OXR_EACH (partner, reference->steps.items[*other].inputs)
          OXR_TRY(suspect_constant(self, comparison, step, value, *partner));
    }
  }
  return OXR_OK;
}

static oxr_status blame_constants(search *self) {
  for (size_t value = 0; value < self->program->values.count; value++) {
    const oxr_node_comparison *comparison = self->scope->links[value].comparison;
    if (comparison && !comparison->identical && !comparison->decisive)
      OXR_TRY(suspect_constants(self, comparison));
  }
  oxr_ids guilty = {0};
  bool harm = true;
  for (int round = 0; harm; round++) {
    oxr_ids rest = {0};
    for (int i = 0; i < (int)self->suspects.count; i++)
      if (oxr_ids_find(&guilty, i) < 0) OXR_PUSH(self->arena, rest, i);
    OXR_TRY(do_harm(self, self->arena, &rest, &harm));
    /* So many that do harm are alike, as the epsilons of all layers are. The rest are named too. */
    if (harm && round < MOST_CLAMP_ROUNDS) OXR_TRY(oxr_shrink_list(&rest, do_harm, self));
    for (size_t i = 0; harm && i < rest.count; i++) OXR_PUSH(self->arena, guilty, rest.items[i]);
  }
  return guilty.count ? blame(self, &guilty, OXR_WHY_CONSTANT_CLAMPED) : OXR_OK;
}

/* Whether the step is a Cast that is right, except that it rounds more than the reference does. */
static bool rounds(const search *self, const oxr_step *step) {
  int value = step->outputs.count ? step->outputs.items[0] : -1;
  if (!oxr_node_is(step->node, "Cast") || value < 0 || oxr_operand(step, 0) < 0) return false;
  const oxr_link *link = &self->scope->links[value];
  return link->comparison && link->comparison->status <= OXR_LOSES && link->comparison->error > 0 &&
         oxr_is_float(link->natural.dtype) &&
         oxr_is_real(self->scope->sketches[link->partner].dtype) &&
         oxr_roundoff(link->natural.dtype) >
             fmax(oxr_roundoff(self->scope->sketches[link->partner].dtype),
                  oxr_roundoff(self->scope->links[oxr_operand(step, 0)].natural.dtype));
}

/* Every Cast of floats rounds, so one is suspected only if a later node is seen to amplify
 * rounding. */
static bool is_amplified(const search *self, int position) {
  measure_distances(self, &(oxr_ids){&position, 1, 1});
  OXR_EACH (finding, self->scope->findings)
    if (finding->needs_harm && follows_origin(self, finding)) return true;
  return false;
}

static oxr_status try_cast(search *self, int position, bool *harm) {
  suspect *own = &self->suspects.items[position];
  const oxr_link *link = &self->scope->links[own->value];
  *harm = false;
  OXR_TRY(fetch_reference(self, link->partner, &own->right));
  if (!own->right) return OXR_OK;
  oxr_tensor *rounded = oxr_tensor_convert(own->right, link->natural.dtype);
  OXR_TRY(oxr_tensor_keep(self->arena, rounded));
  OXR_TRY(oxr_tensor_keep(self->arena, rounded = oxr_tensor_convert(rounded, own->right->dtype)));
  own->changed = (oxr_feed){link->partner, rounded};
  own->elements = oxr_count_beyond(own->right, rounded, 0, 0);
  return own->elements.count ? do_harm(self, self->arena, &(oxr_ids){&position, 1, 1}, harm)
                             : OXR_OK;
}

/* Casts are tried one by one, since a tensor that is put into the reference hides all before it. */
static oxr_status blame_casts(search *self) {
  oxr_ids guilty = {0};
  size_t trials = 0;
  for (int of_integers = 1; of_integers >= 0 && !guilty.count; of_integers--)
    OXR_EACH (step, self->program->steps) {
      if (trials == MOST_CASTS_TRIED || !rounds(self, step) ||
          oxr_is_integer(self->scope->links[oxr_operand(step, 0)].natural.dtype) != of_integers)
        continue;
      int position = (int)self->suspects.count;
      OXR_PUSH(self->arena, self->suspects, (suspect){step->outputs.items[0], step});
      if (!of_integers && !is_amplified(self, position)) continue;
      bool harm;
      trials++;
      OXR_TRY(try_cast(self, position, &harm));
      if (harm) OXR_PUSH(self->arena, guilty, position);
    }
  return guilty.count ? blame(self, &guilty, OXR_WHY_CAST_ROUNDS) : OXR_OK;
}

static oxr_status blame_origins(search *self) {
  double error = find_worst_output(self);
  if (error <= OXR_BEYOND_ROUNDING) return OXR_OK;
  self->least_effect = fmax(OXR_BEYOND_ROUNDING, SHARE_OF_ERROR * fmin(error, 1));
  OXR_NEW(self->arena, self->distances, self->program->values.count);
  OXR_TRY(blame_constants(self));
  return blame_casts(self);
}

oxr_status oxr_blame_origins(oxr_scope *scope) {
  if (scope->locator->job->options->fixed_tolerance) return OXR_OK;
  oxr_arena arena = {0};
  oxr_status status = blame_origins(&(search){scope, &arena, scope->candidate.program});
  oxr_arena_free(&arena);
  return status;
}
