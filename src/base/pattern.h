/* The patterns with which users choose names. */
#pragma once

#include "base/arena.h"

typedef struct oxr_name_pattern oxr_name_pattern;

/* Compiles a regular expression in PCRE2's syntax, which is close to Python's. `arena` owns it, and
 * `source` must live as long. In patterns and texts, a byte that is not UTF-8 counts as the
 * character of that number, so that \xff finds a name that is printed with \xff. */
OXR_RESULT oxr_compile_pattern(oxr_arena *arena, const char *source, oxr_name_pattern **pattern,
                               oxr_error *error);
/* Sets `*found` if a part of `text` matches, and otherwise leaves it as it is. NULL has no match. A
 * search that takes too many steps or too much memory is OXR_LIMIT. */
OXR_RESULT oxr_search_pattern(oxr_name_pattern *pattern, const char *text, bool *found,
                              oxr_error *error);

/* Whether `text` is `wanted`, or matches it as a shell pattern. False for NULL. */
bool oxr_name_matches(const char *wanted, const char *text);
