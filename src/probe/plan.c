/* Chooses the probes: flags, sizes and patterns of values, and then a search towards each goal. */
#include "data/constants.h"
#include "probe/prober.h"
#include "probe/splits.h"

/* A length that is past the usual windows and chunks, and a multiple of none. */
enum { LONG_LENGTH = 67 };
/* A dimension is also tried so many times larger, while this share of the budget is left. */
enum { LONG_FACTOR = 5, LONG_SHARE = 4 };
/* In samples, a minute of speech. */
enum { LONGEST_SOUND = 1 << 20 };
enum { MOST_LENGTHS = 4, MOST_FLAG_VALUES = 6, MOST_GOALS_SEARCHED = 4, MOST_STALLS = 8 };
/* A search ends this far past its threshold, where the difference is plain. It does not start if
 * the threshold is so many times further than any pattern came. */
static const double OVERSHOOT = 1.5, HOPELESS = 16;
static const double AT_THE_END = 1e-4;
/* With more activations than this, values are probed on one row. */
static const double MANY_BYTES = 8e6;
/* A classical model is tried on this many rows, in probes of at most so many rows and elements. */
enum { TABLE_ROWS = 2048, MOST_ROWS = 512, MOST_CELLS = 1 << 18 };

typedef struct plan {
  oxr_prober *prober;
  oxr_arena *scratch; /* emptied after each probe */
  oxr_probe first;    /* what the patterns change */
  uint64_t stream;
  double amplified; /* the weak distance at which amplify last gave up */
} plan;

static oxr_status attempt(const plan *self, const oxr_probe *probe, bool *ran) {
  OXR_NEED(probe->account);
  OXR_TRY(oxr_try_probe(self->prober, self->scratch, probe, ran));
  oxr_arena_free(self->scratch);
  return OXR_OK;
}

static bool is_over(const plan *self) { return self->prober->found || self->prober->budget < 1; }

static const char *name_of(const plan *self, const oxr_feed *feed) {
  return oxr_value_at(self->prober->start->program, feed->value)->name;
}

static oxr_status try_flag_value(const plan *self, size_t position, double number) {
  oxr_probe probe = {self->first.inputs, .changes_flag = true};
  probe.inputs.feeds = (oxr_feeds){0};
  OXR_EACH (feed, self->first.inputs.feeds) OXR_PUSH(self->scratch, probe.inputs.feeds, *feed);
  oxr_feed *feed = &probe.inputs.feeds.items[position];
  oxr_tensor *tensor = oxr_tensor_like(feed->tensor, feed->tensor->dtype);
  OXR_TRY(oxr_tensor_keep(self->scratch, tensor));
  oxr_encode(tensor->dtype, tensor->data, 0, 1, &number);
  feed->tensor = tensor;
  oxr_text text = {.arena = self->scratch};
  oxr_text_safe(&text, name_of(self, feed));
  oxr_text_add(&text, tensor->dtype != OXR_BOOL ? " = %.0f" : number ? " true" : " false", number);
  probe.account = probe.setting = oxr_text_string(&text);
  bool ran;
  return attempt(self, &probe, &ran);
}

/* Tries each number that the graph compares a flag with, and another on either side of it. */
static oxr_status try_flag(const plan *self, size_t position) {
  const oxr_input_domain *domain = &self->prober->domains[position];
  double own = oxr_tensor_at(self->first.inputs.feeds.items[position].tensor, 0);
  OXR_VECTOR(double) numbers = {0};
  OXR_EACH (number, domain->numbers) {
    OXR_PUSH(self->prober->arena, numbers, *number);
    OXR_PUSH(self->prober->arena, numbers, *number > 1 ? floor(*number / 2) : *number - 1);
    OXR_PUSH(self->prober->arena, numbers, *number + 1);
  }
  const double plain[] = {own == 0, 0x1p31 + 1, -1};
  for (size_t i = 0; !domain->numbers.count && i < OXR_COUNT(plain); i++)
    OXR_PUSH(self->prober->arena, numbers, plain[i]);
  size_t tried = 0;
  OXR_EACH (number, numbers) {
    bool is_new = *number != own && *number >= domain->lowest && *number <= domain->largest;
    for (const double *earlier = numbers.items; earlier < number; earlier++)
      is_new &= *earlier != *number;
    if (is_new && tried++ < MOST_FLAG_VALUES) OXR_TRY(try_flag_value(self, position, *number));
  }
  return OXR_OK;
}

