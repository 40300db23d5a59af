#include "graph/program.h"

#include "graph/order.h"

typedef struct builder {
  oxr_arena *arena;
  oxr_program *program;
  const oxr_program *outer;
  oxr_error *error;
} builder;

bool oxr_is_constant_node(const oxr_node *node) {
  return oxr_node_is(node, "Constant") && !*oxr_domain(node->domain) &&
         node->attributes.count == 1 && node->outputs.count == 1;
}

/* Finds the value called `name`, which is added if it is new. */
static oxr_status intern(builder *self, const char *name, int *value) {
  oxr_program *program = self->program;
  *value = *name ? oxr_map_get(&program->by_name, name) : -1;
  if (*value >= 0 || !*name) return OXR_OK;
  *value = (int)program->values.count;
  OXR_PUSH(self->arena, program->values, (oxr_value){.name = name, .producer = -1});
  return oxr_map_put(self->arena, &program->by_name, name, *value);
}

/* Looks up a name that a node reads. The graph is sorted, so a new name must come from the
 * enclosing graph. */
static oxr_status use(builder *self, const char *name, oxr_ids *list) {
  size_t known = self->program->values.count;
  int value;
  OXR_TRY(intern(self, name, &value));
  OXR_PUSH(self->arena, *list, value);
  int outside = value == (int)known && self->outer ? oxr_map_get(&self->outer->by_name, name) : -1;
  if (outside < 0) return OXR_OK;
  const oxr_value *captured = oxr_value_at(self->outer, outside);
  oxr_value *own = &self->program->values.items[value];
  own->declared = captured->declared;
  own->constant = captured->constant;
  own->holder = captured->holder;
  own->is_fixed = captured->constant != NULL;
  if (!own->constant) OXR_PUSH(self->arena, self->program->captures, value);
  return OXR_OK;
}

static oxr_status add_constant(builder *self, const char *name, oxr_tensor *tensor,
                               const oxr_node *holder) {
  int value;
  OXR_TRY(oxr_tensor_keep(self->arena, tensor));
  OXR_TRY(intern(self, name, &value));
  if (value < 0) return OXR_OK;
  oxr_value *own = &self->program->values.items[value];
  own->constant = tensor;
  own->holder = holder;
  own->is_fixed = true;
  return OXR_OK;
}

static oxr_status add_node(builder *self, const oxr_node *node) {
  oxr_program *program = self->program;
  if (oxr_is_constant_node(node)) {
    oxr_tensor *tensor;
    OXR_TRY(
        oxr_attribute_tensor(program->flat->model, node->attributes.items, &tensor, self->error));
    if (tensor) return add_constant(self, node->outputs.items[0], tensor, node);
  }
  oxr_step step = {.node = node};
  OXR_EACH (name, node->inputs) OXR_TRY(use(self, *name, &step.inputs));
  OXR_EACH (name, node->origin->captures) OXR_TRY(use(self, *name, &step.inputs));
  bool fixed = true;
  OXR_EACH (input, step.inputs) fixed &= *input < 0 || oxr_value_at(program, *input)->is_fixed;
  OXR_EACH (name, node->outputs) {
    int value;
    OXR_TRY(intern(self, *name, &value));
    if (value >= 0) {
      oxr_value *output = &program->values.items[value];
      output->producer = (int)program->steps.count;
      output->slot = (int)step.outputs.count;
      output->is_fixed = fixed;
    }
    OXR_PUSH(self->arena, step.outputs, value);
  }
  OXR_PUSH(self->arena, program->steps, step);
  return OXR_OK;
}

oxr_status oxr_step_dependencies(oxr_arena *arena, const oxr_program *program,
                                 oxr_ids **dependencies) {
  OXR_NEW(arena, *dependencies, program->steps.count);
  for (size_t i = 0; i < program->steps.count; i++)
    OXR_EACH (input, program->steps.items[i].inputs)
      if (oxr_producer(program, *input))
        OXR_PUSH(arena, (*dependencies)[i], oxr_value_at(program, *input)->producer);
  return OXR_OK;
}

/* Orders the steps, putting off work on weights until it is needed. Quantized models dequantize
 * every weight first, which would hold all of them in memory at once. */
