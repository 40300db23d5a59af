/* Regular expressions as Python users write them, on the C library's engine. */
#pragma once

#include "base/arena.h"

#include <regex.h>

/* Takes POSIX's extended syntax with \d, \w, \s, their capitals, (?:...) and a leading (?i). A lazy
 * quantifier is greedy, and other (?...) groups are refused. It is freed with `arena`. */
OXR_RESULT oxr_compile_pattern(oxr_arena *arena, const char *source, regex_t **pattern,
                               oxr_error *error);

static inline bool oxr_pattern_occurs(const regex_t *pattern, const char *text) {
  return text && regexec(pattern, text, 0, NULL, 0) == 0;
}

/* Whether `text` is `wanted`, or matches it as a shell pattern. False for NULL. */
bool oxr_name_matches(const char *wanted, const char *text);
