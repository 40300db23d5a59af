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

/* Whether the UTF-16 gives `expected`, or for NULL, is refused. */
static bool converts(const char *bytes, size_t size, const char *expected) {
  oxr_arena arena = {0};
  oxr_text text = {.arena = &arena};
  bool valid = oxr_text_utf16(&text, (oxr_span){(const uint8_t *)bytes, size});
  bool right = expected ? valid && oxr_equal(oxr_text_string(&text), expected) : !valid;
  oxr_arena_free(&arena);
  return right;
}

TEST(utf16_is_read_in_both_byte_orders) {
  const char *expected = "z\xe2\x82\xac\xf0\x9f\x98\x80";
  assert_true(converts("\xff\xfez\0\xac\x20\x3d\xd8\0\xde", 10, expected));
  assert_true(converts("\xfe\xff\0z\x20\xac\xd8\x3d\xde\0", 10, expected));
}

TEST(half_a_unit_and_a_lone_surrogate_are_refused) {
  assert_true(converts("\xff\xfez", 3, NULL));
  assert_true(converts("\xff\xfe\x3d\xd8", 4, NULL));
  assert_true(converts("\xff\xfe\x3d\xd8z\0", 6, NULL));
  assert_true(converts("\xff\xfe\0\xde", 4, NULL));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(letter_case_is_ignored_in_ascii_alone),
      cmocka_unit_test(bytes_are_searched_past_a_nul_and_up_to_their_size),
      cmocka_unit_test(utf16_is_read_in_both_byte_orders),
      cmocka_unit_test(half_a_unit_and_a_lone_surrogate_are_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
