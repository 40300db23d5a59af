/* Which splits of a tree ensemble lie on which columns of an input. */
#include "testing.h"

#include "probe/splits.h"

#define LIST(type, ...)                                                                            \
  { (type[]){__VA_ARGS__}, OXR_COUNT(((type[]){__VA_ARGS__})) }
#define NAMES(...) LIST(const char *, __VA_ARGS__)
#define INTS(label, ...)                                                                           \
  { .name = (label), .type = OXR_ATTRIBUTE_INTS, .ints = LIST(int64_t, __VA_ARGS__) }
#define FLOATS(label, ...)                                                                         \
  { .name = (label), .type = OXR_ATTRIBUTE_FLOATS, .floats = LIST(float, __VA_ARGS__) }

static const char ML[] = "ai.onnx.ml";

/* The ensemble reads b[2], b[0], a[0], and a[0] scaled. Its one tree tests each, and b[0] thrice.
 */
TEST(splits_are_listed_by_the_columns_of_the_input_unless_it_is_scaled) {
  oxr_attribute picked[] = {INTS("value_ints", 2, 0)},
                scaling[] = {FLOATS("offset", 1), FLOATS("scale", 2)},
                axis[] = {{.name = "axis", .type = OXR_ATTRIBUTE_INT, .i = 1}},
                tree[] = {INTS("tree_roots", 0),
                          INTS("nodes_featureids", 0, 1, 2, 3, 1, 1),
                          FLOATS("nodes_splits", 10, 25, 30, 40, 20, 25),
                          INTS("nodes_modes", 0, 0, 0, 0, 0, 0),
                          INTS("nodes_truenodeids", 1, 2, 3, 4, 5, 0),
                          INTS("nodes_trueleafs", 0, 0, 0, 0, 0, 1),
                          INTS("nodes_falsenodeids", 0, 0, 0, 0, 0, 0),
                          INTS("nodes_falseleafs", 1, 1, 1, 1, 1, 1),
                          INTS("leaf_targetids", 0),
                          FLOATS("leaf_weights", 1)};
  oxr_node nodes[] = {{.op_type = "Constant", .outputs = NAMES("which"), .attributes = {picked, 1}},
                      {.op_type = "ArrayFeatureExtractor",
                       .domain = ML,
                       .inputs = NAMES("b", "which"),
                       .outputs = NAMES("some")},
                      {.op_type = "Scaler",
                       .domain = ML,
                       .inputs = NAMES("a"),
                       .outputs = NAMES("scaled"),
                       .attributes = {scaling, 2}},
                      {.op_type = "Concat",
                       .inputs = NAMES("some", "a", "scaled"),
                       .outputs = NAMES("all"),
                       .attributes = {axis, 1}},
                      {.op_type = "TreeEnsemble",
                       .domain = ML,
                       .inputs = NAMES("all"),
                       .outputs = NAMES("y"),
                       .attributes = {tree, OXR_COUNT(tree)}}};
  oxr_dim narrow[] = {{.symbol = "n"}, {.message.present = OXR_DIM_HAS_SIZE, .size = 1}},
          wide[] = {{.symbol = "n"}, {.message.present = OXR_DIM_HAS_SIZE, .size = 3}};
  oxr_declared_shape shapes[] = {{.dims = {narrow, 2}}, {.dims = {wide, 2}}};
  oxr_tensor_type tensors[] = {{.dtype = OXR_FLOAT32, .shape = &shapes[0]},
                               {.dtype = OXR_FLOAT32, .shape = &shapes[1]}};
  oxr_type types[] = {{.tensor = &tensors[0]}, {.tensor = &tensors[1]}};
  oxr_value_info inputs[] = {{.name = "a", .type = &types[0]}, {.name = "b", .type = &types[1]}},
                 output = {.name = "y"};
  oxr_graph graph = {
      .nodes = {nodes, OXR_COUNT(nodes)}, .inputs = {inputs, 2}, .outputs = {&output, 1}};
  oxr_opset opsets[] = {{.domain = "", .version = 18}, {.domain = ML, .version = 5}};
  oxr_model model = {.label = "trees",
                     .proto = {.ir_version = 10, .graph = &graph, .opsets = {opsets, 2}}};

  oxr_arena arena = {0};
  oxr_program *program;
  oxr_error error;
  oxr_splits splits;
  assert_ok(oxr_program_of_model(&arena, &model, &program, &error));
  const oxr_split expected[2][3] = {{{0, 30}}, {{0, 20}, {0, 25}, {2, 10}}};
  for (size_t input = 0; input < 2; input++) {
    assert_ok(oxr_list_splits(&arena, program, program->inputs.items[input], &splits));
    assert_int_equal(splits.count, input ? 3 : 1);
    assert_memory_equal(splits.items, expected[input], splits.count * sizeof(oxr_split));
  }
  oxr_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(splits_are_listed_by_the_columns_of_the_input_unless_it_is_scaled)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
