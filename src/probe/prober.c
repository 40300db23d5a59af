/* Runs one probe on every side, and decides whether it stands out. */
#include "probe/prober.h"

#include "data/constants.h"
#include "data/uses.h"
#include "data/windows.h"
#include "tensor/describe.h"
#include "tolerance/outputs.h"

#include <float.h>

/* A probe stands out if it differs this many times more than is known to be harmless, and by more
 * than the smallest fault that matters: in the outputs, or inside. */
static const double STANDS_OUT = 6, LEAST_DISTANCE = 1e-4, LEAST_INNER_ERROR = 1e-3;

/* Examining costs as much as the job did on its first inputs. A probe that breaks a side or passes
 * a goal is seldom examined in vain, and may go on to the second number. */
enum { MOST_EXAMINED = 2, MOST_EXAMINED_IF_SURE = 5 };
enum { MOST_NUMBERS = 16 };
/* A run holds about so many of its largest tensors at once. */
enum { LIVE_TENSORS = 8 };
/* A probe costs one of --probes, or more if it moves many more bytes than the first inputs did.
 * Reading weights, and a run's fixed costs, count as this share and this many bytes. */
static const double WEIGHT_SHARE = 0.25, OVERHEAD_BYTES = 4e6;

/* What a loop computes is not among the bytes that are known. */
enum { LOOP_COST = 5 };

static void free_arena(void *arena) { oxr_arena_free(arena); }

oxr_status oxr_open_prober(oxr_prober *prober) {
  const oxr_program *program = prober->start->program;
  prober->budget = (double)prober->job->options->probes;
  for (size_t i = 0; i < program->values.count; i++) {
    const oxr_value *value = &program->values.items[i];
    if (value->constant) prober->weights += (double)value->constant->size;
    if (value->is_fixed) continue;
    prober->activations += (double)prober->sizes[i];
    prober->largest = fmax(prober->largest, (double)prober->sizes[i]);
  }
  OXR_EACH (step, program->steps) prober->has_loop |= step->is_live && oxr_has_loop(step->node);
  OXR_NEW(prober->arena, prober->was_sound, program->outputs.count);
  OXR_NEW(prober->arena, prober->weak_arena, 1);
  OXR_TRY(oxr_defer(prober->arena, free_arena, prober->weak_arena));
  return oxr_find_domains(prober->arena, prober->start, &prober->domains, prober->job->error);
}

oxr_status oxr_add_side(oxr_prober *prober, const oxr_job_context *job, const oxr_program *program,
                        oxr_engine_settings settings, oxr_probe_side **side) {
  OXR_NEED(*side = OXR_APPEND(prober->arena, prober->sides));
  return oxr_open_trial(prober->arena, job, program, settings, &(*side)->trial);
}

int oxr_input_of(const oxr_prober *prober, const oxr_probe_side *side, size_t feed) {
  return side->inputs.count ? side->inputs.items[feed] : prober->start->feeds.items[feed].value;
}

/* Returns the domain of the input whose elements a threshold measures, or NULL. */
static oxr_input_domain *domain_at(const oxr_prober *self, size_t side,
                                   const oxr_threshold *threshold) {
  const oxr_probe_side *own = &self->sides.items[side];
  int source = threshold->measure == OXR_OF_LENGTH
                   ? -1
                   : oxr_source_of(own->trial.segment.program, threshold->value);
  for (size_t i = 0; source >= 0 && i < self->start->feeds.count; i++)
    if (oxr_input_of(self, own, i) == source) return &self->domains[i];
  return NULL;
}

static oxr_status add_number(oxr_prober *self, oxr_input_domain *domain, double number) {
  OXR_EACH (each, domain->numbers)
    if (*each == number) return OXR_OK;
  if (domain->numbers.count < MOST_NUMBERS && number >= domain->lowest && number <= domain->largest)
    OXR_PUSH(self->arena, domain->numbers, number);
  return OXR_OK;
}

oxr_status oxr_aim_ids_at(oxr_prober *prober, double number) {
  for (size_t i = 0; i < prober->start->feeds.count; i++)
    if (prober->domains[i].kind == OXR_IDS && number == floor(number))
      OXR_TRY(add_number(prober, &prober->domains[i], number));
  return OXR_OK;
}

