#include "base/pattern.h"

#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>

static const char *class_of(char letter) {
  return letter == 'd' ? "0-9" : letter == 'w' ? "[:alnum:]_" : letter == 's' ? "[:space:]" : NULL;
}

/* In POSIX's brackets a backslash is itself, so what it escapes becomes a collating symbol. */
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

static void free_pattern(void *pattern) { regfree(pattern); }

oxr_status oxr_compile_pattern(oxr_arena *arena, const char *source, regex_t **pattern,
                               oxr_error *error) {
  oxr_text text = {.arena = arena};
  bool any_case = strncmp(source, "(?i)", 4) == 0;
  char cause[128] = "of the (?...) groups, only (?:...) and (?i) are known";
  OXR_NEW(arena, *pattern, 1);
  if (translate(&text, source + (any_case ? 4 : 0))) {
    OXR_NEED(oxr_text_string(&text));
    int failure = regcomp(*pattern, text.data, REG_EXTENDED | (any_case ? REG_ICASE : 0));
    if (!failure) return oxr_defer(arena, free_pattern, *pattern);
    regerror(failure, *pattern, cause, sizeof cause);
  }
  return OXR_FAIL(error, OXR_INVALID, "'%s' is no regular expression: %s", source, cause);
}

bool oxr_name_matches(const char *wanted, const char *text) {
  return text &&
         (strcmp(wanted, text) == 0 || (strpbrk(wanted, "*?[") && fnmatch(wanted, text, 0) == 0));
}
