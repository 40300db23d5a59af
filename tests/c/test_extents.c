#include "base/map.h"
#include "engine/extents.h"
#include "testing.h"

#include <stdlib.h>

TEST(ranges_never_overlap_and_all_come_back) {
  enum { SIZE = 2000, SLOTS = 40 };
  oxr_extents extents = {0};
  oxr_extent held[SLOTS] = {0};
  bool used[SIZE] = {0};
  oxr_extents_give(&extents, (oxr_extent){0, SIZE});
  for (uint64_t turn = 0; turn < 20000; turn++) {
    oxr_extent *slot = &held[oxr_mix(1, turn) % SLOTS];
    for (uint64_t i = 0; i < slot->size; i++) used[slot->offset + i] = false;
    oxr_extents_give(&extents, *slot);
    *slot = (oxr_extent){oxr_mix(2, turn) % (SIZE - 100), 1 + oxr_mix(3, turn) % 100};
    bool is_free = true;
    for (uint64_t i = 0; i < slot->size; i++) is_free &= !used[slot->offset + i];
    bool taken = turn % 2 ? oxr_extents_claim(&extents, *slot)
                          : oxr_extents_take(&extents, slot->size, &slot->offset);
    if (turn % 2) assert_int_equal(taken, is_free);
    if (!taken) slot->size = 0;
    for (uint64_t i = 0; i < slot->size; i++) {
      assert_false(used[slot->offset + i]);
      used[slot->offset + i] = true;
    }
  }
  for (int i = 0; i < SLOTS; i++) oxr_extents_give(&extents, held[i]);
  assert_int_equal(extents.count, 1);
  assert_int_equal(extents.items[0].size, SIZE);
  free(extents.items);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(ranges_never_overlap_and_all_come_back)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
