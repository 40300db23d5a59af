/* Shrinking a list while a predicate holds. */
#include "testing.h"

#include "base/map.h"
#include "reduce/reducer.h"

enum { LENGTH = 200 };

static oxr_status has_all(void *context, oxr_arena *scratch, const oxr_ids *items, bool *holds) {
  (void)scratch;
  *holds = true;
  OXR_EACH (needed, *(const oxr_ids *)context) *holds &= oxr_ids_find(items, *needed) >= 0;
  return OXR_OK;
}

TEST(only_the_needed_items_are_left_in_their_order) {
  for (uint64_t seed = 0; seed < 50; seed++) {
    int all[LENGTH], needed[LENGTH];
    oxr_ids items = {all, LENGTH}, wanted = {needed};
    for (int i = 0; i < LENGTH; i++) {
      all[i] = i;
      if (i == (int)seed || oxr_mix(seed, (uint64_t)i) % 50 == 0) needed[wanted.count++] = i;
    }
    assert_ok(oxr_shrink_list(&items, has_all, &wanted));
    assert_int_equal(items.count, wanted.count);
    assert_memory_equal(all, needed, wanted.count * sizeof(int));
  }
}

static oxr_status cancel(void *context, oxr_arena *scratch, const oxr_ids *items, bool *holds) {
  (void)context, (void)scratch, (void)items;
  *holds = true;
  return OXR_CANCELLED;
}

TEST(a_failure_of_the_predicate_removes_nothing) {
  oxr_ids items = {(int[]){1, 2, 3}, 3};
  assert_int_equal(oxr_shrink_list(&items, cancel, NULL), OXR_CANCELLED);
  assert_int_equal(items.count, 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(only_the_needed_items_are_left_in_their_order),
      cmocka_unit_test(a_failure_of_the_predicate_removes_nothing)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
