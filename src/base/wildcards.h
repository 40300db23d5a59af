/* Shell patterns. */
#pragma once

#include <stdbool.h>

/* Whether all of `text` matches a pattern with *, ? and [...], as for POSIX's fnmatch. Both are
 * UTF-8 in any locale, and an invalid byte is one character. Classes such as [:alpha:] hold only
 * ASCII. With `escapes`, a backslash makes the next character literal; without, it is an ordinary
 * character. */
bool oxr_matches_wildcards(const char *pattern, const char *text, bool escapes);
