#include "graph/model_builder.h"

/* The first version in which a weight need not be an input. */
enum { OLDEST_IR = 4 };

oxr_status oxr_open_builder(oxr_arena *arena, const oxr_nest *nest, oxr_model_builder *builder) {
  *builder = (oxr_model_builder){arena, &nest->whole, nest};
  OXR_NEW(arena, builder->bodies, nest->graphs.count);
  for (size_t i = 1; i < nest->graphs.count; i++) {
    const oxr_graph *flat = nest->graphs.items[i].program->graph;
    OXR_EACH (input, flat->inputs) OXR_PUSH(arena, builder->bodies[i].graph.inputs, *input);
    OXR_EACH (output, flat->outputs) OXR_PUSH(arena, builder->bodies[i].graph.outputs, *output);
  }
  return OXR_OK;
}

oxr_built_graph *oxr_built_graph_at(oxr_model_builder *builder, int graph) {
  return graph ? &builder->bodies[graph] : &builder->main;
}

static oxr_built_graph *target_of(oxr_model_builder *builder) {
  return oxr_built_graph_at(builder, builder->target);
}

oxr_status oxr_builder_redeclare(const oxr_model_builder *builder, oxr_value_info *info,
                                 const char *name, oxr_dtype dtype) {
  const oxr_type *declared = info->type;
  info->name = name;
  if (!dtype || !declared || !declared->tensor) return OXR_OK;
  OXR_NEW(builder->arena, info->type, 1);
  OXR_NEW(builder->arena, info->type->tensor, 1);
  *info->type->tensor = *declared->tensor;
  info->type->tensor->dtype = dtype;
  return OXR_OK;
}

static oxr_status note_tensor(oxr_model_builder *builder, const char *name) {
  return oxr_map_get(&builder->tensors, name) < 0
             ? oxr_map_put(builder->arena, &builder->tensors, name, 0)
             : OXR_OK;
}

oxr_status oxr_builder_name(oxr_model_builder *builder, const char *stem, const char *suffix,
                            const char **name) {
  OXR_NEED(*name = oxr_format(builder->arena, "%s%s", stem, suffix));
  for (int number = 2; oxr_map_get(&builder->base->by_name, *name) >= 0 ||
                       oxr_map_get(&builder->tensors, *name) >= 0;
       number++)
    OXR_NEED(*name = oxr_format(builder->arena, "%s%s_%d", stem, suffix, number));
  return note_tensor(builder, *name);
}

oxr_status oxr_builder_constant(oxr_model_builder *builder, const char *name,
                                const oxr_tensor *tensor) {
  oxr_initializer *initializer = OXR_APPEND(builder->arena, target_of(builder)->graph.initializers);
  OXR_NEED(initializer);
  OXR_TRY(oxr_map_put(builder->arena, &builder->tensors, name, (int)tensor->dtype));
  return oxr_make_initializer(builder->arena, name, tensor, initializer);
}

oxr_status oxr_builder_add(oxr_model_builder *builder, oxr_node node) {
  oxr_built_graph *target = target_of(builder);
  OXR_EACH (output, node.outputs) OXR_TRY(note_tensor(builder, *output));
  /* The runtime refuses two nodes of one name. */
  if (!oxr_blank(node.name) && oxr_map_get(&target->node_names, node.name) >= 0) node.name = NULL;
  if (node.name) OXR_TRY(oxr_map_put(builder->arena, &target->node_names, node.name, 0));
  OXR_PUSH(builder->arena, target->graph.nodes, node);
  return OXR_OK;
}

oxr_status oxr_builder_node(oxr_model_builder *builder, const char *op_type,
                            const char *const *inputs, const char *output) {
  oxr_node node = {.name = oxr_format(builder->arena, "%s/%s", output, op_type),
                   .op_type = op_type};
  OXR_NEED(node.name);
  for (; *inputs; inputs++) OXR_PUSH(builder->arena, node.inputs, *inputs);
  OXR_PUSH(builder->arena, node.outputs, output);
  return oxr_builder_add(builder, node);
}

oxr_status oxr_builder_cast(oxr_model_builder *builder, const char *input, oxr_dtype to,
                            const char *output) {
  OXR_TRY(oxr_builder_node(builder, "Cast", (const char *[]){input, NULL}, output));
  oxr_nodes *nodes = &target_of(builder)->graph.nodes;
  OXR_PUSH(builder->arena, nodes->items[nodes->count - 1].attributes,
           (oxr_attribute){.name = "to", .type = OXR_ATTRIBUTE_INT, .i = to});
  return oxr_map_put(builder->arena, &builder->tensors, output, (int)to);
}

