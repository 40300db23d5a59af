/* The judge's two rules. Expected results come from the C library's mathematics. */
#include "one_node.h"

#include "reference/reference.h"
#include "tolerance/node.h"
#include "tolerance/outputs.h"

#include <math.h>

enum { COUNT = 64 };

static oxr_arena arena;
static oxr_error error;
static oxr_job_context evaluator;

#define FLOATS(...) VECTOR(&arena, OXR_FLOAT32, __VA_ARGS__)

#define assert_ruling(ruling, wanted_grade, wanted_reason)                                         \
  do {                                                                                             \
    __typeof__(ruling) own_ = (ruling);                                                            \
    assert_string_equal(oxr_reason_code(own_.reason), oxr_reason_code(wanted_reason));             \
    assert_int_equal(own_.grade, wanted_grade);                                                    \
  } while (0)

static double identity(double x) { return x; }

/* `function` of COUNT numbers from `first` on, each result times `factor`. */
static oxr_tensor *tabulate(oxr_dtype dtype, double (*function)(double), double first,
                            double factor) {
  double numbers[COUNT];
  for (int i = 0; i < COUNT; i++) numbers[i] = factor * function(first + i / 16.0);
  return vector_of(&arena, dtype, COUNT, numbers);
}

static oxr_evidence evidence_of(const one_node *node, oxr_relation relation,
                                const oxr_tensor *expected, const oxr_tensor *got) {
  return (oxr_evidence){expected,
                        got,
                        relation,
                        {NULL, &node->segment, node->result},
                        {&evaluator, &node->segment, node->result}};
}

static oxr_ruling judge(oxr_evidence evidence) {
  oxr_ruling ruling;
  assert_ok(oxr_judge_node(&evidence, &ruling));
  return ruling;
}

/* Of a node whose result is `factor` times the right one. */
static oxr_ruling judge_scaled(const char *op_type, double (*function)(double), oxr_dtype dtype,
                               oxr_relation relation, double factor) {
  const one_node *node = make_node(&arena, op_type, tabulate(dtype, identity, 1, 1), NULL);
  return judge(evidence_of(node, relation, tabulate(dtype, function, 1, 1),
                           tabulate(dtype, function, 1, factor)));
}

TEST(one_limit_holds_for_every_relation) {
  for (oxr_relation relation = OXR_SAME_NODES; relation <= OXR_REWRITTEN; relation++) {
    assert_ruling(judge_scaled("Sqrt", sqrt, OXR_FLOAT32, relation, 1), OXR_ACCURATE,
                  OXR_NO_REASON);
    assert_ruling(judge_scaled("Sqrt", sqrt, OXR_FLOAT32, relation, 1 + 1e-5), OXR_ACCURATE,
                  OXR_WHY_ROUNDING);
    assert_ruling(judge_scaled("Sqrt", sqrt, OXR_FLOAT32, relation, 1 + 8e-5), OXR_WRONG,
                  OXR_WHY_VALUE_DIFFERS);
  }
}

TEST(the_limit_follows_the_type) {
  assert_int_equal(judge_scaled("Sqrt", sqrt, OXR_FLOAT16, OXR_SAME_NODES, 1.002).grade,
                   OXR_ACCURATE);
  assert_int_equal(judge_scaled("Sqrt", sqrt, OXR_FLOAT16, OXR_SAME_NODES, 1.05).grade, OXR_WRONG);
  assert_int_equal(judge_scaled("Sqrt", sqrt, OXR_FLOAT64, OXR_SAME_NODES, 1 + 1e-7).grade,
                   OXR_WRONG);
  /* A rewritten float64 node may hold a float32 attribute. */
  assert_int_equal(judge_scaled("Sqrt", sqrt, OXR_FLOAT64, OXR_REWRITTEN, 1 + 1e-7).grade,
                   OXR_ACCURATE);
}

TEST(a_node_that_only_moves_elements_is_exact) {
  assert_int_equal(judge_scaled("Identity", identity, OXR_FLOAT32, OXR_SAME_NODES, 1 + 2e-7).grade,
                   OXR_WRONG);
}

TEST(a_small_element_of_an_elementwise_node_counts) {
  const one_node *node = make_node(&arena, "Mul", FLOATS(1e6, 1e-3), FLOATS(1, 1));
  oxr_ruling ruling =
      judge(evidence_of(node, OXR_SAME_NODES, FLOATS(1e6, 1e-3), FLOATS(1e6, 2e-3)));
  assert_int_equal(ruling.grade, OXR_WRONG);
  assert_int_equal(ruling.at, 1);
}