bool oxr_is_out_of_reach(const oxr_prober *prober, size_t side, const oxr_threshold *threshold) {
  const oxr_input_domain *domain = domain_at(prober, side, threshold);
  return domain && (domain->kind == OXR_IDS || domain->kind == OXR_MASK) &&
         (threshold->number >= domain->largest || threshold->number <= domain->lowest);
}

oxr_status oxr_aim_at(oxr_prober *prober, size_t side, const oxr_threshold *threshold) {
  oxr_input_domain *domain = domain_at(prober, side, threshold);
  if (domain) return add_number(prober, domain, threshold->number);
  double number = fabs(threshold->number);
  bool known = false;
  OXR_EACH (each, prober->lengths) known |= (double)*each == number;
  if (!known && number == floor(number) && number < OXR_LARGEST_SIZE_TRIED &&
      !oxr_node_is(threshold->step->node, "Cast Clip"))
    OXR_PUSH(prober->arena, prober->lengths, (int64_t)number);
  return OXR_OK;
}

oxr_status oxr_keep_probe(oxr_arena *arena, const oxr_probe *probe, oxr_probe *copy) {
  const oxr_probe original = *probe;
  oxr_input_search *inputs = &copy->inputs;
  *copy = original;
  inputs->feeds = (oxr_feeds){0};
  inputs->dims = (oxr_free_dims){0};
  inputs->assumptions = (oxr_names){0};
  OXR_NEED(copy->account = oxr_format(arena, "%s", original.account));
  if (original.setting) OXR_NEED(copy->setting = oxr_format(arena, "%s", original.setting));
  OXR_EACH (feed, original.inputs.feeds) {
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(feed->tensor)));
    OXR_PUSH(arena, inputs->feeds, *feed);
  }
  OXR_EACH (dim, original.inputs.dims) {
    oxr_free_dim own = *dim;
    OXR_NEED(own.name = oxr_format(arena, "%s", dim->name));
    OXR_PUSH(arena, inputs->dims, own);
  }
  OXR_EACH (line, original.inputs.assumptions) {
    const char *own = oxr_format(arena, "%s", *line);
    OXR_NEED(own);
    OXR_PUSH(arena, inputs->assumptions, own);
  }
  return OXR_OK;
}

/* One side's run on a probe. */
typedef struct side_run {
  oxr_feeds feeds;
  oxr_attempt attempt;
  bool takes_it; /* the side's inputs can hold the probe, and the run ended by itself */
} side_run;

static oxr_status run_side(const oxr_prober *self, oxr_arena *arena, oxr_probe_side *side,
                           const oxr_feeds *feeds, bool is_small, side_run *run) {
  *run = (side_run){.attempt.outcome = OXR_REFUSED};
  for (size_t i = 0; i < feeds->count; i++) {
    oxr_feed feed = {oxr_input_of(self, side, i), feeds->items[i].tensor};
    if (feed.value < 0) continue;
    const oxr_type *declared = oxr_value_at(side->trial.segment.program, feed.value)->declared;
    const oxr_tensor_type *type = oxr_declared_tensor(declared);
    if (!oxr_fits_shape(declared, feed.tensor)) return OXR_OK;
    if (type && type->dtype && type->dtype != feed.tensor->dtype) {
      oxr_tensor *converted = oxr_tensor_convert(feed.tensor, (oxr_dtype)type->dtype);
      OXR_TRY(oxr_tensor_keep(arena, converted));
      if (oxr_is_integer(converted->dtype) && oxr_count_beyond(feed.tensor, converted, 0, 0).count)
        return OXR_OK;
      feed.tensor = converted;
    }
    OXR_PUSH(arena, run->feeds, feed);
  }
  OXR_TRY(oxr_run_trial(&side->trial, arena, &run->feeds, is_small, &run->attempt));
  run->takes_it = run->attempt.outcome != OXR_OVER_BUDGET && run->attempt.outcome != OXR_REFUSED;
  return OXR_OK;
}

