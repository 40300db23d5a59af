/* The body's condition is joined with `[true][turn / limit]`, whose index is then out of range. */
#include "jobs/precision/loop_limit.h"

#include "graph/turns.h"

typedef struct limiter {
  oxr_arena *arena;
  oxr_flat_model *flat;
  size_t limit;
  const oxr_node *loop;
  oxr_graph *body;
} limiter;

static oxr_status new_name(const limiter *self, const char **name) {
  OXR_NEED(*name = oxr_format(self->arena, "#turn_limit_%d", self->flat->node_count++));
  return OXR_OK;
}

static oxr_status add_constant(const limiter *self, oxr_dtype dtype, oxr_shape shape, double number,
                               const char **name) {
  oxr_tensor *tensor = oxr_tensor_new(dtype, shape);
  OXR_TRY(oxr_tensor_keep(self->arena, tensor));
  oxr_encode(dtype, tensor->data, 0, tensor->count, &number);
  OXR_TRY(new_name(self, name));
  oxr_initializer *initializer = OXR_APPEND(self->arena, self->body->initializers);
  OXR_NEED(initializer);
  return oxr_make_initializer(self->arena, *name, tensor, initializer);
}

static oxr_status add_node(const limiter *self, const char *op_type, const char *first,
                           const char *second, const char **output) {
  oxr_origin *origin;
  oxr_node *node;
  OXR_NEW(self->arena, origin, 1);
  OXR_NEW(self->arena, node, 1);
  *origin = (oxr_origin){node, self->loop->origin, "body", .index = self->flat->node_count};
  OXR_TRY(new_name(self, output));
  *node = (oxr_node){.name = *output, .op_type = op_type, .domain = "", .origin = origin};
  OXR_PUSH(self->arena, node->inputs, first);
  OXR_PUSH(self->arena, node->inputs, second);
  OXR_PUSH(self->arena, node->outputs, *output);
  OXR_PUSH(self->arena, self->body->nodes, *node);
  return OXR_OK;
}

static oxr_status limit_loop(const limiter *self) {
  const char *no_axes, *limit, *truths, *turn, *index, *allowed;
  const char **condition = &self->body->outputs.items[0].name;
  OXR_TRY(add_constant(self, OXR_INT64, (oxr_shape){1, (int64_t[]){0}}, 0, &no_axes));
  OXR_TRY(add_constant(self, OXR_INT64, (oxr_shape){0}, (double)self->limit, &limit));
  OXR_TRY(add_constant(self, OXR_BOOL, (oxr_shape){1, (int64_t[]){1}}, 1, &truths));
  OXR_TRY(add_node(self, "Reshape", self->body->inputs.items[0].name, no_axes, &turn));
  OXR_TRY(add_node(self, "Div", turn, limit, &index));
  OXR_TRY(add_node(self, "Gather", truths, index, &allowed));
  return add_node(self, "And", *condition, allowed, condition);
}

static oxr_status limit_loops(limiter *self, const oxr_graph *graph) {
  OXR_EACH (node, graph->nodes) {
    oxr_graph *body;
    for (size_t i = 0; (body = oxr_subgraph(node, i)); i++) OXR_TRY(limit_loops(self, body));
    if (!oxr_node_is(node, "Loop") || !oxr_read_body_form(self->flat, node, &(oxr_body_form){0}))
      continue;
    self->loop = node;
    self->body = oxr_subgraph(node, 0);
    OXR_TRY(limit_loop(self));
  }
  return OXR_OK;
}

oxr_status oxr_program_with_loop_limit(oxr_arena *arena, const oxr_model *model, size_t limit,
                                       oxr_program **program, oxr_error *error) {
  oxr_flat_model *flat;
  OXR_NEW(arena, flat, 1);
  OXR_TRY(oxr_flatten(arena, model, flat, error));
  OXR_TRY(limit_loops(&(limiter){arena, flat, limit}, flat->graph));
  return oxr_program_of_body(arena, &(oxr_program){flat}, flat->graph, program, error);
}
