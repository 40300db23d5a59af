/* Regular expressions as Python users write them, on the C library's engine. */
#pragma once

#include "base/arena.h"
#include "os/pattern.h"

/* Takes POSIX's extended syntax with \d, \w, \s, their capitals, (?:...) and a leading (?i). A lazy
 * quantifier is greedy, and other (?...) groups are refused. It is freed with `arena`. */
OXR_RESULT oxr_compile_pattern(oxr_arena *arena, const char *source, oxr_os_regex **pattern,
                               oxr_error *error);

static inline bool oxr_pattern_occurs(const oxr_os_regex *pattern, const char *text) {
  return text && oxr_os_regex_occurs(pattern, text);
}

/* Whether `text` is `wanted`, or matches it as a shell pattern. False for NULL. */
bool oxr_name_matches(const char *wanted, const char *text);