/* Makes a probe of other sizes. Leaves its account NULL if such inputs are too large. */
static oxr_status resize(const plan *self, oxr_arena *arena, const oxr_ids *group, int64_t size,
                         oxr_probe *probe) {
  const oxr_prober *prober = self->prober;
  oxr_free_dims dims;
  OXR_TRY(oxr_resize(arena, &self->first.inputs.dims, group, size, &dims));
  *probe = (oxr_probe){.is_resized = true};
  double growth =
      (double)size / (double)OXR_MAX(self->first.inputs.dims.items[group->items[0]].size, 1);
  if (growth * prober->largest > (double)prober->job->options->memory) return OXR_OK;
  oxr_status status =
      oxr_resize_inputs(arena, prober->job, prober->start, &dims, 0, &probe->inputs);
  if (status) return oxr_is_refusal(status) ? OXR_OK : status;
  oxr_text text = {.arena = arena};
  oxr_text_sizes(&text, &dims, group);
  OXR_NEED(probe->account = probe->setting = oxr_text_string(&text));
  return OXR_OK;
}

static int64_t largest_size(const oxr_free_dim *dim) {
  return dim->meaning == OXR_SAMPLES ? LONGEST_SOUND : OXR_LARGEST_SIZE_TRIED;
}

/* Tries a group of dimensions at one size, and learns how each goal follows them. */
static oxr_status try_size(const plan *self, const oxr_ids *group, int64_t size, bool *ran) {
  const oxr_free_dim *dim = &self->first.inputs.dims.items[group->items[0]];
  oxr_probe probe;
  *ran = false;
  if (size < 1 || size == dim->size || size > largest_size(dim) || is_over(self)) return OXR_OK;
  OXR_TRY(resize(self, self->scratch, group, size, &probe));
  if (probe.account) OXR_TRY(attempt(self, &probe, ran));
  OXR_EACH (goal, self->prober->goals) {
    double slope = (goal->latest - goal->first) / (double)(size - dim->size);
    if (!*ran || goal->is_dropped || !(slope > goal->slope)) continue;
    goal->slope = slope;
    goal->group = dim->group;
  }
  return OXR_OK;
}

/* Returns the least size from `size` on that the dimension is likely to take. */
static int64_t fitting_size(const oxr_free_dim *dim, int64_t size) {
  return oxr_is_spatial(dim) ? (size + OXR_SIDE_STEP - 1) / OXR_SIDE_STEP * OXR_SIDE_STEP : size;
}

static oxr_status try_sizes_of(const plan *self, const oxr_ids *group) {
  const oxr_free_dim *dim = &self->first.inputs.dims.items[group->items[0]];
  bool moved, ran;
  /* A smaller image costs less. */
  OXR_TRY(try_size(self, group,
                   oxr_may_be_one(dim) ? oxr_nearby_size(dim) : fitting_size(dim, dim->size / 2),
                   &moved));
  if (!moved) OXR_TRY(try_size(self, group, 2 * dim->size, &moved));
  if (oxr_may_be_one(dim)) OXR_TRY(try_size(self, group, 1, &ran));
  self->prober->all_sizes_moved &= !is_over(self);
  if (!moved || dim->meaning == OXR_BATCH) return OXR_OK;
  if (oxr_is_spatial(dim)) {
    /* One of these stays odd however often it is halved, by rounding down or up. */
    OXR_TRY(try_size(self, group, fitting_size(dim, dim->size / 2) - 1, &ran));
    return try_size(self, group, fitting_size(dim, dim->size / 2) + 1, &ran);
  }
  if (dim->size < LONG_LENGTH) OXR_TRY(try_size(self, group, LONG_LENGTH, &ran));
  /* Pass the graph's lengths from the shortest on, until the model refuses one. */
  int64_t passed = dim->size - 1;
  ran = true;
  for (int turn = 0; turn < MOST_LENGTHS && ran; turn++) {
    int64_t next = INT64_MAX;
    OXR_EACH (length, self->prober->lengths)
      if (*length > passed) next = OXR_MIN(next, *length);
    if (next == INT64_MAX) break;
    if (!turn) OXR_TRY(try_size(self, group, 2 * next, &ran));
    OXR_TRY(try_size(self, group, (passed = next) + 1, &ran));
  }
  return OXR_OK;
}

