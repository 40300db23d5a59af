/* The public API on a model of two nodes: y = Relu(x) * factor. */
#include "model/model.h"
#include "testing.h"

#include <onnxray/onnxray.h>

#include <stdlib.h>

static oxr_span serialize(oxr_arena *arena, float factor) {
  oxr_dim dim = {.symbol = "n"};
  oxr_type type = {.tensor = &(oxr_tensor_type){.dtype = OXR_FLOAT32,
                                                .shape = &(oxr_declared_shape){.dims = {&dim, 1}}}};
  oxr_node nodes[] = {
      {.name = "scale",
       .op_type = "Mul",
       .inputs = {(const char *[]){"h", "factor"}, 2},
       .outputs = {(const char *[]){"y"}, 1}},
      {.name = "relu",
       .op_type = "Relu",
       .inputs = {(const char *[]){"x"}, 1},
       .outputs = {(const char *[]){"h"}, 1}},
  };
  oxr_initializer weight = {.name = "factor",
                            .dtype = OXR_FLOAT32,
                            .raw_data = {(const uint8_t *)&factor, sizeof factor}};
  oxr_graph graph = {.nodes = {nodes, 2},
                     .initializers = {&weight, 1},
                     .inputs = {&(oxr_value_info){.name = "x", .type = &type}, 1},
                     .outputs = {&(oxr_value_info){.name = "y", .type = &type}, 1}};
  oxr_model_proto proto = {
      .ir_version = 8, .graph = &graph, .opsets = {&(oxr_opset){.version = 17}, 1}};
  oxr_span bytes;
  assert_ok(oxr_message_bytes(&(oxr_encoding){.arena = arena}, &oxr_model_schema, &proto, &bytes));
  return bytes;
}

static void free_model(void *model) { oxr_model_free(model); }

static oxr_model *make_model(oxr_arena *arena, float factor) {
  oxr_span bytes = serialize(arena, factor);
  oxr_model *model;
  oxr_error error;
  assert_ok(oxr_model_parse(bytes.data, bytes.size, NULL, NULL, &model, &error));
  assert_ok(oxr_defer(arena, free_model, model));
  return model;
}

static void count_call(void *calls) { ++*(int *)calls; }

TEST(run_computes_from_the_callers_memory_and_lets_go_of_it_once) {
  oxr_arena arena = {0};
  oxr_error error;
  oxr_tensor *x;
  oxr_tensor_set *inputs;
  oxr_report *report;
  int releases = 0;
  static const float numbers[] = {-1, 2}, expected[] = {0, 6};
  assert_ok(oxr_tensor_wrap(OXR_FLOAT32, 1, (int64_t[]){2}, numbers, sizeof numbers, count_call,
                            &releases, &x, &error));
  assert_ok(oxr_tensor_set_new(&inputs, &error));
  assert_ok(oxr_tensor_set_add(inputs, "x", x, &error));
  oxr_tensor_release(x);
  assert_ok(oxr_run(make_model(&arena, 3), inputs, NULL, &report, &error));
  oxr_tensor_set_free(inputs);
  oxr_arena_free(&arena);
  assert_int_equal(releases, 1);
  size_t size;
  assert_memory_equal(oxr_tensor_data(oxr_tensor_set_tensor(oxr_report_tensors(report), 0), &size),
                      expected, sizeof expected);
  oxr_report_free(report);
}

TEST(sbs_names_the_node_and_the_report_outlives_the_models) {
  oxr_arena arena = {0};
  oxr_error error;
  oxr_report *report;
  assert_ok(
      oxr_sbs(make_model(&arena, 3), make_model(&arena, 3.003F), NULL, NULL, &report, &error));
  oxr_arena_free(&arena);
  assert_int_equal(oxr_report_verdict(report), OXR_VERDICT_FAULT);
  assert_string_equal(oxr_report_finding(report, 0)->nodes[0], "scale");
  assert_string_equal(oxr_report_finding(report, 0)->reason, "weight_differs");
  assert_null(oxr_report_finding(report, 1));
  oxr_report_free(report);
}

