/* A model of one node, with its inputs, for tests of the judge and of the engines. */
#pragma once

#include "testing.h"

#include "graph/segment.h"

typedef struct one_node {
  oxr_node node;
  oxr_value_info inputs[2], output;
  oxr_graph graph;
  oxr_opset opset;
  oxr_model model;
  oxr_segment segment;
  int result;
} one_node;

static inline oxr_tensor *vector_of(oxr_arena *arena, oxr_dtype dtype, size_t count,
                                    const double *numbers) {
  oxr_tensor *tensor = oxr_tensor_new(dtype, (oxr_shape){1, (int64_t[]){(int64_t)count}});
  assert_ok(oxr_tensor_keep(arena, tensor));
  oxr_encode(dtype, tensor->data, 0, count, numbers);
  return tensor;
}

#define VECTOR(arena, dtype, ...)                                                                  \
  vector_of(arena, dtype, OXR_COUNT(((double[]){__VA_ARGS__})), (double[]){__VA_ARGS__})

/* `second` may be NULL. */
static inline one_node *make_node(oxr_arena *arena, const char *op_type, const oxr_tensor *first,
                                  const oxr_tensor *second) {
  static const char *NAMES[] = {"a", "b", "y"};
  size_t count = second ? 2 : 1;
  one_node *self = oxr_allocate(arena, 1, sizeof *self);
  *self = (one_node){
      {.op_type = op_type, .inputs = {NAMES, count}, .outputs = {NAMES + 2, 1}},
      {{.name = "a"}, {.name = "b"}},
      {.name = "y"},
      {.nodes = {&self->node, 1}, .inputs = {self->inputs, count}, .outputs = {&self->output, 1}},
      {.domain = "", .version = 18},
      {.label = op_type,
       .proto = {.ir_version = 8, .graph = &self->graph, .opsets = {&self->opset, 1}}}};
  oxr_program *program;
  oxr_error error;
  assert_ok(oxr_program_of_model(arena, &self->model, &program, &error));
  oxr_feeds feeds = {oxr_allocate(arena, count, sizeof(oxr_feed)), count};
  for (size_t i = 0; i < count; i++)
    feeds.items[i] = (oxr_feed){program->inputs.items[i], i ? second : first};
  assert_ok(oxr_whole_segment(arena, program, &feeds, &self->segment));
  self->result = self->segment.wanted.items[0];
  return self;
}
