#include "base/pattern.h"

#include "base/text.h"
#include "base/wildcards.h"

#include <ctype.h>

static const char *class_of(char letter) {
  return letter == 'd' ? "0-9" : letter == 'w' ? "[:alnum:]_" : letter == 's' ? "[:space:]" : NULL;
}

/* Translates a [...] class. POSIX has no escapes there, so \x becomes the collating symbol [.x.].
 */
static const char *translate_brackets(oxr_text *text, const char *at) {
  size_t opening = 1 + (at[1] == '^');
  opening += at[opening] == ']';
  oxr_text_bytes(text, at, opening);
  for (at += opening; *at && *at != ']'; at++) {
    if (*at != '\\' || !at[1])
      oxr_text_bytes(text, at, 1);
    else if (class_of(*++at))
      oxr_text_add(text, "%s", class_of(*at));
    else
      oxr_text_add(text, "[.%c.]", *at);
  }
  return at;
}

static bool translate(oxr_text *text, const char *at) {
  while (*at) {
    const char *members = *at == '\\' ? class_of((char)tolower((unsigned char)at[1])) : NULL;
    if (members) {
      oxr_text_add(text, "[%s%s]", isupper((unsigned char)at[1]) ? "^" : "", members);
      at += 2;
    } else if (*at == '[') {
      at = translate_brackets(text, at);
    } else if (*at == '(' && at[1] == '?') {
      if (at[2] != ':') return false;
      oxr_text_add(text, "(");
      at += 3;
    } else {
      size_t size = *at == '\\' && at[1] ? 2 : 1;
      oxr_text_bytes(text, at, size);
      at += size + (strchr("*+?}", *at) && at[1] == '?');
    }
  }
  return true;
}

static oxr_status refuse(const char *source, const char *cause, oxr_error *error) {
  return OXR_FAIL(error, OXR_INVALID, "'%s' is no regular expression: %s", source, cause);
}

oxr_status oxr_compile_pattern(oxr_arena *arena, const char *source, oxr_os_regex **pattern,
                               oxr_error *error) {
  oxr_text text = {.arena = arena};
  bool any_case = strncmp(source, "(?i)", 4) == 0;
  if (!translate(&text, source + (any_case ? 4 : 0)))
    return refuse(source, "of the (?...) groups, only (?:...) and (?i) are known", error);
  OXR_NEED(oxr_text_string(&text));
  oxr_os_regex_problem problem;
  oxr_os_error failure = oxr_os_compile_regex(text.data, any_case, NULL, pattern, &problem);
  if (failure == OXR_OS_HEAP_IS_FULL) return OXR_NO_MEMORY;
  if (failure) return refuse(source, problem.text, error);
  return oxr_defer(arena, oxr_os_free_regex, *pattern);
}

bool oxr_name_matches(const char *wanted, const char *text) {
  if (!text) return false;
  if (strcmp(wanted, text) == 0) return true;
  return strpbrk(wanted, "*?[") && oxr_matches_wildcards(wanted, text, true);
}