TEST(a_sensitive_result_is_excused_unless_its_node_was_edited) {
  /* The last bit of 100,000 is 1/128. */
  const one_node *node = make_node(&arena, "Sin", tabulate(OXR_FLOAT32, identity, 1e5, 1), NULL);
  const oxr_tensor *right = tabulate(OXR_FLOAT32, sin, 1e5, 1),
                   *near = tabulate(OXR_FLOAT32, sin, 1e5 + 1 / 128.0, 1),
                   *far = tabulate(OXR_FLOAT32, sin, 1e5 + 1, 1);
  assert_ruling(judge(evidence_of(node, OXR_SAME_NODES, right, near)), OXR_EXPECTED_LOSS,
                OXR_WHY_ILL_CONDITIONED);
  assert_ruling(judge(evidence_of(node, OXR_REWRITTEN, right, near)), OXR_EXPECTED_LOSS,
                OXR_WHY_ILL_CONDITIONED);
  assert_int_equal(judge(evidence_of(node, OXR_EDITED, right, near)).grade, OXR_WRONG);
  assert_int_equal(judge(evidence_of(node, OXR_SAME_NODES, right, far)).grade, OXR_WRONG);
  oxr_evidence without_rerun = evidence_of(node, OXR_SAME_NODES, right, near);
  without_rerun.reference.job = NULL;
  assert_int_equal(judge(without_rerun).grade, OXR_WRONG);
}

TEST(shapes_and_special_numbers) {
  const oxr_tensor *right = FLOATS(1, 2);
  const one_node *node = make_node(&arena, "Sqrt", FLOATS(1, 4), NULL);
  assert_ruling(judge(evidence_of(node, OXR_REWRITTEN, right, FLOATS(1, 2, 3))), OXR_WRONG,
                OXR_WHY_SHAPE_DIFFERS);
  assert_ruling(judge(evidence_of(node, OXR_SAME_NODES, right, FLOATS(1, NAN))), OXR_WRONG,
                OXR_WHY_ONE_SIDED_NAN);
  assert_ruling(judge(evidence_of(node, OXR_RETYPED, FLOATS(1, 7e4),
                                  VECTOR(&arena, OXR_FLOAT16, 1, INFINITY))),
                OXR_WRONG, OXR_WHY_OVERFLOW);
  assert_int_equal(
      judge(evidence_of(node, OXR_REWRITTEN, FLOATS(1, -INFINITY), FLOATS(1, -1e4))).grade,
      OXR_ACCURATE);
}

TEST(two_engines_may_differ_on_a_nan) {
  const one_node *node = make_node(&arena, "Relu", FLOATS(1, NAN), NULL);
  assert_ruling(judge(evidence_of(node, OXR_SAME_NODES, FLOATS(1, NAN), FLOATS(1, 0))),
                OXR_NO_RIGHT_ANSWER, OXR_WHY_UNDEFINED_RESULT);
  assert_int_equal(judge(evidence_of(node, OXR_OTHER_OPERATOR, FLOATS(1, NAN), FLOATS(1, 0))).grade,
                   OXR_WRONG);
}

static double in_steps(double x) { return round(4 * sin(x)) / 4; }

TEST(only_a_regions_own_quantizers_explain_noise) {
  const one_node *node = make_node(&arena, "Sin", tabulate(OXR_FLOAT32, identity, 0, 1), NULL);
  oxr_evidence evidence = evidence_of(node, OXR_REWRITTEN, tabulate(OXR_FLOAT32, sin, 0, 1),
                                      tabulate(OXR_FLOAT32, in_steps, 0, 1));
  evidence.bits = 8;
  assert_ruling(judge(evidence), OXR_WRONG, OXR_WHY_BEYOND_QUANTIZATION);
  evidence.got = tabulate(OXR_FLOAT32, sin, 0, 1.1);
  assert_ruling(judge(evidence), OXR_WRONG, OXR_WHY_WRONG_SCALE);
  assert_float_equal(judge(evidence).gain, 1.1, 1e-5);
}

TEST(a_given_tolerance_replaces_the_rule) {
  const one_node *node = make_node(&arena, "Sqrt", FLOATS(1, 4), NULL);
  const oxr_evidence evidence = evidence_of(node, OXR_EDITED, FLOATS(1, 2), FLOATS(1, 2.1));
  assert_int_equal(oxr_judge_by_tolerance(&evidence, 0.2, 0).grade, OXR_ACCURATE);
  assert_ruling(oxr_judge_by_tolerance(&evidence, 0, 0.01), OXR_WRONG, OXR_WHY_BEYOND_TOLERANCE);
}