static oxr_status schedule(builder *self) {
  oxr_program *program = self->program;
  size_t count = program->steps.count;
  oxr_ids *dependencies;
  oxr_sorter sorter;
  OXR_TRY(oxr_step_dependencies(self->arena, program, &dependencies));
  OXR_TRY(oxr_sorter_start(self->arena, count, dependencies, &sorter));
  for (size_t i = 0; i < count; i++)
    OXR_EACH (output, program->steps.items[i].outputs)
      if (*output >= 0 && !oxr_value_at(program, *output)->is_fixed)
        oxr_sorter_visit(&sorter, (int)i);
  for (size_t i = 0; i < count; i++) oxr_sorter_visit(&sorter, (int)i);

  oxr_step *steps;
  OXR_NEW(self->arena, steps, count);
  for (size_t i = 0; i < count; i++) {
    steps[i] = program->steps.items[sorter.order.items[i]];
    OXR_EACH (output, steps[i].outputs)
      if (*output >= 0) program->values.items[*output].producer = (int)i;
    OXR_EACH (input, steps[i].inputs) {
      oxr_ids *consumers = *input < 0 ? NULL : &program->values.items[*input].consumers;
      if (consumers && (!consumers->count || consumers->items[consumers->count - 1] != (int)i))
        OXR_PUSH(self->arena, *consumers, (int)i);
    }
  }
  program->steps.items = steps;
  program->steps.capacity = count;
  return OXR_OK;
}

static void mark_live(oxr_program *program) {
  oxr_value *values = program->values.items;
  OXR_EACH (output, program->outputs) values[*output].is_live = values[*output].is_output = true;
  for (size_t i = program->steps.count; i-- > 0;) {
    oxr_step *step = &program->steps.items[i];
    OXR_EACH (output, step->outputs) step->is_live |= *output >= 0 && values[*output].is_live;
    OXR_EACH (input, step->inputs)
      if (*input >= 0) values[*input].is_live |= step->is_live;
  }
}

static void declare(oxr_program *program, const oxr_value_infos *infos) {
  OXR_EACH (info, *infos) {
    int value = oxr_map_get(&program->by_name, info->name);
    if (value >= 0 && info->type) program->values.items[value].declared = info->type;
  }
}

static oxr_status build(builder *self, const oxr_flat_model *flat, const oxr_graph *graph,
                        oxr_program **result) {
  OXR_NEW(self->arena, self->program, 1);
  oxr_program *program = *result = self->program;
  program->flat = flat;
  program->graph = graph;
  size_t nodes = graph->nodes.count, weights = graph->initializers.count;
  OXR_NEW(self->arena, program->steps.items, program->steps.capacity = nodes);
  OXR_NEW(self->arena, program->values.items,
          program->values.capacity = graph->inputs.count + weights + nodes);
  OXR_TRY(oxr_map_reserve(self->arena, &program->by_name, program->values.capacity));
  OXR_EACH (input, graph->inputs) OXR_TRY(use(self, input->name, &program->inputs));
  oxr_tensor *tensor;
  OXR_EACH (initializer, graph->initializers) {
    OXR_TRY(oxr_model_tensor(flat->model, initializer, &tensor, self->error));
    OXR_TRY(add_constant(self, initializer->name, tensor, NULL));
  }
  OXR_EACH (sparse, graph->sparse_initializers) {
    OXR_TRY(oxr_model_dense_tensor(flat->model, sparse, &tensor, self->error));
    OXR_TRY(add_constant(self, sparse->values->name, tensor, NULL));
  }
  OXR_EACH (node, graph->nodes) OXR_TRY(add_node(self, node));
  OXR_EACH (output, graph->outputs) OXR_TRY(use(self, output->name, &program->outputs));
  declare(program, &graph->value_infos);
  declare(program, &graph->outputs);
  declare(program, &graph->inputs);
  OXR_TRY(schedule(self));
  mark_live(program);
  return OXR_OK;
}

oxr_status oxr_program_of_model(oxr_arena *arena, const oxr_model *model, oxr_program **program,
                                oxr_error *error) {
  oxr_flat_model *flat;
  OXR_NEW(arena, flat, 1);
  OXR_TRY(oxr_flatten(arena, model, flat, error));
  return build(&(builder){.arena = arena, .error = error}, flat, flat->graph, program);
}

oxr_status oxr_program_of_body(oxr_arena *arena, const oxr_program *outer, const oxr_graph *body,
                               oxr_program **program, oxr_error *error) {
  return build(&(builder){.arena = arena, .outer = outer, .error = error}, outer->flat, body,
               program);
}
