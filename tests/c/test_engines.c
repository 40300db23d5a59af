/* What an engine that shows inner tensors must do. tests/engines has the black boxes. */
#include "one_node.h"

#include "engine/registry.h"

static const char *const NAMES[] = {"onnxruntime", "ref"};
static oxr_error error;

static void for_each_engine(void (*test)(oxr_arena *arena, const oxr_job_context *job)) {
  for (size_t i = 0; i < OXR_COUNT(NAMES); i++) {
    oxr_arena arena = {0};
    oxr_job_context job = {.options = oxr_options_or_default(NULL), .error = &error};
    assert_ok(oxr_open_engine(&arena, job.options, NAMES[i], &job.engine, &error));
    test(&arena, &job);
    oxr_arena_free(&arena);
  }
}

static void run_at_many_sizes(oxr_arena *arena, const oxr_job_context *job) {
  const oxr_mode modes[] = {OXR_FOR_ANALYSIS, OXR_UNOPTIMIZED, OXR_OPTIMIZED};
  static double numbers[5000];
  for (size_t i = 0; i < OXR_COUNT(numbers); i++) numbers[i] = (double)i;
  for (size_t mode = 0; mode < OXR_COUNT(modes); mode++) {
    one_node *node = make_node(arena, "Neg", VECTOR(arena, OXR_FLOAT32, 1), NULL);
    oxr_program *program = (oxr_program *)node->segment.program;
    oxr_feed feed = node->segment.feeds.items[0];
    oxr_type *any_length;
    assert_ok(oxr_type_of(arena, feed.tensor, false, &any_length));
    program->values.items[feed.value].declared = any_length;
    oxr_compiled compiled;
    assert_ok(oxr_compile(job, arena, &node->segment,
                          &(oxr_engine_settings){modes[mode], OXR_MANY_RUNS}, &compiled));
    assert_int_equal(compiled.attempt.outcome, OXR_RAN);
    const oxr_tensor *results[3];
    const size_t lengths[] = {3000, 2, 5000};
    for (size_t run = 0; run < OXR_COUNT(lengths); run++) {
      feed.tensor = vector_of(arena, OXR_FLOAT32, lengths[run], numbers);
      assert_ok(oxr_run_compiled(&compiled, arena, &(oxr_feeds){&feed, 1}, &error));
      assert_int_equal(compiled.attempt.outcome, OXR_RAN);
      results[run] = compiled.attempt.results[0];
    }
    /* Only now, since a later run must leave earlier results alone. */
    for (size_t run = 0; run < OXR_COUNT(lengths); run++) {
      assert_int_equal(results[run]->count, lengths[run]);
      for (size_t i = 0; i < lengths[run]; i++)
        assert_true(oxr_tensor_at(results[run], i) == -numbers[i]);
    }
  }
}

static void fail_and_go_on(oxr_arena *arena, const oxr_job_context *job) {
  one_node *node =
      make_node(arena, "Gather", VECTOR(arena, OXR_FLOAT32, 4, 5), VECTOR(arena, OXR_INT64, 2));
  oxr_feeds *feeds = &node->segment.feeds;
  oxr_compiled compiled;
  assert_ok(oxr_compile(job, arena, &node->segment, &(oxr_engine_settings){.reuse = OXR_MANY_RUNS},
                        &compiled));
  assert_ok(oxr_run_compiled(&compiled, arena, feeds, &error));
  assert_int_equal(compiled.attempt.outcome, OXR_FAILED);
  assert_int_equal(compiled.attempt.lack, OXR_LACKS_NOTHING);
  feeds->items[1].tensor = VECTOR(arena, OXR_INT64, 1);
  assert_ok(oxr_run_compiled(&compiled, arena, feeds, &error));
  assert_int_equal(compiled.attempt.outcome, OXR_RAN);
  assert_true(oxr_tensor_at(compiled.attempt.results[0], 0) == 5);
}

static void tell_a_lack(oxr_arena *arena, const oxr_job_context *job) {
  const one_node *node = make_node(arena, "NoSuchOperator", VECTOR(arena, OXR_FLOAT32, 1), NULL);
  oxr_attempt attempt;
  oxr_status status = oxr_run_segment(job, arena, &node->segment, 0, &attempt);
  assert_true(status == OXR_UNAVAILABLE || attempt.outcome == OXR_REFUSED);
  assert_int_equal(attempt.lack, OXR_LACKS_OPERATOR);
}

static void keep_promises(oxr_arena *arena, const oxr_job_context *job) {
  const oxr_engine *engine = job->engine;
  const one_node *node = make_node(arena, "Neg", VECTOR(arena, OXR_FLOAT32, 1), NULL);
  const oxr_engine_settings settings = {
      OXR_OPTIMIZED, .repeat = oxr_engine_has(engine, OXR_CAN_PROFILE) ? 3 : 0, .list_passes = true,
      .keep_graph = true, .keep_profile = true};
  oxr_compiled compiled;
  assert_ok(oxr_compile_and_run(job, arena, &node->segment, &settings, &compiled));
  assert_int_equal(engine->optimizer != NULL, oxr_engine_has(engine, OXR_CAN_OPTIMIZE));
  assert_int_equal(compiled.graph != NULL, oxr_engine_has(engine, OXR_CAN_SAVE_GRAPH));
  assert_int_equal(compiled.offered_passes.count > 0,
                   oxr_engine_has(engine, OXR_CAN_DISABLE_PASSES));
  assert_int_equal(compiled.profile.size > 0, oxr_engine_has(engine, OXR_CAN_PROFILE));
  assert_int_equal(compiled.seconds.count, settings.repeat);
}

TEST(it_compiles_once_and_runs_at_many_sizes) { for_each_engine(run_at_many_sizes); }
TEST(a_failed_run_leaves_it_usable) { for_each_engine(fail_and_go_on); }
TEST(it_tells_what_it_lacks_by_a_code) { for_each_engine(tell_a_lack); }
TEST(it_has_the_capabilities_that_it_states) { for_each_engine(keep_promises); }

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(it_compiles_once_and_runs_at_many_sizes),
                                     cmocka_unit_test(a_failed_run_leaves_it_usable),
                                     cmocka_unit_test(it_tells_what_it_lacks_by_a_code),
                                     cmocka_unit_test(it_has_the_capabilities_that_it_states)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
