/* The system's matchers for regular expressions and shell patterns. */
#pragma once

#include "os/error.h"
#include "os/locale.h"

#include <stddef.h>

typedef struct oxr_os_regex oxr_os_regex;

typedef struct oxr_os_regex_problem {
  char text[128];
} oxr_os_regex_problem;

/* Compiles POSIX's extended syntax. `locale` must outlive the result; NULL is the host program's.
 * It fails with OXR_OS_HEAP_IS_FULL, or with EINVAL and the reason in `problem`. */
oxr_os_error oxr_os_compile_regex(const char *source, bool any_case, oxr_os_locale *locale,
                                  oxr_os_regex **regex, oxr_os_regex_problem *problem);
/* Takes `void *` so that it can be deferred. */
void oxr_os_free_regex(void *regex);
/* Whether any part of `text` matches. */
bool oxr_os_regex_occurs(const oxr_os_regex *regex, const char *text);
/* Finds the leftmost and longest match from byte `*start` on, and sets both ends to it. What lies
 * before that byte still counts for ^ and word boundaries. */
bool oxr_os_regex_find(const oxr_os_regex *regex, const char *text, size_t size, size_t *start,
                       size_t *end);
