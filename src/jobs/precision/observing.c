/* The runtime computes each If, Loop and Scan as a whole. Its body is then run again by itself, on
 * the same operands, to show the values inside. */
#include "jobs/precision/observing.h"

#include "graph/turns.h"
#include "jobs/precision/body_runner.h"

/* A body whose values take less than this part of the budget is run in one piece from then on. */
enum { BUDGET_SHARES = 4 };

typedef struct walk walk;

typedef struct visited_graph {
  walk *walk;
  const oxr_nested_graph *graph;
  oxr_body_runner runner;
  bool has_run;
  size_t bytes; /* of the values that its latest run computed */
} visited_graph;

struct walk {
  oxr_observer *observer;
  visited_graph *graphs;
};

static oxr_status run_body(visited_graph *self, oxr_arena *arena, const oxr_feeds *feeds,
                           oxr_tensor ***values);

static oxr_status see(void *context, int value, const oxr_tensor *tensor) {
  visited_graph *self = context;
  const oxr_observer *observer = self->walk->observer;
  if (tensor && oxr_producer(self->graph->program, value))
    self->bytes += oxr_tensor_footprint(tensor);
  return observer->observe(observer->context, self->graph->values[value], tensor);
}

/* Runs each turn. `arenas` own the values of one turn and of the one before. */
static oxr_status take_turns(visited_graph *body, oxr_turns *turns, oxr_arena arenas[2],
                             bool *complete) {
  oxr_tensor **last = NULL;
  while (*complete && oxr_has_turn(turns, last)) {
    oxr_arena *arena = &arenas[turns->count % 2];
    oxr_feeds feeds;
    oxr_arena_free(arena);
    OXR_TRY(oxr_feed_turn(arena, turns, last, &feeds, complete));
    if (*complete) OXR_TRY(run_body(body, arena, &feeds, &last));
    *complete &= last != NULL;
  }
  return OXR_OK;
}

static oxr_status enter(const visited_graph *self, oxr_arena *arena, const oxr_step *step,
                        oxr_tensor *const *values) {
  oxr_observer *observer = self->walk->observer;
  const oxr_tensor **operands;
  OXR_TRY(oxr_list_operands(arena, step, values, &operands));
  size_t index =
      (size_t)oxr_first_body(observer->nest, step->node) + oxr_chosen_body(step->node, operands);
  visited_graph *body = &self->walk->graphs[index];
  oxr_turns turns = {self->graph->program, step, operands, body->graph->program};
  oxr_arena arenas[2] = {0};
  bool complete = true;
  oxr_status status = take_turns(body, &turns, arenas, &complete);
  oxr_arena_free(&arenas[0]);
  oxr_arena_free(&arenas[1]);
  if (turns.count)
    observer->reach[index] =
        OXR_MAX(observer->reach[index], complete ? OXR_REACHED : OXR_NOT_FOLLOWED);
  observer->most_turns = OXR_MAX(observer->most_turns, turns.count);
  return status;
}

static oxr_status see_inputs(visited_graph *self, const oxr_feeds *feeds) {
  OXR_EACH (feed, *feeds)
    if (oxr_ids_find(&self->graph->program->captures, feed->value) < 0)
      OXR_TRY(see(self, feed->value, feed->tensor));
  return OXR_OK;
}

static oxr_status run_in_segments(visited_graph *self, oxr_arena *arena, const oxr_feeds *feeds,
                                  oxr_execution **execution) {
  const oxr_nest *nest = self->walk->observer->nest;
  const oxr_program *program = self->graph->program;
  OXR_TRY(oxr_execution_new(arena, self->walk->observer->job, program, execution));
  oxr_execution *run = *execution;
  run->stage = "running the float model";
  run->observe = see;
  run->context = self;
  OXR_EACH (feed, *feeds) oxr_execution_give(run, feed->value, feed->tensor);
  for (size_t i = 0; i < program->values.count; i++)
    run->watched[i] = program->values.items[i].is_live;
  OXR_EACH (output, program->outputs) oxr_execution_hold(run, *output);
  OXR_EACH (step, program->steps)
    if (oxr_first_body(nest, step->node))
      OXR_EACH (input, step->inputs) oxr_execution_hold(run, *input);
  OXR_TRY(oxr_execution_start(run));
  OXR_EACH (step, program->steps) {
    if (!oxr_first_body(nest, step->node)) continue;
    OXR_EACH (output, step->outputs) OXR_TRY(oxr_execution_reach(run, *output));
    if (!run->failures.count) OXR_TRY(enter(self, arena, step, run->values));
    OXR_EACH (input, step->inputs) oxr_execution_drop(run, *input);
  }
  return oxr_execution_finish(run);
}

/* Gives the body's values, of which at least the outputs are set, or NULL if it fails. */
static oxr_status run_body(visited_graph *self, oxr_arena *arena, const oxr_feeds *feeds,
                           oxr_tensor ***values) {
  const oxr_observer *observer = self->walk->observer;
  const oxr_program *program = self->graph->program;
  *values = NULL;
  if (self->has_run && self->bytes < observer->job->options->memory / BUDGET_SHARES)
    OXR_TRY(oxr_run_turn(&self->runner, arena, feeds, values));
  self->has_run = true;
  self->bytes = 0;
  OXR_TRY(see_inputs(self, feeds));
  if (!*values) {
    oxr_execution *run;
    OXR_TRY(run_in_segments(self, arena, feeds, &run));
    if (!run->failures.count) *values = run->values;
    return OXR_OK;
  }
  OXR_EACH (step, program->steps) {
    if (oxr_first_body(observer->nest, step->node)) OXR_TRY(enter(self, arena, step, *values));
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && (*values)[*output]) OXR_TRY(see(self, *output, (*values)[*output]));
  }
  return OXR_OK;
}

oxr_status oxr_run_observed(oxr_observer *observer, oxr_arena *arena, const oxr_feeds *feeds,
                            oxr_execution **run) {
  const oxr_nest *nest = observer->nest;
  walk self = {observer};
  OXR_NEW(arena, self.graphs, nest->graphs.count);
  for (size_t i = 0; i < nest->graphs.count; i++) {
    const oxr_nested_graph *graph = &nest->graphs.items[i];
    self.graphs[i] = (visited_graph){&self, graph, {observer->job, graph->program, true}};
  }
  observer->reach[0] = OXR_REACHED;
  oxr_status status = see_inputs(self.graphs, feeds);
  if (!status) status = run_in_segments(self.graphs, arena, feeds, run);
  for (size_t i = 0; i < nest->graphs.count; i++) oxr_arena_free(&self.graphs[i].runner.arena);
  return status;
}
