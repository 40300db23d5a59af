/* oxr_evaluator from C, where the sanitizers see what the Python binding would hide. */
#include "base/text.h"
#include "testing.h"

#include "graph/segment.h"

#include <onnxray/evaluator.h>

static oxr_error error;

/* y = Neg(Twice(SequenceAt(items, at))), where Twice is not an operator of the evaluator's. */
static oxr_model *make_model(oxr_arena *arena) {
  oxr_node nodes[] = {{.op_type = "SequenceAt",
                       .name = "pick",
                       .inputs = {(const char *[]){"items", "at"}, 2},
                       .outputs = {(const char *[]){"item"}, 1}},
                      {.op_type = "Twice",
                       .domain = "local",
                       .inputs = {(const char *[]){"item"}, 1},
                       .outputs = {(const char *[]){"doubled"}, 1}},
                      {.op_type = "Neg",
                       .inputs = {(const char *[]){"doubled"}, 1},
                       .outputs = {(const char *[]){"y"}, 1}}};
  oxr_graph graph = {.nodes = {nodes, OXR_COUNT(nodes)},
                     .inputs = {(oxr_value_info[]){{.name = "items"}, {.name = "at"}}, 2},
                     .outputs = {&(oxr_value_info){.name = "y"}, 1}};
  oxr_model_proto proto = {
      .ir_version = 10, .graph = &graph, .opsets = {&(oxr_opset){.version = 21}, 1}};
  oxr_span bytes;
  oxr_model *model;
  assert_ok(oxr_segment_bytes(arena, NULL, &proto, &bytes, &error));
  assert_ok(oxr_model_parse(bytes.data, bytes.size, NULL, NULL, &model, &error));
  return model;
}

static oxr_tensor *scalar(oxr_dtype dtype, double number) {
  oxr_tensor *tensor = oxr_tensor_new(dtype, (oxr_shape){0});
  oxr_encode(dtype, tensor->data, 0, 1, &number);
  return tensor;
}

static oxr_status twice(void *context, const void *node, size_t node_size,
                        const oxr_tensor *const *inputs, size_t input_count, oxr_tensor **outputs,
                        size_t output_count, oxr_error *cause) {
  (void)context;
  assert_true(oxr_bytes_contain(node, node_size, "Twice"));
  assert_true(input_count == 1 && output_count == 1);
  double number = oxr_tensor_at(inputs[0], 0);
  outputs[0] = scalar(OXR_FLOAT32, 2 * number);
  return number < 0 ? OXR_FAIL(cause, OXR_INVALID, "it is negative") : OXR_OK;
}

/* On the sequence [3, -1]. */
static oxr_status run_at(oxr_evaluator *evaluator, int at, double *y) {
  oxr_tensor *tensors[] = {scalar(OXR_FLOAT32, 3), scalar(OXR_FLOAT32, -1), scalar(OXR_INT64, at),
                           NULL};
  oxr_tensor_set *inputs, *results;
  assert_int_equal(oxr_tensor_sequence((const oxr_tensor *const *)tensors, 3, &tensors[3], &error),
                   OXR_INVALID);
  assert_ok(oxr_tensor_sequence((const oxr_tensor *const *)tensors, 2, &tensors[3], &error));
  assert_ok(oxr_tensor_set_new(&inputs, &error));
  assert_ok(oxr_tensor_set_new(&results, &error));
  assert_ok(oxr_tensor_set_add(inputs, "items", tensors[3], &error));
  assert_ok(oxr_tensor_set_add(inputs, "at", tensors[2], &error));
  oxr_status status =
      oxr_evaluator_run(evaluator, inputs, (const char *[]){"y", NULL}, results, &error);
  if (!status) *y = oxr_tensor_at(oxr_tensor_set_tensor(results, 0), 0);
  for (size_t i = 0; i < OXR_COUNT(tensors); i++) oxr_tensor_release(tensors[i]);
  oxr_tensor_set_free(inputs);
  oxr_tensor_set_free(results);
  return status;
}

TEST(it_runs_again_after_each_kind_of_failure) {
  oxr_arena arena = {0};
  oxr_model *model = make_model(&arena);
  oxr_evaluator *evaluator;
  double y = 0;
  assert_ok(oxr_evaluator_new(model, NULL, &evaluator, &error));
  assert_int_equal(run_at(evaluator, 0, &y), OXR_UNAVAILABLE);
  assert_non_null(strstr(error.message, "local.Twice"));

  assert_ok(oxr_evaluator_define(evaluator, "local", "Twice", twice, NULL, &error));
  assert_int_equal(run_at(evaluator, 1, &y), OXR_INVALID);
  assert_non_null(strstr(error.message, "node 'doubled' (Twice) fails: it is negative"));
  assert_int_equal(run_at(evaluator, 2, &y), OXR_INVALID);
  assert_non_null(strstr(error.message, "node 'pick' (SequenceAt) fails: index 2"));
  assert_ok(run_at(evaluator, 0, &y));
  assert_true(y == -6);

  oxr_evaluator_free(evaluator);
  oxr_model_free(model);
  oxr_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(it_runs_again_after_each_kind_of_failure)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
