#include "graph/order.h"

enum { UNSEEN, OPEN, PLACED };

oxr_status oxr_sorter_start(oxr_arena *arena, size_t count, const oxr_ids *dependencies,
                            oxr_sorter *sorter) {
  *sorter = (oxr_sorter){.dependencies = dependencies, .on_cycle = -1};
  OXR_NEW(arena, sorter->order.items, count);
  OXR_NEW(arena, sorter->state, count);
  OXR_NEW(arena, sorter->next, count);
  OXR_NEW(arena, sorter->stack, count);
  return OXR_OK;
}

void oxr_sorter_visit(oxr_sorter *sorter, int vertex) {
  if (sorter->state[vertex] != UNSEEN) return;
  size_t depth = 0;
  sorter->stack[depth++] = vertex;
  while (depth) {
    int top = sorter->stack[depth - 1];
    sorter->state[top] = OPEN;
    if (sorter->next[top] == sorter->dependencies[top].count) {
      sorter->state[top] = PLACED;
      sorter->order.items[sorter->order.count++] = top;
      depth--;
      continue;
    }
    int earlier = sorter->dependencies[top].items[sorter->next[top]++];
    if (sorter->state[earlier] == UNSEEN)
      sorter->stack[depth++] = earlier;
    else if (sorter->state[earlier] == OPEN)
      sorter->on_cycle = earlier;
  }
}

typedef struct scope {
  oxr_arena *arena;
  oxr_map definers; /* a node's position, or `no_node` */
  int no_node;
  oxr_names *captures;
} scope;

static oxr_status list_definers(scope *self, const oxr_graph *graph) {
  OXR_TRY(oxr_map_reserve(self->arena, &self->definers,
                          graph->nodes.count + graph->initializers.count));
  OXR_EACH (input, graph->inputs)
    OXR_TRY(oxr_map_put(self->arena, &self->definers, input->name, self->no_node));
  OXR_EACH (initializer, graph->initializers)
    OXR_TRY(oxr_map_put(self->arena, &self->definers, initializer->name, self->no_node));
  OXR_EACH (sparse, graph->sparse_initializers)
    OXR_TRY(oxr_map_put(self->arena, &self->definers, sparse->values->name, self->no_node));
  OXR_EACH (node, graph->nodes)
    OXR_EACH (output, node->outputs)
      OXR_TRY(oxr_map_put(self->arena, &self->definers, *output, (int)(node - graph->nodes.items)));
  return OXR_OK;
}

static oxr_status note_use(scope *self, const char *name, oxr_ids *dependencies) {
  if (!*name) return OXR_OK;
  int definer = oxr_map_get(&self->definers, name);
  if (definer < 0) {
    OXR_PUSH(self->arena, *self->captures, name);
    return oxr_map_put(self->arena, &self->definers, name, self->no_node);
  }
  if (dependencies && definer != self->no_node) OXR_PUSH(self->arena, *dependencies, definer);
  return OXR_OK;
}

oxr_status oxr_sort_graph(oxr_arena *arena, oxr_graph *graph, oxr_names *captures,
                          oxr_error *error) {
  size_t count = graph->nodes.count;
  scope self = {.arena = arena, .no_node = (int)count, .captures = captures};
  OXR_TRY(list_definers(&self, graph));
  OXR_EACH (known, *captures) OXR_TRY(oxr_map_put(arena, &self.definers, *known, self.no_node));
  oxr_ids *dependencies;
  OXR_NEW(arena, dependencies, count);
  for (size_t i = 0; i < count; i++) {
    const oxr_node *node = &graph->nodes.items[i];
    oxr_names *inner = &((oxr_origin *)node->origin)->captures;
    oxr_graph *body;
    for (size_t k = 0; (body = oxr_subgraph(node, k)); k++)
      OXR_TRY(oxr_sort_graph(arena, body, inner, error));
    OXR_EACH (name, node->inputs) OXR_TRY(note_use(&self, *name, &dependencies[i]));
    OXR_EACH (name, *inner) OXR_TRY(note_use(&self, *name, &dependencies[i]));
  }
  OXR_EACH (output, graph->outputs) OXR_TRY(note_use(&self, output->name, NULL));

  oxr_sorter sorter;
  OXR_TRY(oxr_sorter_start(arena, count, dependencies, &sorter));
  for (size_t i = 0; i < count; i++) oxr_sorter_visit(&sorter, (int)i);
  if (sorter.on_cycle >= 0)
    return OXR_FAIL(
        error, OXR_INVALID,
        "the graph has a cycle through node '%s'; fix the tool that rewired it, or export it again",
        oxr_node_label(&graph->nodes.items[sorter.on_cycle]));
  size_t in_place = 0;
  while (in_place < count && sorter.order.items[in_place] == (int)in_place) in_place++;
  if (in_place == count) return OXR_OK;
  oxr_node *sorted;
  OXR_NEW(arena, sorted, count);
  for (size_t i = 0; i < count; i++) sorted[i] = graph->nodes.items[sorter.order.items[i]];
  graph->nodes = (oxr_nodes){sorted, count, count};
  return OXR_OK;
}
