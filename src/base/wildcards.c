#include "base/wildcards.h"

#include "base/text.h"

/* Reads one character. An invalid byte becomes a number that no character has. */
static uint32_t read_character(const char **at) {
  enum { LONGEST = 4, PAST_UNICODE = 0x110000 };
  uint32_t point = (uint8_t) * *at;
  /* Decoding stops at the NUL, which continues no character. */
  size_t length = point < 0x80 ? 1 : oxr_decode_character(*at, LONGEST, &point);
  if (!length) point = PAST_UNICODE + (uint8_t) * *at;
  *at += OXR_MAX(length, 1);
  return point;
}

/* Reads one character of a pattern, which may be escaped. Gives 0 at the pattern's end. */
static uint32_t read_literal(const char **at, bool escapes) {
  *at += escapes && **at == '\\';
  return **at ? read_character(at) : 0;
}

/* Reads a class such as [:digit:] if one is next, and sets `found` if it holds `point`. */
static bool read_class(const char **at, uint32_t point, bool *found) {
  static const struct {
    const char *name, *ranges; /* the first and the last character of each range */
  } CLASSES[] = {
      {"[:alnum:]", "09AZaz"},   {"[:alpha:]", "AZaz"},
      {"[:blank:]", "\t\t  "},   {"[:cntrl:]", "\x01\x1f\x7f\x7f"},
      {"[:digit:]", "09"},       {"[:graph:]", "!~"},
      {"[:lower:]", "az"},       {"[:print:]", " ~"},
      {"[:punct:]", "!/:@[`{~"}, {"[:space:]", "\t\r  "},
      {"[:upper:]", "AZ"},       {"[:xdigit:]", "09AFaf"},
  };
  for (size_t i = 0; **at == '[' && i < OXR_COUNT(CLASSES); i++) {
    size_t length = strlen(CLASSES[i].name);
    if (strncmp(*at, CLASSES[i].name, length) != 0) continue;
    for (const char *range = CLASSES[i].ranges; *range; range += 2)
      *found |= (uint8_t)range[0] <= point && point <= (uint8_t)range[1];
    *at += length;
    return true;
  }
  return false;
}

/* Reads one item other than *, and tells whether `point` matches it. A [ that is never closed is an
 * ordinary character. */
static bool item_matches(const char **pattern, uint32_t point, bool escapes) {
  char first = **pattern;
  if (first != '?' && first != '[') return read_literal(pattern, escapes) == point;
  const char *at = ++*pattern;
  if (first == '?') return true;
  bool negated = *at == '!' || *at == '^', found = false;
  at += negated;
  do {
    if (read_class(&at, point, &found)) continue;
    uint32_t low = read_literal(&at, escapes), high = low;
    if (*at == '-' && at[1] != ']') {
      at++;
      high = read_literal(&at, escapes);
    }
    if (!high) return point == '[';
    found |= low <= point && point <= high;
  } while (*at != ']');
  *pattern = at + 1;
  return found != negated;
}

bool oxr_matches_wildcards(const char *pattern, const char *text, bool escapes) {
  /* After a mismatch, only the latest * has to take one character more. */
  const char *after_star = NULL, *retry = NULL;
  while (*text) {
    if (*pattern == '*') {
      after_star = ++pattern;
      retry = text;
    } else if (!item_matches(&pattern, read_character(&text), escapes)) {
      if (!after_star) return false;
      read_character(&retry);
      pattern = after_star;
      text = retry;
    }
  }
  return !pattern[strspn(pattern, "*")];
}
