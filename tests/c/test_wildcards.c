#include "base/map.h"
#include "base/text.h"
#include "base/wildcards.h"
#include "testing.h"

#ifdef __GLIBC__
#include <fnmatch.h>
#endif

TEST(a_character_is_a_code_point_or_an_invalid_byte) {
  static const struct {
    const char *pattern, *text;
    bool matches;
  } CASES[] = {
      {"?", "é", true},        {"??", "é", false},          {"*??", "€", false},
      {"[à-ü]x", "éx", true},  {"[!é]", "è", true},         {"[!é]", "é", false},
      {"a?", "a\xc3", true},   {"??", "\xe2\x82", true},    {"\xff*", "\xff/.", true},
      {"\xff", "\xfe", false}, {"é", "\xe9", false},        {"*\xa9", "é", false},
      {"[a-", "[a-", true},    {"[[:alpha:]]", "é", false},
  };
  for (size_t i = 0; i < OXR_COUNT(CASES); i++)
    if (oxr_matches_wildcards(CASES[i].pattern, CASES[i].text, true) != CASES[i].matches)
      fail_msg("'%s' on '%s'", CASES[i].pattern, CASES[i].text);
}

TEST(many_stars_take_no_exponential_time) {
  char text[2000] = {0};
  memset(text, 'a', sizeof text - 1);
  assert_false(oxr_matches_wildcards("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b", text, true));
}

#ifdef __GLIBC__
static bool agreed_match(const char *pattern, const char *text, bool escapes) {
  bool expected = fnmatch(pattern, text, escapes ? 0 : FNM_NOESCAPE) == 0;
  if (oxr_matches_wildcards(pattern, text, escapes) != expected)
    fail_msg("'%s' on '%s' with escapes=%d must give %d", pattern, text, escapes, expected);
  return expected;
}

/* Fills `text` with fewer than `size` random characters of `alphabet`. */
static void draw(char *text, size_t size, const char *alphabet, uint64_t seed) {
  size_t length = oxr_mix(seed, size) % size;
  for (size_t i = 0; i < length; i++) text[i] = alphabet[oxr_mix(seed, i) % strlen(alphabet)];
  text[length] = 0;
}

TEST(random_patterns_match_as_for_fnmatch) {
  int matches = 0;
  for (uint64_t seed = 0; seed < 400000; seed++) {
    char pattern[9], text[5];
    draw(pattern, sizeof pattern, "ac**?[[]]!^-\\", oxr_mix(1, seed));
    draw(text, sizeof text, "aabc[]!-\\/.", oxr_mix(2, seed));
    /* glibc matches nothing if the pattern ends in the middle of a range. */
    if (!oxr_ends_with(pattern, "-")) matches += agreed_match(pattern, text, seed % 2);
  }
  assert_true(matches > 10000);
}

TEST(classes_hold_what_those_of_fnmatch_do) {
  static const char *const NAMES[] = {"alnum", "alpha", "blank", "cntrl", "digit", "graph",
                                      "lower", "print", "punct", "space", "upper", "xdigit"};
  oxr_arena arena = {0};
  for (size_t i = 0; i < OXR_COUNT(NAMES); i++)
    for (int c = 1; c < 128; c++) {
      agreed_match(oxr_format(&arena, "[[:%s:]]", NAMES[i]), (char[]){(char)c, 0}, true);
      agreed_match(oxr_format(&arena, "[!_[:%s:]-]", NAMES[i]), (char[]){(char)c, 0}, true);
    }
  oxr_arena_free(&arena);
}
#endif

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_character_is_a_code_point_or_an_invalid_byte),
      cmocka_unit_test(many_stars_take_no_exponential_time),
#ifdef __GLIBC__
      cmocka_unit_test(random_patterns_match_as_for_fnmatch),
      cmocka_unit_test(classes_hold_what_those_of_fnmatch_do),
#endif
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
