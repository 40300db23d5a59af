#include "graph/nest.h"

typedef struct opener {
  oxr_arena *arena;
  oxr_nest *nest;
  oxr_error *error;
} opener;

static oxr_status add_values(opener *self, int graph) {
  oxr_nest *nest = self->nest;
  oxr_nested_graph *own = &nest->graphs.items[graph];
  OXR_NEW(self->arena, own->values, own->program->values.count);
  for (size_t i = 0; i < own->program->values.count; i++) {
    const oxr_value *value = &own->program->values.items[i];
    own->values[i] = oxr_map_get(&nest->whole.by_name, value->name);
    if (own->values[i] >= 0) continue;
    own->values[i] = (int)nest->whole.values.count;
    OXR_PUSH(self->arena, nest->whole.values,
             (oxr_value){value->name, value->declared, value->constant, value->holder,
                         .producer = -1, .slot = value->slot, .is_fixed = value->is_fixed,
                         .is_output = !graph && value->is_output});
    OXR_PUSH(self->arena, nest->value_graphs, graph);
    OXR_TRY(oxr_map_put(self->arena, &nest->whole.by_name, value->name, own->values[i]));
  }
  return OXR_OK;
}

static oxr_status add_step(opener *self, int graph, const oxr_step *own) {
  oxr_program *whole = &self->nest->whole;
  const int *numbers = self->nest->graphs.items[graph].values;
  int index = (int)whole->steps.count;
  size_t inputs =
      oxr_first_body(self->nest, own->node) ? own->node->inputs.count : own->inputs.count;
  oxr_step step = {own->node};
  for (size_t i = 0; i < inputs; i++) {
    int value = own->inputs.items[i] < 0 ? -1 : numbers[own->inputs.items[i]];
    oxr_ids *consumers = value < 0 ? NULL : &whole->values.items[value].consumers;
    OXR_PUSH(self->arena, step.inputs, value);
    if (consumers && (!consumers->count || consumers->items[consumers->count - 1] != index))
      OXR_PUSH(self->arena, *consumers, index);
  }
  OXR_EACH (output, own->outputs) {
    OXR_PUSH(self->arena, step.outputs, *output < 0 ? -1 : numbers[*output]);
    if (*output >= 0) whole->values.items[numbers[*output]].producer = index;
  }
  OXR_PUSH(self->arena, whole->steps, step);
  OXR_PUSH(self->arena, self->nest->step_graphs, graph);
  return OXR_OK;
}

static oxr_status add_graph(opener *self, int graph) {
  oxr_nest *nest = self->nest;
  const oxr_program *program = nest->graphs.items[graph].program;
  OXR_TRY(add_values(self, graph));
  OXR_EACH (step, program->steps) {
    size_t first = nest->graphs.count;
    oxr_body_form form;
    if (step->is_live && oxr_read_body_form(program->flat, step->node, &form)) {
      nest->first_bodies[step->node->origin->index] = (int)first;
      OXR_EACH (attribute, step->node->attributes) {
        oxr_program *body;
        if (!attribute->g) continue;
        OXR_TRY(oxr_program_of_body(self->arena, program, attribute->g, &body, self->error));
        OXR_PUSH(
            self->arena, nest->graphs,
            (oxr_nested_graph){body, .outer = graph, .attribute = attribute->name, .form = form});
      }
    }
    size_t end = nest->graphs.count;
    for (size_t i = first; i < end; i++) OXR_TRY(add_graph(self, (int)i));
    for (size_t i = first; i < end; i++)
      nest->graphs.items[i].holder = (int)nest->whole.steps.count;
    OXR_TRY(add_step(self, graph, step));
  }
  return OXR_OK;
}

static void mark_outputs_live(oxr_nest *nest, int graph) {
  const oxr_nested_graph *own = &nest->graphs.items[graph];
  OXR_EACH (output, own->program->outputs)
    nest->whole.values.items[own->values[*output]].is_live = true;
}

static void mark_live(oxr_nest *nest) {
  oxr_value *values = nest->whole.values.items;
  mark_outputs_live(nest, 0);
  for (size_t i = nest->whole.steps.count; i-- > 0;) {
    oxr_step *step = &nest->whole.steps.items[i];
    int first = oxr_first_body(nest, step->node);
    OXR_EACH (output, step->outputs) step->is_live |= *output >= 0 && values[*output].is_live;
    OXR_EACH (input, step->inputs)
      if (*input >= 0) values[*input].is_live |= step->is_live;
    for (int k = 0; first && step->is_live && oxr_subgraph(step->node, (size_t)k); k++)
      mark_outputs_live(nest, first + k);
  }
}

