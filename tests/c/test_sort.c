#include "base/sort.h"
#include "testing.h"

#include <stdlib.h>

typedef struct item {
  int key, position;
} item;

static int by_key(const void *left, const void *right) {
  return ((const item *)left)->key - ((const item *)right)->key;
}

static void check(size_t count, uint32_t keys) {
  item *items = calloc(count + 1, sizeof *items);
  int *given = calloc(count + 1, sizeof *given);
  uint32_t random = (uint32_t)count;
  for (size_t i = 0; i < count; i++) {
    random = random * 1664525 + 1013904223;
    items[i] = (item){given[i] = (int)((random >> 8) % keys), (int)i};
  }
  oxr_sort(items, count, sizeof *items, by_key);
  for (size_t i = 0; i < count; i++) {
    assert_int_equal(items[i].key, given[items[i].position]);
    if (!i) continue;
    assert_true(items[i - 1].key <= items[i].key);
    assert_true(items[i - 1].key < items[i].key || items[i - 1].position < items[i].position);
  }
  free(items);
  free(given);
}

TEST(equal_items_keep_their_order) {
  for (size_t count = 0; count < 20000; count += 1 + count / 4)
    for (uint32_t keys = 1; keys < 100000; keys *= 7) check(count, keys);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(equal_items_keep_their_order)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
