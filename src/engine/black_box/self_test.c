#include "engine/black_box/self_test.h"

/* An image, since some engines take nothing else. */
static const oxr_shape SHAPE = {4, (const int64_t[]){1, 2, 2, 3}};

static oxr_status make_input(oxr_arena *arena, float step, oxr_tensor **tensor) {
  *tensor = oxr_tensor_new(OXR_FLOAT32, SHAPE);
  OXR_TRY(oxr_tensor_keep(arena, *tensor));
  for (size_t i = 0; i < (*tensor)->count; i++) ((float *)(*tensor)->data)[i] = step * (float)i;
  return OXR_OK;
}

static bool counts_in_steps_of(const oxr_tensor *tensor, double step) {
  bool is_right = oxr_is_float(tensor->dtype) && oxr_same_shape(oxr_shape_of(tensor), SHAPE);
  for (size_t i = 0; is_right && i < tensor->count; i++)
    is_right = oxr_tensor_at(tensor, i) == step * (double)i;
  return is_right;
}

static oxr_status test(oxr_arena *arena, const oxr_job_context *job, const char *name) {
  oxr_tensor *x, *y;
  oxr_type *type;
  OXR_TRY(make_input(arena, 1, &x));
  OXR_TRY(make_input(arena, -2, &y));
  OXR_TRY(oxr_type_of(arena, x, true, &type));
  oxr_value_info inputs[] = {{.name = "x", .type = type}, {.name = "y", .type = type}},
                 outputs[] = {{.name = "sum", .type = type}, {.name = "positive", .type = type}};
  const char *operands[] = {"x", "y"};
  oxr_node nodes[] = {
      {.op_type = "Add", .inputs = {operands, 2}, .outputs = {&outputs[0].name, 1}},
      {.op_type = "Relu", .inputs = {operands, 1}, .outputs = {&outputs[1].name, 1}}};
  oxr_graph graph = {.nodes = {nodes, 2}, .inputs = {inputs, 2}, .outputs = {outputs, 2}};
  const oxr_model model = {.label = name,
                           .proto = {.ir_version = 7,
                                     .graph = &graph,
                                     .opsets = {&(oxr_opset){.domain = "", .version = 13}, 1}}};
  oxr_program *program;
  oxr_segment whole;
  oxr_attempt attempt;
  OXR_TRY(oxr_program_of_model(arena, &model, &program, job->error));
  oxr_feed feeds[] = {{program->inputs.items[0], x}, {program->inputs.items[1], y}};
  OXR_TRY(oxr_whole_segment(arena, program, &(oxr_feeds){feeds, 2}, &whole));
  OXR_TRY(oxr_run_segment(job, arena, &whole, 0, &attempt));
  if (attempt.outcome)
    return OXR_FAIL(job->error, OXR_INVALID, "%s: it does not run a test of two nodes: %s", name,
                    attempt.cause.message);
  if (counts_in_steps_of(attempt.results[0], -1) && counts_in_steps_of(attempt.results[1], 1))
    return OXR_OK;
  return OXR_FAIL(job->error, OXR_INVALID,
                  "%s: it gets a test of two nodes wrong; an adapter returns each output in its "
                  "own shape, and in the model's order",
                  name);
}

oxr_status oxr_test_black_box(const oxr_job_context *job, const char *name) {
  oxr_arena arena = {0};
  oxr_status status = test(&arena, job, name);
  oxr_arena_free(&arena);
  return status;
}
