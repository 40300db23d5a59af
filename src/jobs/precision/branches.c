#include "jobs/precision/branches.h"

static const char *const ATTRIBUTES[] = {"else_branch", "then_branch"};

static const oxr_graph *body_of(const oxr_node *node, bool when) {
  const oxr_attribute *attribute = oxr_find_attribute(&node->attributes, ATTRIBUTES[when]);
  return attribute ? attribute->g : NULL;
}

/* Whether the step is an If whose branches can be lifted. Its condition must be an input, since a
 * computed one could change with rounding. Its results need plain types, for their stand-ins. */
static bool can_lift(const oxr_program *program, const oxr_step *step) {
  const oxr_node *node = step->node;
  bool can = step->is_live && oxr_node_is(node, "If") && !*node->domain &&
             node->attributes.count == 2 && node->inputs.count == 1 &&
             oxr_ids_find(&program->inputs, oxr_operand(step, 0)) >= 0 && *node->outputs.items[0];
  for (int when = 0; can && when < 2; when++) {
    const oxr_graph *body = body_of(node, when);
    if (!body || body->inputs.count || body->outputs.count != node->outputs.count) return false;
    OXR_EACH (output, body->outputs)
      can &= output->type && output->type->tensor && output->type->tensor->dtype > 0 &&
             output->type->tensor->dtype < OXR_DTYPE_COUNT &&
             oxr_is_real((oxr_dtype)output->type->tensor->dtype);
  }
  return can;
}

/* Makes a body that only passes on the branch's results. It declares no shapes, so that stand-ins
 * fit too. */
static oxr_status make_relay(oxr_model_builder *names, const oxr_graph *body, oxr_origin *origin,
                             oxr_graph **relay) {
  oxr_arena *arena = names->arena;
  OXR_NEW(arena, *relay, 1);
  (*relay)->name = body->name;
  OXR_EACH (result, body->outputs) {
    oxr_value_info output = {0};
    oxr_node node = {.op_type = "Identity", .domain = "", .origin = origin};
    OXR_TRY(oxr_builder_name(names, result->name, "_chosen", &output.name));
    OXR_NEW(arena, output.type, 1);
    OXR_NEW(arena, output.type->tensor, 1);
    output.type->tensor->dtype = result->type->tensor->dtype;
    OXR_PUSH(arena, node.inputs, result->name);
    OXR_PUSH(arena, node.outputs, output.name);
    OXR_PUSH(arena, (*relay)->nodes, node);
    OXR_PUSH(arena, (*relay)->outputs, output);
    OXR_TRY(oxr_names_add_once(arena, &origin->captures, result->name));
  }
  return OXR_OK;
}

static oxr_status lift(oxr_model_builder *names, oxr_node *node, oxr_graph *graph,
                       oxr_branches *branches) {
  oxr_arena *arena = names->arena;
  oxr_origin *origin;
  oxr_attributes relays = {0};
  OXR_NEW(arena, origin, 1);
  *origin = *node->origin;
  origin->captures = (oxr_names){0};
  for (int when = 0; when < 2; when++) {
    const oxr_graph *body = body_of(node, when);
    oxr_attribute relay = *oxr_find_attribute(&node->attributes, ATTRIBUTES[when]);
    OXR_EACH (each, body->nodes) OXR_PUSH(arena, graph->nodes, *each);
    OXR_EACH (each, body->initializers) OXR_PUSH(arena, graph->initializers, *each);
    OXR_EACH (each, body->sparse_initializers) OXR_PUSH(arena, graph->sparse_initializers, *each);
    OXR_TRY(make_relay(names, body, origin, &relay.g));
    OXR_PUSH(arena, relays, relay);
    OXR_PUSH(arena, *branches, (oxr_branch){node, when, body});
  }
  node->origin = origin;
  node->attributes = relays;
  return OXR_OK;
}

/* Reserves the names in a graph and its subgraphs, so that no new name collides with them. */
static oxr_status reserve_names(oxr_model_builder *names, const oxr_graph *graph) {
  OXR_EACH (node, graph->nodes) {
    const oxr_graph *body;
    OXR_EACH (output, node->outputs)
      OXR_TRY(oxr_map_put(names->arena, &names->tensors, *output, 0));
    for (size_t i = 0; (body = oxr_subgraph(node, i)); i++) OXR_TRY(reserve_names(names, body));
  }
  return OXR_OK;
}

oxr_status oxr_lift_branches(oxr_arena *arena, const oxr_program **program, oxr_branches *branches,
                             oxr_error *error) {
  const oxr_program *base = *program;
  oxr_model_builder names = {arena, base};
  oxr_graph *graph;
  oxr_program *lifted;
  bool *liftable;
  OXR_NEW(arena, liftable, base->graph->nodes.count);
  OXR_EACH (step, base->steps)
    liftable[step->node - base->graph->nodes.items] = can_lift(base, step);
  OXR_TRY(reserve_names(&names, base->graph));
  OXR_NEW(arena, graph, 1);
  *graph = *base->graph;
  graph->nodes = (oxr_nodes){0};
  graph->initializers.capacity = graph->sparse_initializers.capacity = 0;
  for (size_t i = 0; i < base->graph->nodes.count; i++) {
    oxr_node *node;
    OXR_NEW(arena, node, 1);
    *node = base->graph->nodes.items[i];
    if (liftable[i]) OXR_TRY(lift(&names, node, graph, branches));
    OXR_PUSH(arena, graph->nodes, *node);
  }
  if (!branches->count) return OXR_OK;
  OXR_TRY(oxr_program_of_body(arena, &(oxr_program){base->flat}, graph, &lifted, error));
  *program = lifted;
  return OXR_OK;
}