oxr_status oxr_builder_copy(const oxr_model_builder *builder, const oxr_node *node,
                            oxr_node *copy) {
  const oxr_node *written = node->origin->written;
  *copy = (oxr_node){.message = written->message,
                     .name = oxr_is_in_function(node) ? node->name : written->name,
                     .op_type = node->op_type,
                     .domain = oxr_blank(node->domain) ? NULL : node->domain,
                     .metadata = written->metadata};
  OXR_EACH (input, node->inputs) OXR_PUSH(builder->arena, copy->inputs, *input);
  OXR_EACH (output, node->outputs) OXR_PUSH(builder->arena, copy->outputs, *output);
  OXR_EACH (attribute, node->attributes) OXR_PUSH(builder->arena, copy->attributes, *attribute);
  int body = builder->nest && oxr_subgraph(node, 0) ? oxr_first_body(builder->nest, node) : 0;
  OXR_EACH (attribute, copy->attributes)
    if (body && attribute->g) attribute->g = &builder->bodies[body++].graph;
  return OXR_OK;
}

bool oxr_is_overridable(const oxr_program *program, int value) {
  /* The inputs are the first values. */
  return program->flat->model->proto.ir_version >= OLDEST_IR && program->inputs.count &&
         value <= program->inputs.items[program->inputs.count - 1];
}

static oxr_status declare_tensors(const oxr_model_builder *builder, const oxr_graph *base,
                                  oxr_graph *graph) {
  graph->name = base->name;
  graph->value_infos = (oxr_value_infos){0};
  OXR_EACH (info, base->value_infos) {
    int dtype = oxr_map_get(&builder->tensors, info->name);
    oxr_value_info copy = *info;
    if (dtype < 0) continue;
    OXR_TRY(oxr_builder_redeclare(builder, &copy, copy.name, (oxr_dtype)dtype));
    OXR_PUSH(builder->arena, graph->value_infos, copy);
  }
  return OXR_OK;
}

oxr_status oxr_build_model(const oxr_model_builder *builder, oxr_model **model) {
  const oxr_program *base = builder->base;
  const oxr_graph *written = base->flat->model->proto.graph;
  oxr_graph *graph;
  OXR_NEW(builder->arena, graph, 1);
  *graph = builder->main.graph;
  graph->message = written->message;
  if (!graph->outputs.count) {
    graph->outputs = written->outputs;
    OXR_EACH (input, written->inputs) {
      int value = oxr_map_get(&base->by_name, input->name);
      if (!oxr_value_at(base, value)->constant || oxr_is_overridable(base, value))
        OXR_PUSH(builder->arena, graph->inputs, *input);
    }
  }
  OXR_TRY(declare_tensors(builder, base->graph, graph));
  for (size_t i = 1; builder->nest && i < builder->nest->graphs.count; i++)
    OXR_TRY(declare_tensors(builder, builder->nest->graphs.items[i].program->graph,
                            &builder->bodies[i].graph));

  OXR_NEW(builder->arena, *model, 1);
  **model = *base->flat->model;
  oxr_model_proto *proto = &(*model)->proto;
  proto->ir_version = OXR_MAX(proto->ir_version, OLDEST_IR);
  proto->graph = graph;
  proto->opsets = base->flat->opsets;
  proto->functions.count = proto->training.count = 0;
  return OXR_OK;
}

oxr_status oxr_build_tidy_model(const oxr_model_builder *builder, oxr_model **model,
                                oxr_error *error) {
  oxr_program *main;
  oxr_nest *nest;
  oxr_model_builder tidy;
  OXR_TRY(oxr_build_model(builder, model));
  OXR_TRY(oxr_program_of_model(builder->arena, *model, &main, error));
  OXR_TRY(oxr_open_nest(builder->arena, main, &nest, error));
  OXR_TRY(oxr_open_builder(builder->arena, nest, &tidy));
  const oxr_program *program = &nest->whole;
  for (int i = 0; i < (int)program->values.count; i++) {
    const oxr_value *value = oxr_value_at(program, i);
    tidy.target = nest->value_graphs.items[i];
    if (value->constant && (value->is_live || oxr_is_overridable(program, i)))
      OXR_TRY(oxr_builder_constant(&tidy, value->name, value->constant));
  }
  for (size_t i = 0; i < program->steps.count; i++) {
    oxr_node copy;
    if (!program->steps.items[i].is_live) continue;
    tidy.target = nest->step_graphs.items[i];
    OXR_TRY(oxr_builder_copy(&tidy, program->steps.items[i].node, &copy));
    OXR_TRY(oxr_builder_add(&tidy, copy));
  }
  return oxr_build_model(&tidy, model);
}
