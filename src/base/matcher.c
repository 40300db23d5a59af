#include "base/matcher.h"

#include <stdlib.h>
#include <string.h>

/* The steps are counted anew at each place where a match is tried. */
enum { MOST_STEPS = 10000000, MOST_KIBIBYTES = 64 << 10 };

/* PCRE2 allocates through these, so that tests can make its allocations fail. */
static void *allocate(size_t size, void *context) {
  (void)context;
  return malloc(size);
}

static void release(void *block, void *context) {
  (void)context;
  free(block);
}

static void free_matcher(void *matcher) {
  oxr_matcher *self = matcher;
  pcre2_match_data_free_8(self->match);
  pcre2_match_context_free_8(self->matching);
  pcre2_compile_context_free_8(self->compiling);
  pcre2_general_context_free_8(self->memory);
}

static void free_code(void *code) { pcre2_code_free_8(code); }

oxr_status oxr_new_matcher(oxr_arena *arena, oxr_matcher **matcher) {
  oxr_matcher *self;
  OXR_NEW(arena, self, 1);
  self->arena = arena;
  OXR_TRY(oxr_defer(arena, free_matcher, self));
  OXR_NEED(self->memory = pcre2_general_context_create_8(allocate, release, NULL));
  OXR_NEED(self->compiling = pcre2_compile_context_create_8(self->memory));
  OXR_NEED(self->matching = pcre2_match_context_create_8(self->memory));
  OXR_NEED(self->match = pcre2_match_data_create_8(1, self->memory));
  pcre2_set_newline_8(self->compiling, PCRE2_NEWLINE_LF);
  pcre2_set_match_limit_8(self->matching, MOST_STEPS);
  pcre2_set_heap_limit_8(self->matching, MOST_KIBIBYTES);
  *matcher = self;
  return OXR_OK;
}

static oxr_status explain(int failure, oxr_status status, oxr_error *error) {
  if (failure == PCRE2_ERROR_HEAP_FAILED || failure == PCRE2_ERROR_NOMEMORY) return OXR_NO_MEMORY;
  uint8_t reason[256] = {0};
  pcre2_get_error_message_8(failure, reason, sizeof reason);
  return OXR_FAIL(error, status, "%s", (const char *)reason);
}

oxr_status oxr_matcher_compile(const oxr_matcher *self, const char *source, uint32_t options,
                               pcre2_code_8 **code, oxr_error *error) {
  int failure;
  size_t offset;
  /* \C can stop within a character, after which PCRE2's behaviour is undefined. */
  options |= PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C;
  *code = pcre2_compile_8((const uint8_t *)source, strlen(source), options, &failure, &offset,
                          self->compiling);
  return *code ? oxr_defer(self->arena, free_code, *code) : explain(failure, OXR_INVALID, error);
}

oxr_status oxr_matcher_search(const oxr_matcher *self, const pcre2_code_8 *code, oxr_span text,
                              size_t start, bool *found, oxr_error *error) {
  /* Older versions refuse NULL even for an empty text. */
  int result = pcre2_match_8(code, text.size ? text.data : (const uint8_t *)"", text.size, start,
                             PCRE2_NO_UTF_CHECK, self->match, self->matching);
  *found = result >= 0;
  return *found || result == PCRE2_ERROR_NOMATCH ? OXR_OK : explain(result, OXR_LIMIT, error);
}