static const oxr_tensor *output_of(const oxr_prober *self, size_t side, const side_run *runs,
                                   size_t position) {
  const oxr_probe_side *own = &self->sides.items[side];
  const oxr_ids *outputs = own->outputs.count ? &own->outputs : &self->start->program->outputs;
  return oxr_trial_value(&own->trial, &runs[side].feeds, &runs[side].attempt,
                         outputs->items[position]);
}

static bool is_sound(const oxr_tensor *output) { return output->count && oxr_is_finite(output); }

/* Returns the distance of a side's worst output. Sets `*breaks` if it fails or has another shape.
 */
static double distance_of(const oxr_prober *self, size_t side, const side_run *runs, bool *breaks) {
  double worst = 0;
  *breaks = runs[side].attempt.outcome;
  for (size_t i = 0; !*breaks && i < self->start->program->outputs.count; i++) {
    const oxr_tensor *expected = output_of(self, 0, runs, i), *got = output_of(self, side, runs, i);
    if (!expected || !got) continue;
    *breaks = !oxr_same_shape(oxr_shape_of(expected), oxr_shape_of(got));
    double distance = oxr_output_distance(expected, got);
    if (self->least_scale > 0 && distance > 0 && isfinite(distance) && oxr_is_float(got->dtype))
      distance = fmin(distance, oxr_compare(expected, got, OXR_FOR_JUDGEMENT).largest_difference /
                                    self->least_scale);
    worst = fmax(worst, distance);
  }
  return *breaks ? INFINITY : worst;
}

static double error_at(const oxr_prober *self, const oxr_watch *watch, const side_run *runs) {
  const oxr_tensor *tensors[2];
  for (size_t side = 0; side < 2; side++)
    tensors[side] = oxr_trial_value(&self->sides.items[side].trial, &runs[side].feeds,
                                    &runs[side].attempt, watch->values[side]);
  return tensors[0] && tensors[1] ? oxr_output_error(tensors[0], tensors[1]) : 0;
}

static bool differs_inside(const oxr_prober *self, const side_run *runs) {
  OXR_EACH (watch, self->watches)
    if (error_at(self, watch, runs) > fmax(STANDS_OUT * watch->usual, LEAST_INNER_ERROR))
      return true;
  return false;
}

/* Measures a goal's tensor: its length, or the range of its elements. */
static oxr_summary measure(const oxr_prober *self, const oxr_goal *goal, const side_run *runs) {
  const oxr_threshold *threshold = &goal->threshold;
  const side_run *run = &runs[goal->side];
  const oxr_tensor *tensor = oxr_trial_value(&self->sides.items[goal->side].trial, &run->feeds,
                                             &run->attempt, threshold->value);
  if (!tensor || !oxr_is_real(tensor->dtype)) return (oxr_summary){NAN, NAN};
  if (threshold->measure != OXR_OF_LENGTH) return oxr_summarize(tensor);
  int64_t axis = threshold->axis + (threshold->axis < 0 ? (int64_t)tensor->rank : 0);
  double length = axis >= 0 && axis < (int64_t)tensor->rank ? (double)tensor->dims[axis] : NAN;
  return (oxr_summary){length, length};
}

static oxr_status run_first_inputs(oxr_prober *self, oxr_arena *scratch) {
  side_run *runs;
  OXR_NEW(scratch, runs, self->sides.count);
  bool is_small = LIVE_TENSORS * self->largest <= (double)self->job->options->memory / 2, breaks;
  for (size_t side = 0; side < self->sides.count; side++) {
    oxr_probe_side *own = &self->sides.items[side];
    OXR_TRY(run_side(self, scratch, own, &self->start->feeds, is_small, &runs[side]));
    if (runs[0].attempt.outcome) return OXR_OK;
    own->usual = side ? distance_of(self, side, runs, &breaks) : 0;
  }
  for (size_t i = 0; i < self->start->program->outputs.count; i++)
    self->was_sound[i] = output_of(self, 0, runs, i) && is_sound(output_of(self, 0, runs, i));
  OXR_EACH (watch, self->watches) watch->usual = error_at(self, watch, runs);
  OXR_EACH (goal, self->goals) {
    oxr_summary range = measure(self, goal, runs);
    double number = goal->threshold.number;
    bool below =
        goal->threshold.measure == OXR_OF_ELEMENTS && number <= range.min && number < range.max;
    goal->direction = below ? -1 : 1;
    goal->first = goal->best = below ? -range.min : range.max;
    goal->group = -1;
    goal->is_dropped |= !(goal->first <= goal->direction * number);
  }
  self->is_ready = true;
  return OXR_OK;
}

