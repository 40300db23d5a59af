#include "base/pattern.h"

#include "base/matcher.h"
#include "base/text.h"
#include "base/wildcards.h"

struct oxr_name_pattern {
  const char *source;
  oxr_matcher *matcher;
  pcre2_code_8 *code;
  oxr_text repaired;
};

/* Returns `text` as valid UTF-8, which lasts until the next call; NULL if memory runs out. */
static const char *as_utf8(oxr_name_pattern *self, const char *text) {
  if (oxr_is_utf8(text)) return text;
  self->repaired.size = 0;
  for (size_t at = 0, size = strlen(text), length; at < size; at += OXR_MAX(length, 1)) {
    uint32_t point;
    length = oxr_decode_character(text + at, size - at, &point);
    oxr_text_character(&self->repaired, length ? point : (uint8_t)text[at]);
  }
  return oxr_text_string(&self->repaired);
}

oxr_status oxr_compile_pattern(oxr_arena *arena, const char *source, oxr_name_pattern **pattern,
                               oxr_error *error) {
  OXR_NEW(arena, *pattern, 1);
  oxr_name_pattern *self = *pattern;
  *self = (oxr_name_pattern){source, .repaired = {.arena = arena}};
  OXR_TRY(oxr_new_matcher(arena, &self->matcher));
  const char *valid = as_utf8(self, source);
  OXR_NEED(valid);
  oxr_error cause;
  oxr_status status = oxr_matcher_compile(self->matcher, valid, PCRE2_UCP, &self->code, &cause);
  if (status != OXR_INVALID) return status;
  return OXR_FAIL(error, status, "'%s' is no regular expression: %s", source, cause.message);
}

oxr_status oxr_search_pattern(oxr_name_pattern *pattern, const char *text, bool *found,
                              oxr_error *error) {
  if (!text || *found) return OXR_OK;
  const char *valid = as_utf8(pattern, text);
  OXR_NEED(valid);
  oxr_span subject = {(const uint8_t *)valid, strlen(valid)};
  oxr_error cause;
  oxr_status status =
      oxr_matcher_search(pattern->matcher, pattern->code, subject, 0, found, &cause);
  if (status != OXR_LIMIT) return status;
  return OXR_FAIL(error, status, "the regular expression '%s' is too costly (%s) on '%s'",
                  pattern->source, cause.message, text);
}

bool oxr_name_matches(const char *wanted, const char *text) {
  if (!text) return false;
  if (strcmp(wanted, text) == 0) return true;
  return strpbrk(wanted, "*?[") && oxr_matches_wildcards(wanted, text, true);
}
