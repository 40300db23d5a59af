#include "reduce/reducer.h"

/* The values that a set of steps reads are kept, if they fit this share of the budget. */
enum { KEPT_SHARE = 4 };
enum { MOST_TRIALS = 600 };

typedef struct list_test {
  oxr_list_predicate holds;
  void *context;
} list_test;

/* Tries the items without those from `first` to `end`. */
static oxr_status holds_without(list_test test, oxr_arena *scratch, const oxr_ids *items,
                                size_t first, size_t end, bool *holds) {
  oxr_ids rest = {0};
  for (size_t i = 0; i < items->count; i++)
    if (i < first || i >= end) OXR_PUSH(scratch, rest, items->items[i]);
  return test.holds(test.context, scratch, &rest, holds);
}

oxr_status oxr_shrink_list(oxr_ids *items, oxr_list_predicate holds, void *context) {
  size_t trials = 0;
  for (size_t length = items->count / 2; length && trials < MOST_TRIALS;) {
    size_t before = items->count;
    /* Start at the end, since the nodes after a fault are never needed. */
    for (size_t end = items->count; end && trials++ < MOST_TRIALS;) {
      size_t first = end - OXR_MIN(length, end);
      oxr_arena scratch = {0};
      bool held = false;
      oxr_status status =
          holds_without((list_test){holds, context}, &scratch, items, first, end, &held);
      oxr_arena_free(&scratch);
      OXR_TRY(status);
      if (held) {
        memmove(items->items + first, items->items + end, (items->count - end) * sizeof(int));
        items->count -= end - first;
      }
      end = first;
    }
    /* Single items are tried again until none can be removed. */
    if (length > 1)
      length = OXR_MAX(OXR_MIN(length, items->count) / 2, 1);
    else if (items->count == before)
      length = 0;
  }
  return OXR_OK;
}

oxr_status oxr_start_reducer(oxr_reducer *self) {
  OXR_NEW(self->arena, self->known, self->program->values.count);
  OXR_EACH (feed, *self->feeds) self->known[feed->value] = (oxr_tensor *)feed->tensor;
  return OXR_OK;
}

static oxr_status mark_steps(oxr_arena *arena, const oxr_program *program, const oxr_ids *steps,
                             bool **chosen) {
  OXR_NEW(arena, *chosen, program->steps.count);
  OXR_EACH (step, *steps) (*chosen)[*step] = true;
  return OXR_OK;
}

/* Computes all that the steps read, so that no subset of them needs a run of the model. */
static oxr_status keep_inputs(oxr_reducer *self, oxr_arena *scratch, const oxr_ids *steps) {
  oxr_ids missing = {0};
  size_t bytes = 0;
  bool *listed;
  OXR_NEW(scratch, listed, self->program->values.count);
  OXR_EACH (step, *steps)
    OXR_EACH (input, self->program->steps.items[*step].inputs) {
      if (!oxr_producer(self->program, *input) || self->known[*input] || listed[*input]) continue;
      listed[*input] = true;
      bytes += self->sizes[*input];
      OXR_PUSH(scratch, missing, *input);
    }
  if (!missing.count || bytes > self->job->options->memory / KEPT_SHARE) return OXR_OK;
  oxr_execution *run;
  OXR_TRY(oxr_fetch(self->arena, self->job, self->program, self->feeds, &missing, &run));
  OXR_EACH (value, missing) self->known[*value] = run->values[*value];
  return OXR_OK;
}

/* Sets the feeds and the wanted values. A value that other steps read stays an output, since that
 * decides which fusions apply. */
static oxr_status find_borders(const oxr_reducer *self, oxr_arena *arena, oxr_segment *segment) {
  const oxr_program *program = segment->program;
  bool *chosen, *fed;
  OXR_TRY(mark_steps(arena, program, &segment->steps, &chosen));
  OXR_NEW(arena, fed, program->values.count);
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &program->steps.items[*index];
    OXR_EACH (input, step->inputs) {
      const oxr_value *value = *input < 0 ? NULL : oxr_value_at(program, *input);
      if (!value || fed[*input] ||
          (value->producer < 0 ? !self->known[*input] : chosen[value->producer]))
        continue;
      fed[*input] = true;
      OXR_PUSH(arena, segment->feeds, (oxr_feed){*input, self->known[*input]});
    }
    OXR_EACH (output, step->outputs) {
      if (*output < 0) continue;
      bool leaves = oxr_value_at(program, *output)->is_output;
      OXR_EACH (consumer, oxr_value_at(program, *output)->consumers) leaves |= !chosen[*consumer];
      if (leaves) OXR_PUSH(arena, segment->wanted, *output);
    }
  }
  return OXR_OK;
}

oxr_status oxr_cut_subgraph(oxr_reducer *self, oxr_arena *arena, const oxr_ids *steps,
                            oxr_segment *segment, bool *complete) {
  *segment = (oxr_segment){.program = self->program, .steps = *steps};
  OXR_TRY(keep_inputs(self, arena, steps));
  OXR_TRY(find_borders(self, arena, segment));
  oxr_ids missing = {0};
  OXR_EACH (feed, segment->feeds)
    if (!feed->tensor) OXR_PUSH(arena, missing, feed->value);
  oxr_execution *run;
  OXR_TRY(oxr_fetch(arena, self->job, self->program, self->feeds, &missing, &run));
  *complete = segment->wanted.count > 0;
  OXR_EACH (feed, segment->feeds) {
    if (!feed->tensor) feed->tensor = run->values[feed->value];
    *complete &= feed->tensor != NULL;
  }
  return OXR_OK;
}

typedef struct subgraph_test {
  oxr_reducer *reducer;
  oxr_subgraph_predicate holds;
  void *context;
} subgraph_test;

static oxr_status holds_of_steps(void *context, oxr_arena *scratch, const oxr_ids *steps,
                                 bool *holds) {
  const subgraph_test *test = context;
  oxr_segment segment;
  OXR_TRY(oxr_cut_subgraph(test->reducer, scratch, steps, &segment, holds));
  return *holds ? test->holds(test->context, scratch, &segment, holds) : OXR_OK;
}

oxr_status oxr_shrink_subgraph(oxr_reducer *self, oxr_ids *steps, oxr_subgraph_predicate holds,
                               void *context) {
  return oxr_shrink_list(steps, holds_of_steps, &(subgraph_test){self, holds, context});
}

oxr_status oxr_grow_subgraph(const oxr_reducer *self, bool neighbours, oxr_ids *steps) {
  const oxr_program *program = self->program;
  bool *chosen;
  OXR_TRY(mark_steps(self->arena, program, steps, &chosen));
  for (size_t i = 0; neighbours && i < steps->count; i++) {
    const oxr_step *step = &program->steps.items[steps->items[i]];
    OXR_EACH (input, step->inputs)
      if (oxr_producer(program, *input)) chosen[oxr_value_at(program, *input)->producer] = true;
    OXR_EACH (output, step->outputs)
      if (*output >= 0)
        OXR_EACH (consumer, oxr_value_at(program, *output)->consumers) chosen[*consumer] = true;
  }
  for (size_t i = program->steps.count; i-- > 0;)
    OXR_EACH (input, program->steps.items[i].inputs)
      if (chosen[i] && oxr_producer(program, *input) && oxr_value_at(program, *input)->is_fixed)
        chosen[oxr_value_at(program, *input)->producer] = true;
  *steps = (oxr_ids){0};
  for (size_t i = 0; i < program->steps.count; i++)
    if (chosen[i]) OXR_PUSH(self->arena, *steps, (int)i);
  return OXR_OK;
}
