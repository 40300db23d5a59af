#include "jobs/compare/diagram.h"

typedef struct drawing {
  oxr_arena *arena;
  oxr_diagram *diagram;
  int *source; /* the vertex of each symbol that is no weight */
} drawing;

static oxr_wire operand_of(const drawing *self, int position) {
  if (position < 0) return (oxr_wire){OXR_NO_OPERAND};
  const oxr_symbol *symbol = &self->diagram->index.symbols.items[position];
  return oxr_is_weight(symbol) ? (oxr_wire){OXR_WEIGHT_OPERAND, position}
                               : (oxr_wire){self->source[position], symbol->slot};
}

static oxr_status add_vertex(drawing *self, oxr_vertex vertex) {
  oxr_diagram *diagram = self->diagram;
  vertex.partner = -1;
  for (size_t i = 0; i < vertex.operands.count; i++)
    if (vertex.operands.items[i].vertex >= 0)
      OXR_PUSH(self->arena, diagram->vertices.items[vertex.operands.items[i].vertex].readers,
               (oxr_wire){(int)diagram->vertices.count, (int)i});
  OXR_PUSH(self->arena, diagram->vertices, vertex);
  return OXR_OK;
}

static oxr_status draw_scope(drawing *self, int position, oxr_ids *inputs, oxr_ids *outputs);

/* Adds a node's subgraphs in the order of their attributes' names, since a file may list them in
 * any order. */
static oxr_status draw_bodies(drawing *self, const oxr_site *site, oxr_wires *operands) {
  const oxr_graph_scope *bodies = self->diagram->index.scopes.items + site->first_body;
  bool *drawn;
  OXR_NEW(self->arena, drawn, (size_t)site->body_count);
  for (int turn = 0; turn < site->body_count; turn++) {
    int next = -1;
    for (int i = 0; i < site->body_count; i++)
      if (!drawn[i] && (next < 0 || strcmp(bodies[i].attribute, bodies[next].attribute) < 0))
        next = i;
    drawn[next] = true;
    oxr_ids inputs = {0}, outputs = {0};
    OXR_TRY(draw_scope(self, site->first_body + next, &inputs, &outputs));
    OXR_EACH (output, outputs) OXR_PUSH(self->arena, *operands, (oxr_wire){*output});
    OXR_EACH (input, inputs) OXR_PUSH(self->arena, *operands, (oxr_wire){*input});
  }
  return OXR_OK;
}

static oxr_status draw_node(drawing *self, int position) {
  oxr_diagram *diagram = self->diagram;
  const oxr_site *site = &diagram->index.sites.items[position];
  if (oxr_holds_weight(&diagram->index, site)) return OXR_OK;
  oxr_vertex vertex = {OXR_NODE_VERTEX, site->scope, position};
  size_t count = site->node->inputs.count;
  while (count && site->inputs.items[count - 1] < 0) count--;
  for (size_t i = 0; i < count; i++)
    OXR_PUSH(self->arena, vertex.operands, operand_of(self, site->inputs.items[i]));
  if (site->body_count) OXR_TRY(draw_bodies(self, site, &vertex.operands));
  diagram->vertex_of_site[position] = (int)diagram->vertices.count;
  for (size_t i = 0; i < site->node->outputs.count; i++)
    if (site->outputs[i] >= 0) self->source[site->outputs[i]] = (int)diagram->vertices.count;
  return add_vertex(self, vertex);
}

/* Adds the vertices of one graph. An input with a default counts as a weight. */
static oxr_status draw_scope(drawing *self, int position, oxr_ids *inputs, oxr_ids *outputs) {
  oxr_diagram *diagram = self->diagram;
  const oxr_graph_scope *scope = &diagram->index.scopes.items[position];
  for (int i = 0; i < (int)scope->inputs.count; i++) {
    if (oxr_is_weight(&diagram->index.symbols.items[scope->inputs.items[i]])) continue;
    OXR_PUSH(self->arena, *inputs,
             self->source[scope->inputs.items[i]] = (int)diagram->vertices.count);
    OXR_TRY(add_vertex(self, (oxr_vertex){OXR_INPUT_VERTEX, position, i}));
  }
  for (int i = 0; i < (int)scope->graph->nodes.count; i++)
    OXR_TRY(draw_node(self, scope->first_site + i));
  for (int i = 0; i < (int)scope->outputs.count; i++) {
    oxr_vertex vertex = {OXR_OUTPUT_VERTEX, position, i};
    OXR_PUSH(self->arena, vertex.operands, operand_of(self, scope->outputs.items[i]));
    OXR_PUSH(self->arena, *outputs, (int)diagram->vertices.count);
    OXR_TRY(add_vertex(self, vertex));
  }
  return OXR_OK;
}

oxr_status oxr_draw_diagram(oxr_arena *arena, const oxr_model *model, oxr_diagram *diagram,
                            oxr_error *error) {
  *diagram = (oxr_diagram){0};
  drawing self = {arena, diagram};
  OXR_TRY(oxr_index_flat(arena, model, &diagram->flat, &diagram->index, error));
  diagram->vertices.capacity = diagram->index.sites.count;
  OXR_EACH (scope, diagram->index.scopes)
    diagram->vertices.capacity += scope->inputs.count + scope->outputs.count;
  OXR_NEW(arena, diagram->vertices.items, diagram->vertices.capacity);
  OXR_NEW(arena, diagram->vertex_of_site, diagram->index.sites.count);
  OXR_NEW(arena, self.source, diagram->index.symbols.count);
  return draw_scope(&self, 0, &diagram->inputs, &diagram->outputs);
}

const oxr_value_info *oxr_vertex_declaration(const oxr_diagram *diagram, const oxr_vertex *vertex) {
  const oxr_graph *graph = diagram->index.scopes.items[vertex->scope].graph;
  return &(vertex->kind == OXR_INPUT_VERTEX ? graph->inputs : graph->outputs).items[vertex->place];
}

const char *oxr_operand_name(const oxr_diagram *diagram, oxr_wire operand) {
  if (operand.vertex == OXR_NO_OPERAND) return "";
  const oxr_node *node;
  if (operand.vertex == OXR_WEIGHT_OPERAND) {
    const oxr_symbol *weight = &diagram->index.symbols.items[operand.slot];
    if (weight->producer < 0) return weight->name;
    node = diagram->index.sites.items[weight->producer].node;
    operand.slot = 0;
  } else {
    const oxr_vertex *source = &diagram->vertices.items[operand.vertex];
    node = oxr_vertex_node(diagram, source);
    if (!node) return oxr_vertex_declaration(diagram, source)->name;
  }
  return node->origin->written->outputs.items[operand.slot];
}