static oxr_status want(oxr_prober *self, size_t side, int value) {
  oxr_segment *segment = &self->sides.items[side].trial.segment;
  return oxr_producer(segment->program, value)
             ? oxr_ids_add_once(self->arena, &segment->wanted, value)
             : OXR_OK;
}

oxr_status oxr_start_probing(oxr_prober *prober) {
  /* A run is stopped at half of the budget, but only after the node that passes it. */
  if (prober->largest > (double)prober->job->options->memory / 2) return OXR_OK;
  OXR_EACH (goal, prober->goals) {
    OXR_TRY(oxr_defer(prober->arena, free_arena, &goal->best_arena));
    OXR_TRY(want(prober, goal->side, goal->threshold.value));
  }
  OXR_EACH (watch, prober->watches)
    for (size_t side = 0; side < 2; side++) OXR_TRY(want(prober, side, watch->values[side]));
  oxr_arena scratch = {0};
  oxr_status status = run_first_inputs(prober, &scratch);
  oxr_arena_free(&scratch);
  return status;
}

/* Measures every goal on a probe. Sets `*passes` if that is the first to reach one. */
static oxr_status track_goals(oxr_prober *self, const oxr_probe *probe, const side_run *runs,
                              bool *passes) {
  OXR_EACH (goal, self->goals) {
    if (goal->is_dropped) continue;
    oxr_summary range = measure(self, goal, runs);
    goal->latest = goal->direction > 0 ? range.max : -range.min;
    if (!(goal->latest > goal->best)) continue;
    bool was_reached = oxr_is_reached(goal);
    goal->best = goal->latest;
    *passes |= !was_reached && oxr_is_reached(goal) && !goal->is_detour;
    oxr_arena arena = {0};
    oxr_status status = oxr_keep_probe(&arena, probe, &goal->best_probe);
    oxr_arena_free(&goal->best_arena);
    goal->best_arena = arena;
    OXR_TRY(status);
  }
  return OXR_OK;
}

/* Whether the probe is the first with an id that only one side treats specially. What that changes
 * in the outputs may be less than a quantized model's usual loss. */
static bool has_lone_id(oxr_prober *self, const oxr_probe *probe) {
  bool found = false;
  for (size_t i = 0; i < probe->inputs.feeds.count; i++) {
    const oxr_tensor *ids = probe->inputs.feeds.items[i].tensor;
    OXR_EACH (id, self->lone_ids)
      for (size_t k = 0; self->domains[i].kind == OXR_IDS && k < ids->count; k++) {
        if (oxr_tensor_at(ids, k) != *id) continue;
        found = true;
        *id = NAN;
      }
  }
  return found;
}

static oxr_status examine(oxr_prober *self, const oxr_probe *probe, bool is_sure) {
  if (self->examined >= (is_sure ? MOST_EXAMINED_IF_SURE : MOST_EXAMINED)) return OXR_OK;
  self->examined++;
  return self->examine(self->context, probe, &self->found);
}

