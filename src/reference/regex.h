/* Regular expressions in RE2's syntax, as far as the C library's matcher can follow it. */
#pragma once

#include "os/pattern.h"
#include "reference/call.h"

typedef struct oxr_regex {
  const oxr_os_regex *compiled;
  bool has_boundary;
} oxr_regex;

/* With `whole`, only a whole string matches. Otherwise the leftmost and longest part does. */
oxr_regex oxr_compile_regex(oxr_call *call, oxr_span source, bool whole);
/* Returns a string for the matcher, and declines one that it would treat otherwise than RE2. */
const char *oxr_regex_subject(oxr_call *call, oxr_regex regex, oxr_span string);
