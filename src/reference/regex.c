/* RegexFullMatch, and the patterns of other operators. Neither a match of a whole string nor the
 * longest match depends on which alternative is preferred, so the part of RE2's syntax that POSIX
 * has can be translated. */
#include "reference/regex.h"

#include "reference/families.h"

#include <ctype.h>
#include <stdlib.h>

/* The matcher unrolls counted repeats. RE2 has the same limit on their product. */
enum { MOST_REPEATS = 1000, LONGEST_PATTERN = 4096 };

/* The ASCII characters of a class. If it is negated, it holds all others as well. */
typedef struct character_set {
  bool has[128], others;
} character_set;

static bool add_named(character_set *self, char letter) {
  int kind = tolower((unsigned char)letter);
  if (kind != 'd' && kind != 'w' && kind != 's') return false;
  bool negated = kind != letter;
  for (int c = 1; c < 128; c++)
    self->has[c] |= negated != (kind == 's'   ? strchr(" \t\n\f\r", c) != NULL
                                : kind == 'd' ? isdigit(c) != 0
                                              : isalnum(c) || c == '_');
  self->others |= negated;
  return true;
}

/* Reads one ASCII character, perhaps escaped. */
static int read_character(oxr_call *call, const char **at) {
  static const char letters[] = "afnrtv", meanings[] = "\a\f\n\r\t\v";
  bool escaped = **at == '\\';
  int c = (unsigned char)(*at)[escaped];
  OXR_REQUIRE(call, c, "its pattern ends too early");
  *at += 1 + escaped;
  if (escaped && strchr(letters, c)) return meanings[strchr(letters, c) - letters];
  if (c > 127 || (escaped && isalnum(c))) oxr_decline(call, "this kind of pattern");
  return c;
}

static character_set read_class(oxr_call *call, const char **at) {
  character_set self = {0};
  bool negated = *++*at == '^';
  *at += negated;
  do {
    if (strncmp(*at, "[:", 2) == 0) oxr_decline(call, "this kind of pattern");
    if (**at == '\\' && add_named(&self, (*at)[1])) {
      *at += 2;
      continue;
    }
    int first = read_character(call, at), last = first;
    if (**at == '-' && (*at)[1] != ']') {
      ++*at;
      last = read_character(call, at);
    }
    for (int c = first; c <= last; c++) self.has[c] = true;
  } while (**at != ']');
  ++*at;
  OXR_FOR (c, 128) self.has[c] ^= negated;
  self.others ^= negated;
  return self;
}

/* Writes a POSIX bracket expression. There ']' is literal only at the start, '-' only at the end,
 * and '^' only after the start; a collating symbol is literal anywhere. */
static void write_class(oxr_text *text, const character_set *self) {
  size_t start = text->size;
  for (int c = 1; c < 128; c++)
    if (self->has[c] != self->others)
      oxr_text_add(text, "%s[.%c.]", text->size > start ? "" : self->others ? "[^" : "[", c);
  oxr_text_add(text, text->size > start ? "]" : self->others ? "." : "(a^)");
}

static const char *translate(oxr_call *call, const char *at, bool whole) {
  oxr_text text = {.arena = &call->scratch};
  int64_t repeats = 1, depth = 0;
  oxr_text_add(&text, whole ? "^(" : "(");
  while (*at && depth >= 0) {
    character_set own = {0};
    if (*at == '[') {
      own = read_class(call, &at);
    } else if (*at == '.') {
      own = read_class(call, &(const char *){"[^\\n]"});
      at++;
    } else if (*at == '\\' && add_named(&own, at[1])) {
      at += 2;
    } else if (*at == '\\' && at[1] != 'b' && at[1] != 'B') {
      own.has[read_character(call, &at)] = true;
    } else {
      size_t size = *at == '{' ? strspn(at + 1, "0123456789,") + 1 : *at == '\\' ? 2 : 1;
      if (*at == '{') {
        const char *comma = memchr(at, ',', size);
        int64_t count = OXR_MAX(strtol(at + 1, NULL, 10), comma ? strtol(comma + 1, NULL, 10) : 0);
        repeats *= oxr_clamp(count, 1, MOST_REPEATS + 1);
        if (!isdigit((unsigned char)at[1]) || at[size++] != '}') repeats = MOST_REPEATS + 1;
      }
      bool grouping = strncmp(at, "(?:", 3) == 0,
           lazy = strchr("*+?{", *at) && repeats <= MOST_REPEATS && at[size] == '?';
      if (repeats > MOST_REPEATS || (!grouping && strncmp(at, "(?", 2) == 0))
        oxr_decline(call, "this kind of pattern");
      depth += (*at == '(') - (*at == ')');
      oxr_text_bytes(&text, at, size);
      at += grouping ? 3 : size + lazy;
      continue;
    }
    write_class(&text, &own);
  }
  OXR_REQUIRE(call, !depth, "the parentheses of its pattern do not pair");
  oxr_text_add(&text, whole ? ")$" : ")");
  oxr_insist(call, oxr_text_string(&text) ? OXR_OK : OXR_NO_MEMORY);
  return text.data;
}

oxr_regex oxr_compile_regex(oxr_call *call, oxr_span source, bool whole) {
  if (source.size > LONGEST_PATTERN) oxr_decline(call, "so long a pattern");
  const char *pattern = oxr_terminated(call, source);
  oxr_os_locale *locale = oxr_utf8_locale(call);
  oxr_os_regex *regex;
  oxr_os_regex_problem problem;
  oxr_os_error failure =
      oxr_os_compile_regex(translate(call, pattern, whole), false, locale, &regex, &problem);
  if (failure == OXR_OS_HEAP_IS_FULL) oxr_insist(call, OXR_NO_MEMORY);
  if (failure) oxr_decline(call, "this kind of pattern");
  oxr_insist(call, oxr_defer(&call->scratch, oxr_os_free_regex, regex));
  return (oxr_regex){regex, oxr_contains_any_case(pattern, "\\b")};
}

const char *oxr_regex_subject(oxr_call *call, oxr_regex regex, oxr_span string) {
  const char *text = oxr_terminated(call, string);
  bool plain = true;
  for (const char *at = text; *at; at++) plain &= (unsigned char)*at < 128;
  if (strlen(text) != string.size || (regex.has_boundary && !plain))
    oxr_decline(call, "a NUL in a string, or word boundaries beyond ASCII");
  return text;
}

static void full_match(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_require_strings(call, x);
  const oxr_attribute *pattern = oxr_attribute_of(call, "pattern");
  oxr_regex regex = oxr_compile_regex(call, pattern ? pattern->s : (oxr_span){0}, true);
  oxr_array *y = oxr_new_integers(call, OXR_BOOL, x->rank, x->dims);
  OXR_FOR (i, x->count)
    y->integers[i] =
        oxr_os_regex_occurs(regex.compiled, oxr_regex_subject(call, regex, x->strings[i]));
  oxr_give(call, 0, y);
}

const oxr_operator oxr_regex_rows[] = {{"RegexFullMatch", full_match, 1}, {0}};
