/* The parts among which the search chooses, in the order in which they are likely to matter. Only
 * the speed of the search rests on that order; the result is measured. */
#include "base/sort.h"
#include "jobs/precision/narrowing.h"

#include <math.h>

/* A node that amplifies rounding is cured only with exact inputs, so its producers get this share
 * of its suspicion. */
static const double PASSED_BACK = 0.25;
/* The suspicion of a node that reads a constant which the type cannot hold, such as 1e-12. */
static const double LOST_CONSTANT = 0.005;
/* An error may grow by this factor in a node without making the node suspect. */
static const double USUAL_GROWTH = 4;
/* A node with a hundredth of all weights has to be twice as suspect. */
static const double WEIGHT_PENALTY = 100;

typedef struct part {
  int root;
  double suspicion, weights;
} part;

static int likeliest_first(const void *left, const void *right) {
  const part *a = left, *b = right;
  return a->suspicion != b->suspicion ? (a->suspicion < b->suspicion ? 1 : -1) : a->root - b->root;
}

static double own_suspicion(const oxr_narrowing *self, const oxr_step *step) {
  double suspicion = fmax(oxr_step_error(step, self->local), 0), before = 0;
  OXR_EACH (input, step->inputs) {
    if (*input < 0) continue;
    before = fmax(before, self->accumulated[*input]);
    if (oxr_fit_of(self, *input) >= OXR_UNDERFLOWS && !oxr_is_usable_epsilon(self, step, *input))
      suspicion = fmax(suspicion, LOST_CONSTANT);
  }
  if (isfinite(before))
    suspicion = fmax(suspicion, oxr_step_error(step, self->accumulated) - USUAL_GROWTH * before);
  return fmin(suspicion, 1);
}

/* Puts a step that may be narrow into the part of `*first`, or makes it the first. */
static void join(const oxr_narrowing *self, int *parents, int *first, int step) {
  if (step < 0 || self->roles[step] != OXR_MAY_NARROW) return;
  if (*first < 0) *first = step;
  int root = oxr_root_of(parents, *first);
  parents[oxr_root_of(parents, step)] = root;
}

/* Joins the producer and consumers of an out-of-range tensor into one part, since both ends need
 * float32. They may be in different graphs, or on different turns. */
static void join_around_out_of_range(const oxr_narrowing *self, int *parents) {
  const oxr_program *program = self->program;
  for (int id = 0; id < (int)program->values.count; id++) {
    const oxr_value *value = oxr_value_at(program, id);
    if (value->constant || oxr_fit_of(self, id) == OXR_FITS) continue;
    int first = -1;
    OXR_EACH (source, self->baseline->nest->sources[id])
      if (oxr_fit_of(self, *source) != OXR_FITS)
        join(self, parents, &first, oxr_value_at(program, *source)->producer);
    OXR_EACH (consumer, value->consumers) join(self, parents, &first, *consumer);
  }
}

static oxr_status rank(oxr_narrowing *self, oxr_arena *arena) {
  const oxr_program *program = self->program;
  size_t count = program->steps.count;
  int *parents, *positions;
  double *passed, all_weights = 1;
  part *parts;
  OXR_NEW(arena, parents, count);
  OXR_NEW(arena, positions, count);
  OXR_NEW(arena, passed, count);
  OXR_NEW(arena, parts, count);
  for (size_t i = 0; i < count; i++) parents[i] = parts[i].root = (int)i;
  join_around_out_of_range(self, parents);
  for (size_t i = count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[i];
    if (self->roles[i] != OXR_MAY_NARROW) continue;
    part *own = &parts[oxr_root_of(parents, (int)i)];
    double suspicion = fmax(own_suspicion(self, step), passed[i]);
    own->suspicion = fmax(own->suspicion, suspicion);
    OXR_EACH (input, step->inputs) {
      const oxr_value *value = *input < 0 ? NULL : oxr_value_at(program, *input);
      double bytes = value && value->constant ? (double)value->constant->size : 0;
      own->weights += bytes;
      all_weights += bytes;
      /* If the node's own result is out of range, its inputs are not to blame. */
      if (!value || oxr_fit_of(self, *input) != OXR_FITS ||
          oxr_fit_of(self, step->outputs.items[0]) >= OXR_UNDERFLOWS)
        continue;
      OXR_EACH (source, self->baseline->nest->sources[*input]) {
        int producer = oxr_value_at(program, *source)->producer;
        if (producer >= 0) passed[producer] = fmax(passed[producer], PASSED_BACK * suspicion);
      }
    }
  }
  oxr_search *search = &self->search;
  search->count = search->first_guess = 0;
  for (size_t i = 0; i < count; i++) {
    if (self->roles[i] != OXR_MAY_NARROW || parents[i] != (int)i) continue;
    part each = parts[i];
    if (each.suspicion < 1) each.suspicion /= 1 + WEIGHT_PENALTY * each.weights / all_weights;
    search->first_guess += each.suspicion >= 1;
    parts[search->count++] = each;
  }
  oxr_sort(parts, search->count, sizeof *parts, likeliest_first);
  for (size_t i = 0; i < search->count; i++) positions[parts[i].root] = (int)i;
  oxr_ids by_depth = {0};
  for (size_t i = 0; i < count; i++)
    if (self->roles[i] == OXR_MAY_NARROW && parents[i] == (int)i)
      OXR_PUSH(self->baseline->arena, by_depth, positions[i]);
  search->by_depth = by_depth.items;
  for (size_t i = 0; i < count; i++)
    self->parts[i] =
        self->roles[i] == OXR_MAY_NARROW ? positions[oxr_root_of(parents, (int)i)] : -1;
  return OXR_OK;
}

oxr_status oxr_rank_parts(oxr_narrowing *self) {
  oxr_arena arena = {0};
  oxr_status status = rank(self, &arena);
  oxr_arena_free(&arena);
  return status;
}