bool oxr_is_lifted_if(const oxr_branches *branches, const oxr_node *node) {
  OXR_EACH (branch, *branches)
    if (node->outputs.count && oxr_equal(*node->outputs.items, *branch->if_node->outputs.items))
      return true;
  return false;
}

bool oxr_is_taken(const oxr_program *lifted, const oxr_branch *branch, const oxr_feeds *feeds) {
  int value = oxr_map_get(&lifted->by_name, *branch->if_node->inputs.items);
  const oxr_tensor *condition = oxr_value_at(lifted, value)->constant;
  OXR_EACH (feed, *feeds)
    if (feed->value == value) condition = feed->tensor;
  /* With any other condition the If fails, and says so. */
  return condition && condition->dtype == OXR_BOOL && condition->count == 1 &&
         (oxr_tensor_at(condition, 0) != 0) == branch->when;
}

oxr_status oxr_skip_branches(oxr_arena *arena, const oxr_program *lifted,
                             const oxr_branches *branches, oxr_feeds *feeds, bool *skipped) {
  OXR_EACH (branch, *branches) {
    if (oxr_is_taken(lifted, branch, feeds)) continue;
    OXR_EACH (node, branch->body->nodes)
      OXR_EACH (output, node->outputs) {
        int value = oxr_map_get(&lifted->by_name, *output);
        if (value >= 0) skipped[value] = oxr_producer(lifted, value) != NULL;
      }
    OXR_EACH (result, branch->body->outputs) {
      int value = oxr_map_get(&lifted->by_name, result->name);
      if (!skipped[value]) continue;
      oxr_tensor *zero = oxr_tensor_new((oxr_dtype)result->type->tensor->dtype, (oxr_shape){0});
      OXR_TRY(oxr_tensor_keep(arena, zero));
      OXR_PUSH(arena, *feeds, (oxr_feed){value, zero});
    }
  }
  return OXR_OK;
}

/* Where a value is needed: nowhere yet, in the main graph, or only in the branch `home - BRANCH`.
 */
enum { NOWHERE, MAIN, BRANCH };

static void need(int *home, int also) {
  if (also) *home = !*home || *home == also ? also : MAIN;
}

static int branch_of(const oxr_branches *branches, const oxr_node *if_node, bool when) {
  const oxr_branch *branch = branches->items;
  while (branch->when != when ||
         !oxr_equal(*branch->if_node->outputs.items, *if_node->outputs.items))
    branch++;
  return (int)(branch - branches->items);
}

static oxr_status find_homes(oxr_arena *arena, const oxr_program *program,
                             const oxr_branches *branches, int *homes) {
  int *needs;
  OXR_NEW(arena, needs, program->values.count);
  OXR_EACH (output, program->outputs) needs[*output] = MAIN;
  for (size_t i = program->steps.count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[i];
    if (!oxr_is_lifted_if(branches, step->node)) {
      OXR_EACH (output, step->outputs)
        if (*output >= 0) need(&homes[i], needs[*output]);
      if (!homes[i]) homes[i] = MAIN;
      OXR_EACH (input, step->inputs)
        if (*input >= 0) need(&needs[*input], homes[i]);
      continue;
    }
    homes[i] = MAIN;
    for (int when = 0; when < 2; when++)
      OXR_EACH (relay, body_of(step->node, when)->nodes)
        need(&needs[oxr_map_get(&program->by_name, *relay->inputs.items)],
             BRANCH + branch_of(branches, step->node, when));
  }
  return OXR_OK;
}

static oxr_status fill_bodies(oxr_arena *arena, const oxr_branches *branches, oxr_nodes *inside,
                              oxr_node *if_node) {
  OXR_EACH (attribute, if_node->attributes) {
    int index = branch_of(branches, if_node, oxr_equal(attribute->name, ATTRIBUTES[true]));
    const oxr_graph *relay = attribute->g;
    OXR_EACH (node, relay->nodes) OXR_PUSH(arena, inside[index], *node);
    OXR_NEW(arena, attribute->g, 1);
    *attribute->g = (oxr_graph){.name = relay->name, .nodes = inside[index]};
    for (size_t i = 0; i < relay->outputs.count; i++)
      OXR_PUSH(arena, attribute->g->outputs,
               (oxr_value_info){.name = relay->outputs.items[i].name,
                                .type = branches->items[index].body->outputs.items[i].type});
  }
  return OXR_OK;
}

oxr_status oxr_restore_branches(const oxr_model_builder *builder, const oxr_branches *branches,
                                oxr_model **model, oxr_error *error) {
  oxr_arena *arena = builder->arena;
  oxr_program *program;
  oxr_nodes *inside;
  int *homes;
  OXR_TRY(oxr_build_model(builder, model));
  if (!branches->count) return OXR_OK;
  OXR_TRY(oxr_program_of_model(arena, *model, &program, error));
  OXR_NEW(arena, inside, branches->count);
  OXR_NEW(arena, homes, program->steps.count);
  OXR_TRY(find_homes(arena, program, branches, homes));
  oxr_model_builder nested = {arena, program};
  OXR_EACH (value, program->values)
    if (value->constant) OXR_TRY(oxr_builder_constant(&nested, value->name, value->constant));
  for (size_t i = 0; i < program->steps.count; i++) {
    oxr_node node;
    OXR_TRY(oxr_builder_copy(&nested, program->steps.items[i].node, &node));
    if (oxr_is_lifted_if(branches, &node)) OXR_TRY(fill_bodies(arena, branches, inside, &node));
    if (homes[i] == MAIN)
      OXR_TRY(oxr_builder_add(&nested, node));
    else
      OXR_PUSH(arena, inside[homes[i] - BRANCH], node);
  }
  return oxr_build_model(&nested, model);
}