static oxr_output_grade grade_scaled(double factor, oxr_output_evidence evidence) {
  evidence.expected = tabulate(OXR_FLOAT32, sin, 0, 1);
  evidence.got = tabulate(OXR_FLOAT32, sin, 0, factor);
  return oxr_judge_output(&evidence).grade;
}

TEST(an_output_is_suspect_where_a_node_would_be_wrong) {
  const oxr_output_evidence alone = {0}, judged = {.nodes_agree = true};
  assert_int_equal(grade_scaled(1 + 1e-5, alone), OXR_OUTPUT_AGREES);
  assert_int_equal(grade_scaled(1 + 8e-5, alone), OXR_OUTPUT_SUSPECT);
  assert_int_equal(grade_scaled(1 + 8e-5, judged), OXR_OUTPUT_AGREES);
  assert_int_equal(grade_scaled(1.01, judged), OXR_OUTPUT_AMPLIFIED);
  assert_int_equal(grade_scaled(1.2, judged), OXR_OUTPUT_UNCHECKED);
}

TEST(an_output_may_lose_what_its_types_and_the_reference_do) {
  assert_int_equal(
      grade_scaled(1.002, (oxr_output_evidence){.roundoff = oxr_roundoff(OXR_FLOAT16)}),
      OXR_OUTPUT_AGREES);
  assert_int_equal(grade_scaled(1.002, (oxr_output_evidence){.noise = 1e-3}), OXR_OUTPUT_AGREES);
  assert_int_equal(grade_scaled(1.1, (oxr_output_evidence){.noise = 1e-3}), OXR_OUTPUT_SUSPECT);
  assert_int_equal(grade_scaled(1.1, (oxr_output_evidence){.noise = 0.1}), OXR_OUTPUT_UNCHECKED);
}

static oxr_output_ruling judge_output(const oxr_tensor *expected, const oxr_tensor *got) {
  return oxr_judge_output(&(oxr_output_evidence){expected, got});
}

TEST(outputs_that_no_rounding_explains) {
  assert_ruling(judge_output(FLOATS(1, 2), NULL), OXR_OUTPUT_WRONG, OXR_WHY_SHAPE_DIFFERS);
  assert_ruling(judge_output(FLOATS(1, 2), VECTOR(&arena, OXR_INT64, 1, 2)), OXR_OUTPUT_WRONG,
                OXR_WHY_OUTPUT_TYPE);
  assert_int_equal(judge_output(FLOATS(1, 2), FLOATS(1, NAN)).grade, OXR_OUTPUT_WRONG);
  assert_ruling(judge_output(FLOATS(NAN), FLOATS(NAN)), OXR_OUTPUT_UNCHECKED,
                OXR_WHY_NO_FINITE_OUTPUT);
  assert_int_equal(judge_output(FLOATS(1e12, 1, 2, 3), FLOATS(1e12, 1, 2, 4)).grade,
                   OXR_OUTPUT_SUSPECT);
  assert_int_equal(
      judge_output(VECTOR(&arena, OXR_INT64, 1e9), VECTOR(&arena, OXR_INT64, 1e9 + 1)).grade,
      OXR_OUTPUT_SUSPECT);
}

static int open_evaluator(void **state) {
  (void)state;
  evaluator = (oxr_job_context){.options = oxr_options_or_default(NULL), .error = &error};
  return oxr_open_reference(&arena, evaluator.options, (oxr_reference_settings){0},
                            &evaluator.engine);
}

static int free_all(void **state) {
  (void)state;
  oxr_arena_free(&arena);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_limit_holds_for_every_relation),
      cmocka_unit_test(the_limit_follows_the_type),
      cmocka_unit_test(a_node_that_only_moves_elements_is_exact),
      cmocka_unit_test(a_small_element_of_an_elementwise_node_counts),
      cmocka_unit_test(a_sensitive_result_is_excused_unless_its_node_was_edited),
      cmocka_unit_test(shapes_and_special_numbers),
      cmocka_unit_test(two_engines_may_differ_on_a_nan),
      cmocka_unit_test(only_a_regions_own_quantizers_explain_noise),
      cmocka_unit_test(a_given_tolerance_replaces_the_rule),
      cmocka_unit_test(an_output_is_suspect_where_a_node_would_be_wrong),
      cmocka_unit_test(an_output_may_lose_what_its_types_and_the_reference_do),
      cmocka_unit_test(outputs_that_no_rounding_explains)};
  return cmocka_run_group_tests(tests, open_evaluator, free_all);
}