/* Goes on with one row, which is as good for values and costs less. */
static oxr_status take_one_row(plan *self) {
  oxr_prober *prober = self->prober;
  oxr_ids batch;
  oxr_probe probe;
  bool ran = false;
  OXR_TRY(oxr_dims_meaning(prober->arena, &prober->start->dims, OXR_BATCH, &batch));
  if (!batch.count || prober->activations < MANY_BYTES || is_over(self)) return OXR_OK;
  OXR_TRY(resize(self, prober->arena, &batch, 1, &probe));
  if (probe.account) OXR_TRY(attempt(self, &probe, &ran));
  probe.setting = NULL;
  if (ran) self->first = probe;
  return OXR_OK;
}

static oxr_status try_pattern(plan *self, const oxr_probe *from, const oxr_pattern *pattern) {
  oxr_probe probe;
  oxr_ids changed;
  oxr_names names = {0};
  bool ran;
  if (pattern->is_extreme && self->prober->skips_extremes) return OXR_OK;
  OXR_TRY(oxr_keep_probe(self->scratch, from, &probe));
  OXR_TRY(oxr_apply_pattern(self->scratch, pattern, self->prober->domains,
                            self->stream = oxr_mix(self->stream, 1), &probe.inputs.feeds,
                            &changed));
  if (!changed.count) return OXR_OK;
  OXR_EACH (position, changed)
    OXR_PUSH(self->scratch, names, name_of(self, &probe.inputs.feeds.items[*position]));
  oxr_text text = {.arena = self->scratch};
  if (probe.setting) oxr_text_add(&text, "%s, and ", probe.setting);
  oxr_text_list(&text, &names, 2);
  oxr_text_add(&text, " %s", pattern->account);
  probe.account = oxr_text_string(&text);
  probe.is_resized = false;
  probe.is_extreme |= pattern->is_extreme;
  probe.is_degenerate |= pattern->is_degenerate;
  OXR_TRY(attempt(self, &probe, &ran));
  OXR_EACH (goal, self->prober->goals) goal->follows_values |= ran && goal->latest > goal->first;
  return OXR_OK;
}

static oxr_status read_classical_models(const oxr_prober *prober, oxr_split_search *search) {
  OXR_EACH (side, prober->sides) {
    const oxr_program *program = side->trial.segment.program;
    oxr_ids inputs = {0};
    if (search->model_count == OXR_COUNT(search->models) ||
        (search->model_count && program == prober->start->program))
      continue;
    for (size_t i = 0; i < prober->start->feeds.count; i++)
      OXR_PUSH(prober->arena, inputs, oxr_input_of(prober, side, i));
    OXR_TRY(oxr_add_split_model(prober->arena, search, program, inputs));
  }
  return OXR_OK;
}

/* Makes a probe with as many rows as the model takes and one probe pays for. */
static oxr_status add_rows(const plan *self, oxr_probe *probe) {
  const oxr_prober *prober = self->prober;
  oxr_ids batch;
  size_t cells = 1;
  OXR_TRY(oxr_dims_meaning(prober->arena, &prober->start->dims, OXR_BATCH, &batch));
  /* A vector of texts or categories has a row for each element. */
  if (!batch.count)
    OXR_TRY(oxr_dims_meaning(prober->arena, &prober->start->dims, OXR_SEQUENCE, &batch));
  OXR_EACH (feed, prober->start->feeds) cells += feed->tensor->count;
  probe->account = NULL;
  if (batch.count) {
    double rows = (double)prober->start->dims.items[batch.items[0]].size *
                  fmin((double)MOST_CELLS / (double)cells, MANY_BYTES / (prober->activations + 1));
    OXR_TRY(resize(self, prober->arena, &batch, (int64_t)fmax(fmin(rows, MOST_ROWS), 1), probe));
  }
  if (!probe->account) *probe = (oxr_probe){*prober->start, ""};
  probe->is_resized = false;
  return OXR_OK;
}

/* Tries a classical model's categories and splits, with at most half the budget. Missing values get
 * probes of their own, since one that reaches an output voids the whole probe. */