static bool allow_some(void *left, const char *stage, size_t done, size_t total) {
  (void)stage;
  assert_true(done <= total);
  return (*(int *)left)-- > 0;
}

/* Fifty samples, which are all negative but the one at index 37. */
static oxr_status read_sample(void *calls, size_t index, oxr_tensor_set *sample, bool *found,
                              oxr_error *error) {
  static const float negative[] = {-1, -2}, mixed[] = {-1, 2};
  count_call(calls);
  *found = index < 50;
  if (!*found) return OXR_OK;
  oxr_tensor *x;
  oxr_status status =
      oxr_tensor_wrap(OXR_FLOAT32, 1, (int64_t[]){2}, index == 37 ? mixed : negative, sizeof mixed,
                      NULL, NULL, &x, error);
  if (status) return status;
  status = oxr_tensor_set_add(sample, "x", x, error);
  oxr_tensor_release(x);
  return status;
}

TEST(sbs_reads_each_of_the_callers_samples_once_and_finds_the_one_that_differs) {
  oxr_arena arena = {0};
  oxr_error error;
  oxr_options *options;
  oxr_report *report;
  int calls = 0;
  assert_ok(oxr_options_new(&options, &error));
  assert_ok(oxr_options_set(options, "probes", "0", &error));
  oxr_options_set_inputs(options, read_sample, &calls);
  assert_ok(oxr_sbs(make_model(&arena, 3), make_model(&arena, 4), NULL, options, &report, &error));
  assert_int_equal(calls, 51);
  assert_int_equal(oxr_report_verdict(report), OXR_VERDICT_FAULT);
  oxr_report_free(report);
  oxr_options_free(options);
  oxr_arena_free(&arena);
}

TEST(a_job_can_be_cancelled_at_each_step) {
  oxr_arena arena = {0};
  oxr_error error;
  oxr_options *options;
  oxr_report *report = NULL;
  assert_ok(oxr_options_new(&options, &error));
  int allowed = 0;
  for (int left; !report; allowed++) {
    left = allowed;
    oxr_options_set_progress(options, allow_some, &left);
    oxr_status status =
        oxr_sbs(make_model(&arena, 1), make_model(&arena, 2), NULL, options, &report, &error);
    assert_int_equal(status, report ? OXR_OK : OXR_CANCELLED);
  }
  assert_true(allowed > 2);
  oxr_report_free(report);
  oxr_options_free(options);
  oxr_arena_free(&arena);
}

static bool discard(void *context, const char *text, size_t size) {
  return !context && text && size;
}

TEST(damaged_models_are_refused_or_listed_within_bounds) {
  oxr_arena arena = {0};
  oxr_span whole = serialize(&arena, 1);
  for (uint64_t damage = 0; damage < 20000; damage++) {
    bool cut = damage + 1 < whole.size;
    size_t size = cut ? damage + 1 : whole.size;
    uint8_t *copy = memcpy(malloc(size), whole.data, size);
    for (uint64_t i = 0; !cut && i < 2; i++)
      copy[oxr_mix(damage, i) % size] = (uint8_t)oxr_mix(~damage, i);
    oxr_model *model;
    oxr_error error;
    oxr_status status = oxr_model_parse(copy, size, free, copy, &model, &error);
    if (!status) status = oxr_model_render(model, "pretty", NULL, discard, NULL, &error);
    assert_true(status == OXR_INVALID || status == OXR_LIMIT || (!status && !cut));
    oxr_model_free(model);
  }
  oxr_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(run_computes_from_the_callers_memory_and_lets_go_of_it_once),
      cmocka_unit_test(sbs_names_the_node_and_the_report_outlives_the_models),
      cmocka_unit_test(sbs_reads_each_of_the_callers_samples_once_and_finds_the_one_that_differs),
      cmocka_unit_test(a_job_can_be_cancelled_at_each_step),
      cmocka_unit_test(damaged_models_are_refused_or_listed_within_bounds),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
