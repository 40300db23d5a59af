/* How much check asks of the runtime, counted in sessions and nodes. */
#include "testing.h"

#include "engine/registry.h"
#include "jobs/check/checker.h"

enum { LAYERS = 40, NODES = 4 * LAYERS };

static struct counts {
  oxr_engine engine; /* as it was opened */
  size_t nodes, optimized_sessions;
} counted;

static oxr_status count_compile(oxr_compiled *compiled, oxr_error *error) {
  counted.nodes += compiled->segment.steps.count;
  counted.optimized_sessions +=
      compiled->settings.mode == OXR_OPTIMIZED && compiled->segment.steps.count == NODES;
  return counted.engine.compile(compiled, error);
}

static const char *add_node(oxr_arena *arena, oxr_graph *graph, const char *op_type,
                            const char *input) {
  static int64_t window[] = {2, 2};
  static oxr_attribute kernel = {
      .name = "kernel_shape", .type = OXR_ATTRIBUTE_INTS, .ints = {window, 2}};
  const char **names = oxr_allocate(arena, 4, sizeof *names);
  oxr_node *node = OXR_APPEND(arena, graph->nodes);
  assert_non_null(names);
  assert_non_null(node);
  const char *output = oxr_format(arena, "t%zu", graph->nodes.count);
  memcpy(names, (const char *[]){output, input, "scale", "zero"}, 4 * sizeof *names);
  *node = (oxr_node){.op_type = op_type,
                     .inputs = {names + 1, oxr_mentions(op_type, "quantize") ? 3 : 1},
                     .outputs = {names, 1}};
  if (oxr_equal(op_type, "AveragePool")) node->attributes = (oxr_attributes){&kernel, 1};
  return output;
}

static void free_model(void *model) { oxr_model_free(model); }

/* The mean of four codes is often a tie, which the fused pool rounds the other way. */
static oxr_model *quantized_pools(oxr_arena *arena, oxr_error *error) {
  static const float SCALE = 0.04F;
  static const uint8_t ZERO = 121;
  oxr_dim dims[] = {{.symbol = "batch"},
                    {.message.present = OXR_DIM_HAS_SIZE, .size = 1},
                    {.message.present = OXR_DIM_HAS_SIZE, .size = LAYERS + 8},
                    {.message.present = OXR_DIM_HAS_SIZE, .size = LAYERS + 8}};
  oxr_type x = {.tensor = &(oxr_tensor_type){.dtype = OXR_FLOAT32,
                                             .shape = &(oxr_declared_shape){.dims = {dims, 4}}}},
           y = {.tensor = &(oxr_tensor_type){.dtype = OXR_FLOAT32}};
  oxr_initializer constants[] = {
      {.name = "scale", .dtype = OXR_FLOAT32, .raw_data = {(const uint8_t *)&SCALE, sizeof SCALE}},
      {.name = "zero", .dtype = OXR_UINT8, .raw_data = {&ZERO, 1}}};
  oxr_value_info input = {.name = "x", .type = &x}, output = {.name = "x", .type = &y};
  oxr_graph graph = {.name = "pools",
                     .initializers = {constants, 2},
                     .inputs = {&input, 1},
                     .outputs = {&output, 1}};
  for (int layer = 0; layer < LAYERS; layer++) {
    const char *const op_types[] = {layer % 2 ? "AveragePool" : "Sin", "QuantizeLinear",
                                    "DequantizeLinear", "Identity"};
    for (size_t i = 0; i < OXR_COUNT(op_types); i++)
      output.name = add_node(arena, &graph, op_types[i], output.name);
  }
  oxr_model_proto proto = {
      .ir_version = 9, .graph = &graph, .opsets = {&(oxr_opset){.version = 19}, 1}};
  oxr_span bytes;
  oxr_model *model;
  assert_ok(oxr_message_bytes(&(oxr_encoding){.arena = arena}, &oxr_model_schema, &proto, &bytes));
  assert_ok(oxr_model_parse(bytes.data, bytes.size, NULL, NULL, &model, error));
  assert_ok(oxr_defer(arena, free_model, model));
  return model;
}

TEST(a_quantized_model_is_optimized_once_and_its_nodes_are_compiled_a_few_times) {
  oxr_arena arena = {0};
  oxr_error error;
  oxr_report *report;
  oxr_job_context job = {.options = oxr_options_or_default(NULL), .error = &error};
  assert_ok(oxr_open_engine(&arena, job.options, "onnxruntime", &job.engine, &error));
  counted = (struct counts){*job.engine};
  job.engine->compile = count_compile;
  assert_ok(oxr_report_in(&arena, &report));
  assert_ok(oxr_check_into(&arena, &job, quantized_pools(&arena, &error), NULL, true, report));
  assert_int_equal(report->verdict, OXR_VERDICT_OK);
  assert_int_equal(report->findings.count, 1);
  assert_int_equal(counted.optimized_sessions, 1);
  assert_in_range(counted.nodes, NODES, 16 * NODES);
  oxr_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_quantized_model_is_optimized_once_and_its_nodes_are_compiled_a_few_times)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
