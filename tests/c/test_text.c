/* The string functions that stand in for those of the GNU C library. */
#include "base/text.h"
#include "testing.h"

TEST(letter_case_is_ignored_in_ascii_alone) {
  assert_true(oxr_equal_any_case("CUDA", "cuda"));
  assert_false(oxr_equal_any_case("CUDA", "cud") || oxr_equal_any_case("cud", "CUDA"));
  assert_false(oxr_equal_any_case("[", "{") || oxr_equal_any_case("\xc3\x89", "\xc3\xa9"));
  assert_true(oxr_starts_any_case("Infinity", "inf"));
  assert_false(oxr_starts_any_case("in", "inf"));
  assert_true(oxr_contains_any_case("std::BAD_alloc", "bad_alloc") &&
              oxr_contains_any_case("", ""));
  assert_false(oxr_contains_any_case("bad_allo", "bad_alloc"));
}

TEST(bytes_are_searched_past_a_nul_and_up_to_their_size) {
  assert_true(oxr_bytes_contain("a\0.npy", 6, ".npy"));
  assert_false(oxr_bytes_contain("a\0.npy", 5, ".npy"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(letter_case_is_ignored_in_ascii_alone),
      cmocka_unit_test(bytes_are_searched_past_a_nul_and_up_to_their_size)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