static oxr_status try_tables(plan *self) {
  oxr_prober *prober = self->prober;
  oxr_split_search search = {0};
  oxr_probe table, probe;
  OXR_TRY(read_classical_models(prober, &search));
  prober->trees_differ = search.differing.count;
  if (!search.knows_columns && !search.has_missing_values) return OXR_OK;
  OXR_TRY(add_rows(self, &table));
  double reserve = prober->budget / 2;
  bool ran;
  for (int round = 0; search.turn < TABLE_ROWS && prober->budget > reserve && !is_over(self);
       round++) {
    bool omits = search.has_missing_values && round % 2;
    double budget = prober->budget;
    OXR_TRY(oxr_keep_probe(self->scratch, &table, &probe));
    OXR_TRY(oxr_aim_rows(self->scratch, &search, self->stream = oxr_mix(self->stream, 1),
                         !prober->start->given || round >= 2, omits, &probe.inputs.feeds));
    probe.account = oxr_format(self->scratch, "%s%srows %s%s", table.setting ? table.setting : "",
                               table.setting ? ", and " : "",
                               search.all.count ? "at the splits of the trees"
                                                : "across the model's categories and ranges",
                               omits ? ", some values missing" : "");
    OXR_TRY(attempt(self, &probe, &ran));
    if (prober->budget == budget || !search.turn) break;
  }
  return OXR_OK;
}

static double target_of(const oxr_goal *goal) {
  double number = goal->direction * goal->threshold.number;
  return number + (OVERSHOOT - 1) * fmax(fabs(number), number - goal->first);
}

static oxr_status grow_to(const plan *self, const oxr_goal *goal, double measure, bool *ran) {
  oxr_ids group;
  OXR_TRY(oxr_dims_of_group(self->prober->arena, &self->first.inputs.dims, goal->group, &group));
  const oxr_free_dim *dim = &self->first.inputs.dims.items[group.items[0]];
  double size = ceil((double)dim->size + (measure - goal->first) / goal->slope);
  *ran = false;
  return size <= (double)largest_size(dim)
             ? try_size(self, &group, fitting_size(dim, (int64_t)size), ran)
             : OXR_OK;
}

/* Extrapolates to the size that passes a goal: well past it, or else just past it. */
static oxr_status grow_towards(const plan *self, const oxr_goal *goal) {
  bool ran;
  OXR_TRY(grow_to(self, goal, target_of(goal), &ran));
  if (!ran) return grow_to(self, goal, goal->direction * goal->threshold.number + 1, &ran);
  /* A Cast still keeps every other integer. */
  return oxr_node_is(goal->threshold.step->node, "Cast")
             ? grow_to(self, goal, target_of(goal) + 1, &ran)
             : OXR_OK;
}

static oxr_status take_random_step(plan *self, const oxr_probe *from) {
  OXR_TRY(try_pattern(self, from, &oxr_new_block));
  return try_pattern(self, from, &oxr_new_ids);
}

static bool has_gained(const oxr_goal *goal, double before) {
  return (goal->best - before) * HOPELESS > target_of(goal) - before;
}

/* Climbs from the best probe so far, and keeps each step that comes closer. It scales the inputs
 * while that helps much, and then takes random steps. */
static oxr_status climb_towards(plan *self, const oxr_goal *goal) {
  const oxr_pattern *scalings[] = {&oxr_enlarging, &oxr_shrinking};
  for (size_t i = 0; i < OXR_COUNT(scalings); i++)
    for (bool helps = true; helps && goal->best < target_of(goal) && !is_over(self);) {
      double before = goal->best;
      OXR_TRY(try_pattern(self, &goal->best_probe, scalings[i]));
      helps = has_gained(goal, before);
    }
  for (int stalls = 0; stalls < MOST_STALLS && goal->best < target_of(goal) && !is_over(self);) {
    double before = goal->best;
    OXR_TRY(take_random_step(self, &goal->best_probe));
    stalls = has_gained(goal, before) ? 0 : stalls + 1;
  }
  return OXR_OK;
}

/* Looks for values on which the outputs show plainly what a probe has shown a little. */
static oxr_status amplify(plan *self) {
  oxr_prober *prober = self->prober;
  oxr_probe start;
  if (prober->weak_distance <= self->amplified || prober->skips_extremes || is_over(self))
    return OXR_OK;
  OXR_TRY(oxr_keep_probe(prober->arena, &prober->weak, &start));
  for (size_t i = 0; start.setting && i < oxr_pattern_count && !is_over(self); i++)
    OXR_TRY(try_pattern(self, &start, &oxr_patterns[i]));
  for (int stalls = 0; stalls < MOST_STALLS && !is_over(self);) {
    double before = prober->weak_distance;
    OXR_TRY(take_random_step(self, &prober->weak));
    stalls = prober->weak_distance > before ? 0 : stalls + 1;
  }
  self->amplified = prober->weak_distance;
  return OXR_OK;
}