static oxr_status compare_sides(oxr_prober *self, const oxr_probe *probe, const side_run *runs,
                                bool passes_goal) {
  for (size_t side = 1; side < self->sides.count && !self->found; side++) {
    oxr_probe_side *own = &self->sides.items[side];
    if (!runs[side].takes_it || isinf(own->usual) || (runs[side].attempt.outcome && own->is_strict))
      continue;
    bool breaks;
    double distance = distance_of(self, side, runs, &breaks);
    if (probe->is_degenerate && isfinite(distance)) continue;
    bool stands_out = distance > fmax(STANDS_OUT * own->usual, LEAST_DISTANCE) &&
                      !(own->is_lossy && probe->is_extreme);
    if (breaks || (passes_goal && own->is_lossy) ||
        (stands_out && distance >= OXR_PLAIN_DISTANCE)) {
      if (isfinite(distance) && stands_out && !passes_goal) own->usual = distance;
      return examine(self, probe, breaks || passes_goal);
    }
    /* A little more loss on another input is chance. So may a little more rounding be, so a probe
     * that also differs inside comes first. */
    if (own->is_lossy) continue;
    bool inside = passes_goal || differs_inside(self, runs);
    distance = fmax(distance, DBL_MIN);
    if (!(stands_out || inside) ||
        (inside == self->weak_is_inside ? distance <= self->weak_distance : !inside))
      continue;
    self->weak_is_inside = inside;
    self->weak_distance = distance;
    oxr_arena_free(self->weak_arena);
    OXR_TRY(oxr_keep_probe(self->weak_arena, probe, &self->weak));
  }
  return OXR_OK;
}

/* Estimates how many times larger a probe's tensors are than those of the first inputs. */
static double growth_of(const oxr_prober *self, const oxr_probe *probe) {
  double growth = 0;
  for (size_t i = 0; i < self->start->feeds.count; i++)
    growth = fmax(growth, (double)OXR_MAX(probe->inputs.feeds.items[i].tensor->count, 1) /
                              (double)OXR_MAX(self->start->feeds.items[i].tensor->count, 1));
  return growth;
}

oxr_status oxr_try_probe(oxr_prober *prober, oxr_arena *scratch, const oxr_probe *probe,
                         bool *ran) {
  double growth = growth_of(prober, probe), memory = (double)prober->job->options->memory / 2,
         fixed = WEIGHT_SHARE * prober->weights + OVERHEAD_BYTES,
         cost = fmax(1, (growth * prober->activations + fixed) / (prober->activations + fixed));
  if (prober->has_loop && prober->activations > OVERHEAD_BYTES) cost *= LOOP_COST;
  *ran = false;
  OXR_EACH (goal, prober->goals) goal->latest = NAN;
  if (prober->found || cost > prober->budget || growth * prober->largest > memory) return OXR_OK;
  bool fit = true;
  for (size_t i = 0; fit && i < probe->inputs.dims.count; i++)
    if (probe->inputs.dims.items[i].size < prober->start->dims.items[i].size &&
        probe->inputs.dims.items[i].meaning != OXR_BATCH)
      OXR_TRY(oxr_windows_fit(prober->start->program, &probe->inputs.feeds, &fit));
  if (!fit) return OXR_OK;
  /* Attention grows with the square of a length. */
  bool is_small = LIVE_TENSORS * prober->largest * growth * fmax(growth, 1) <= memory, sound = true,
       passes_goal = false;
  side_run *runs;
  OXR_NEW(scratch, runs, prober->sides.count);
  OXR_TRY(run_side(prober, scratch, prober->sides.items, &probe->inputs.feeds, is_small, runs));
  prober->budget -= runs->attempt.outcome ? 1 : cost;
  if (runs->attempt.outcome) return OXR_OK;
  prober->tried++;
  for (size_t i = 0; i < prober->start->program->outputs.count; i++)
    sound &= !prober->was_sound[i] || is_sound(output_of(prober, 0, runs, i));
  if (!sound)
    return prober->examines_nan && probe->changes_flag ? examine(prober, probe, true) : OXR_OK;
  *ran = true;
  for (size_t side = 1; side < prober->sides.count; side++) {
    runs[side].attempt.outcome = OXR_REFUSED;
    if (isfinite(prober->sides.items[side].usual))
      OXR_TRY(run_side(prober, scratch, &prober->sides.items[side], &probe->inputs.feeds, is_small,
                       &runs[side]));
  }
  OXR_TRY(track_goals(prober, probe, runs, &passes_goal));
  return compare_sides(prober, probe, runs, has_lone_id(prober, probe) || passes_goal);
}

oxr_status oxr_finish_probing(oxr_prober *prober) {
  return !prober->found && prober->weak_distance > 0 ? examine(prober, &prober->weak, false)
                                                     : OXR_OK;
}