/* Adds to `links` the values that a body's inputs and its holder's outputs pass on. */
static oxr_status link_body(oxr_arena *arena, const oxr_nest *nest, const oxr_nested_graph *graph,
                            oxr_ids *links) {
  const oxr_step *holder = &nest->whole.steps.items[graph->holder];
  const oxr_program *body = graph->program;
  oxr_body_form form = graph->form;
  for (size_t i = form.first_state; i < body->inputs.count; i++)
    if (holder->inputs.items[i] >= 0)
      OXR_PUSH(arena, links[graph->values[body->inputs.items[i]]], holder->inputs.items[i]);
  for (size_t i = 0; i < holder->outputs.count; i++) {
    int result = graph->values[body->outputs.items[form.first_result + i]];
    if (holder->outputs.items[i] >= 0) OXR_PUSH(arena, links[holder->outputs.items[i]], result);
    if (i < form.states)
      OXR_PUSH(arena, links[graph->values[body->inputs.items[form.first_state + i]]], result);
  }
  return OXR_OK;
}

bool oxr_is_relay(const oxr_nest *nest, int step) {
  const oxr_step *own = &nest->whole.steps.items[step];
  const oxr_nested_graph *graph = &nest->graphs.items[nest->step_graphs.items[step]];
  if (graph->outer < 0 || !oxr_node_is(own->node, "Identity") || oxr_operand(own, 0) < 0 ||
      own->outputs.count != 1)
    return false;
  int result = own->outputs.items[0], uses = 0;
  OXR_EACH (output, graph->program->outputs) uses += graph->values[*output] == result;
  return uses == 1 && !oxr_value_at(&nest->whole, result)->consumers.count;
}

static oxr_status find_sources(oxr_arena *arena, oxr_nest *nest) {
  size_t count = nest->whole.values.count;
  oxr_ids *links, pending = {0};
  int *seen_from;
  OXR_NEW(arena, links, count);
  OXR_NEW(arena, seen_from, count);
  OXR_NEW(arena, nest->sources, count);
  for (size_t i = 1; i < nest->graphs.count; i++)
    OXR_TRY(link_body(arena, nest, &nest->graphs.items[i], links));
  OXR_EACH (step, nest->whole.steps)
    if (oxr_is_relay(nest, (int)(step - nest->whole.steps.items)))
      OXR_PUSH(arena, links[step->outputs.items[0]], step->inputs.items[0]);
  for (int id = 0; id < (int)count; id++) {
    OXR_PUSH(arena, pending, id);
    while (pending.count) {
      int value = pending.items[--pending.count];
      if (seen_from[value] == id + 1) continue;
      seen_from[value] = id + 1;
      if (!links[value].count) OXR_PUSH(arena, nest->sources[id], value);
      OXR_EACH (link, links[value]) OXR_PUSH(arena, pending, *link);
    }
  }
  return OXR_OK;
}

oxr_status oxr_open_nest(oxr_arena *arena, const oxr_program *main, oxr_nest **nest,
                         oxr_error *error) {
  OXR_NEW(arena, *nest, 1);
  oxr_nest *self = *nest;
  self->whole =
      (oxr_program){main->flat, main->graph, .inputs = main->inputs, .outputs = main->outputs};
  OXR_NEW(arena, self->first_bodies, (size_t)main->flat->node_count);
  OXR_PUSH(arena, self->graphs, (oxr_nested_graph){main, .outer = -1, .holder = -1});
  OXR_TRY(add_graph(&(opener){arena, self, error}, 0));
  mark_live(self);
  return find_sources(arena, self);
}

const char *oxr_written_name(const oxr_nest *nest, int value) {
  const oxr_value *own = oxr_value_at(&nest->whole, value);
  const oxr_step *step = oxr_producer(&nest->whole, value);
  int graph = nest->value_graphs.items[value];
  if (!graph || own->constant) return own->name;
  const oxr_node *node = step ? step->node : oxr_holder_of(nest, graph);
  const oxr_node *written = node->origin->written;
  /* A call that passes an input on has become an Identity. */
  if (oxr_is_in_function(node) || !oxr_equal(written->op_type, node->op_type)) return own->name;
  if (step) return written->outputs.items[own->slot];
  const oxr_nested_graph *body = &nest->graphs.items[graph];
  const oxr_graph *declared = oxr_find_attribute(&written->attributes, body->attribute)->g;
  int position =
      oxr_ids_find(&body->program->inputs, oxr_map_get(&body->program->by_name, own->name));
  return position < 0 ? own->name : declared->inputs.items[position].name;
}