static oxr_status try_long_sizes(const plan *self) {
  oxr_prober *prober = self->prober;
  for (int i = 0; i < (int)prober->start->dims.count && !prober->weak_is_inside; i++) {
    const oxr_free_dim *dim = &self->first.inputs.dims.items[i];
    oxr_ids group;
    bool ran;
    OXR_TRY(oxr_dims_of_group(prober->arena, &prober->start->dims, i, &group));
    if (!group.count || dim->meaning == OXR_BATCH ||
        prober->budget * LONG_SHARE < (double)prober->job->options->probes)
      continue;
    OXR_TRY(try_size(self, &group, LONG_FACTOR * OXR_MAX(dim->size, LONG_LENGTH), &ran));
  }
  return OXR_OK;
}

/* Returns the share of the way to its threshold that the probes have brought a goal. */
static double progress_of(const oxr_goal *goal) {
  return (goal->best - goal->first) / (goal->direction * goal->threshold.number - goal->first);
}

/* Searches for the goals that follow the inputs' values, or else for those that follow a size. */
static oxr_status search_goals(plan *self, bool by_values) {
  oxr_prober *prober = self->prober;
  bool *searched;
  OXR_NEW(prober->arena, searched, prober->goals.count);
  for (int turn = 0; turn < MOST_GOALS_SEARCHED && !is_over(self); turn++) {
    const oxr_goal *nearest = NULL;
    OXR_EACH (goal, prober->goals)
      if (!goal->is_dropped && !searched[goal - prober->goals.items] &&
          goal->best < target_of(goal) && goal->follows_values == by_values &&
          (by_values || goal->group >= 0) && (!nearest || progress_of(goal) > progress_of(nearest)))
        nearest = goal;
    if (!nearest) break;
    searched[nearest - prober->goals.items] = true;
    if (!by_values) OXR_TRY(grow_towards(self, nearest));
    /* What comes just up to its threshold, as a square does to 0, ends there. */
    double progress = progress_of(nearest);
    if (by_values && progress * HOPELESS >= 1 && fabs(progress - 1) > AT_THE_END)
      OXR_TRY(climb_towards(self, nearest));
  }
  return OXR_OK;
}

static oxr_status follow(plan *self) {
  oxr_prober *prober = self->prober;
  bool known;
  OXR_TRY(oxr_learn_dims(prober->arena, prober->job, prober->start, &known));
  self->first = (oxr_probe){*prober->start, ""};
  prober->all_sizes_moved = known;
  for (size_t i = 0; i < prober->start->feeds.count; i++)
    if (prober->domains[i].kind == OXR_FLAG) OXR_TRY(try_flag(self, i));
  if (prober->sides.count == 1 && !prober->goals.count) return OXR_OK;
  OXR_TRY(try_tables(self));
  for (int of_batch = 1; of_batch >= 0; of_batch--) {
    for (int i = 0; i < (int)prober->start->dims.count; i++) {
      oxr_ids group;
      OXR_TRY(oxr_dims_of_group(prober->arena, &prober->start->dims, i, &group));
      if (group.count && (prober->start->dims.items[i].meaning == OXR_BATCH) == of_batch)
        OXR_TRY(try_sizes_of(self, &group));
    }
    if (of_batch) OXR_TRY(take_one_row(self));
  }
  const oxr_probe all_rows = {*prober->start, ""};
  for (const oxr_pattern *each = oxr_patterns; each < oxr_patterns + oxr_pattern_count; each++) {
    bool pads_a_row = each->kind == OXR_MASK || each->kind == OXR_LENGTHS;
    if (!is_over(self)) OXR_TRY(try_pattern(self, pads_a_row ? &all_rows : &self->first, each));
  }
  OXR_TRY(search_goals(self, false));
  if (prober->tries_long_sizes) OXR_TRY(try_long_sizes(self));
  OXR_TRY(amplify(self));
  OXR_TRY(search_goals(self, true));
  OXR_TRY(amplify(self));
  return oxr_finish_probing(prober);
}

oxr_status oxr_run_probes(oxr_prober *prober) {
  oxr_arena scratch = {0};
  plan self = {prober, &scratch, .stream = (uint64_t)prober->job->options->seed};
  oxr_status status = prober->is_ready && prober->budget > 0 ? follow(&self) : OXR_OK;
  oxr_arena_free(&scratch);
  return status;
}
