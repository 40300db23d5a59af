/* PCRE2, with its memory owned by an arena and with the same settings on every system. */
#pragma once

#include "base/arena.h"
#include "base/pcre2_api.h"

/* Serves any number of patterns, on one thread. */
typedef struct oxr_matcher {
  oxr_arena *arena;
  pcre2_general_context_8 *memory;
  pcre2_compile_context_8 *compiling;
  pcre2_match_context_8 *matching;
  pcre2_match_data_8 *match;
} oxr_matcher;

/* `arena` owns the matcher and the patterns that it compiles. */
OXR_RESULT oxr_new_matcher(oxr_arena *arena, oxr_matcher **matcher);
/* Compiles a pattern in UTF-8. One that PCRE2 refuses is OXR_INVALID, with PCRE2's reason. */
OXR_RESULT oxr_matcher_compile(const oxr_matcher *self, const char *source, uint32_t options,
                               pcre2_code_8 **code, oxr_error *error);
/* Searches `text`, which must be valid UTF-8, from byte `start` on. A search that PCRE2 gives up,
 * as for too many steps or too much memory, is OXR_LIMIT, with PCRE2's reason. */
OXR_RESULT oxr_matcher_search(const oxr_matcher *self, const pcre2_code_8 *code, oxr_span text,
                              size_t start, bool *found, oxr_error *error);
