/* Regular expressions in RE2's syntax, as far as PCRE2 gives the same matches. */
#pragma once

#include "reference/call.h"

/* What the patterns of one node share: their memory, and a budget of steps. */
typedef struct oxr_regex_searcher oxr_regex_searcher;
typedef struct oxr_regex oxr_regex;

/* The budget grows with the size of `strings`, which are what will be searched. */
oxr_regex_searcher *oxr_new_regex_searcher(oxr_call *call, const oxr_array *strings);
/* Compiles a pattern, or declines it. With `whole`, only a whole string matches. */
const oxr_regex *oxr_compile_regex(oxr_regex_searcher *searcher, oxr_span source, bool whole);
/* Declines a text that PCRE2 would treat otherwise than RE2. Call it before searching the text. */
void oxr_check_regex_subject(const oxr_regex *regex, oxr_span text);
/* Finds the leftmost and longest match from byte `*start` on, and sets both ends to it. What lies
 * before that byte still counts for ^ and word boundaries. Declines when the budget is spent. */
bool oxr_find_regex(const oxr_regex *regex, oxr_span text, size_t *start, size_t *end);
