/* RegexFullMatch, and the patterns of other operators. ONNX Runtime uses RE2. A pattern goes to
 * PCRE2 as it is, if it has only the syntax that means the same to both.
 *
 * PCRE2 calls back before each step. That lets us count the steps of a whole node, which its own
 * limits do not, and try every way to match, which gives the longest. Its DFA matcher would give
 * that too, but has no limit on its time. */
#include "reference/regex.h"

#include "base/matcher.h"
#include "reference/families.h"

#include <ctype.h>
#include <stdlib.h>

enum {
  LONGEST_PATTERN = 4096,
  MOST_REPEATS = 1000, /* RE2's limit on the product of nested counts */
  BASE_STEPS = 20000000,
  STEPS_PER_BYTE = 1000,
  COMPARISONS_PER_STEP = 32,
};

struct oxr_regex_searcher {
  oxr_call *call;
  oxr_matcher *matcher;
  int64_t steps_left;
  /* The search in progress, and its best match so far. */
  const oxr_regex *regex;
  bool found;
  size_t start, end;
};

struct oxr_regex {
  oxr_regex_searcher *searcher;
  pcre2_code_8 *code;
  size_t size; /* of the pattern that was compiled */
  int64_t step_cost;
  bool whole;
  bool has_spaces;       /* \s or \S */
  bool has_non_boundary; /* \B */
};

/* Reads a pattern only to decline what RE2 refuses, or reads otherwise than PCRE2. */
typedef struct scanner {
  oxr_call *call;
  oxr_regex *regex;
  const char *at;
  int64_t largest_count, product_of_group_counts;
  int64_t wide_class_bytes; /* those in brackets that are not ASCII */
} scanner;

static void require_support(const scanner *self, bool is_supported) {
  if (!is_supported) oxr_decline(self->call, "this kind of pattern");
}

static bool is_one_of(char character, const char *choices) {
  return character && strchr(choices, character);
}

static void scan_escape(scanner *self, bool in_class) {
  const unsigned char *after = (const unsigned char *)self->at + 1;
  char letter = (char)*after;
  OXR_REQUIRE(self->call, letter, "its pattern ends too early");
  bool is_hex = letter == 'x' && isxdigit(after[1]) && isxdigit(after[2]);
  require_support(self, is_hex || (*after < 128 && !isalnum(*after)) ||
                            is_one_of(letter, in_class ? "afnrtdDsSwW" : "afnrtdDsSwWbBAz"));
  self->regex->has_spaces |= is_one_of(letter, "sS");
  self->regex->has_non_boundary |= letter == 'B';
  self->at += is_hex ? 4 : 2;
}

static void scan_class(scanner *self) {
  self->at += 1 + (self->at[1] == '^');
  do {
    OXR_REQUIRE(self->call, *self->at, "its pattern ends too early");
    require_support(self, strncmp(self->at, "[:", 2) != 0);
    if (*self->at == '\\')
      scan_escape(self, true);
    else
      self->wide_class_bytes += (unsigned char)*self->at++ >= 128;
  } while (*self->at != ']');
  self->at++;
}

/* To RE2, braces around a number with a leading zero, or around none, are plain text. */
static int64_t scan_count(scanner *self) {
  size_t digits = strspn(self->at, "0123456789");
  require_support(self, digits == 1 || (digits > 1 && digits <= 4 && *self->at != '0'));
  int64_t count = strtol(self->at, NULL, 10);
  self->at += digits;
  return count;
}

static void scan_quantifier(scanner *self, bool of_group) {
  if (*self->at++ == '{') {
    int64_t count = scan_count(self);
    bool is_open = *self->at == ',' && self->at[1] == '}';
    if (*self->at == ',' && *++self->at != '}') count = scan_count(self);
    require_support(self, *self->at++ == '}');
    /* PCRE2 10.42 takes (a|^){0}b to be anchored. */
    require_support(self, count || is_open || !of_group);
    if (of_group)
      self->product_of_group_counts *= OXR_MAX(count, 1);
    else
      self->largest_count = OXR_MAX(self->largest_count, count);
    require_support(self, self->largest_count * self->product_of_group_counts <= MOST_REPEATS);
  }
  /* A lazy quantifier changes neither the longest match nor whether a whole string matches. */
  self->at += *self->at == '?';
}

static void scan_pattern(scanner *self) {
  int64_t depth = 0;
  while (*self->at && depth >= 0) {
    char first = *self->at;
    /* This declines a++, (*VERB) and every (?...) but (?:...). */
    require_support(self, !is_one_of(first, "*+?{"));
    if (first == '[')
      scan_class(self);
    else if (first == '\\')
      scan_escape(self, false);
    else
      self->at += strncmp(self->at, "(?:", 3) == 0 ? 3 : 1;
    depth += (first == '(') - (first == ')');
    if (!is_one_of(first, "(|") && is_one_of(*self->at, "*+?{"))
      scan_quantifier(self, first == ')');
  }
  OXR_REQUIRE(self->call, !depth, "the parentheses of its pattern do not pair");
}

/* PCRE2 calls this before each item of the pattern, and at its end. */
static int take_step(pcre2_callout_block_8 *step, void *searcher) {
  enum { GO_ON = 0, BACKTRACK = 1, STOP = PCRE2_ERROR_NOMATCH };
  oxr_regex_searcher *self = searcher;
  self->steps_left -= self->regex->step_cost;
  if (self->steps_left < 0) return PCRE2_ERROR_MATCHLIMIT;
  if (self->found && step->start_match != self->start) return STOP;
  if (step->pattern_position < self->regex->size) return GO_ON;
  bool is_at_end = step->current_position == step->subject_length;
  if (self->regex->whole && !is_at_end) return BACKTRACK;
  self->found = true;
  self->start = step->start_match;
  self->end = OXR_MAX(self->end, step->current_position);
  return is_at_end ? STOP : BACKTRACK;
}

oxr_regex_searcher *oxr_new_regex_searcher(oxr_call *call, const oxr_array *strings) {
  oxr_regex_searcher *self = OXR_ROOM(call, oxr_regex_searcher, 1);
  *self = (oxr_regex_searcher){call, .steps_left = BASE_STEPS};
  OXR_FOR (i, strings->count)
    self->steps_left += STEPS_PER_BYTE * ((int64_t)strings->strings[i].size + 1);
  oxr_insist(call, oxr_new_matcher(&call->scratch, &self->matcher));
  pcre2_set_callout_8(self->matcher->matching, take_step, self);
  return self;
}

const oxr_regex *oxr_compile_regex(oxr_regex_searcher *searcher, oxr_span source, bool whole) {
  /* The two optimizations would skip shorter repeats, and scan text without calling back. */
  static const uint32_t OPTIONS = PCRE2_AUTO_CALLOUT | PCRE2_DOLLAR_ENDONLY |
                                  PCRE2_NO_AUTO_CAPTURE | PCRE2_NO_AUTO_POSSESS |
                                  PCRE2_NO_START_OPTIMIZE;
  oxr_call *call = searcher->call;
  if (source.size > LONGEST_PATTERN) oxr_decline(call, "so long a pattern");
  const char *pattern = oxr_terminated(call, source);
  /* In a group, every alternative goes on to the pattern's end. */
  const char *group = oxr_format(&call->scratch, "(?:%s)", pattern);
  if (!group) oxr_insist(call, OXR_NO_MEMORY);
  oxr_regex *self = OXR_ROOM(call, oxr_regex, 1);
  *self = (oxr_regex){searcher, .size = source.size + strlen("(?:)"), .whole = whole};
  scanner scan = {call, self, pattern, .largest_count = 1, .product_of_group_counts = 1};
  require_support(&scan, strlen(pattern) == source.size);
  scan_pattern(&scan);
  /* A counted repeat is one step, and compares each character with each wide member of a class. */
  self->step_cost = 1 + scan.largest_count * (1 + scan.wide_class_bytes) / COMPARISONS_PER_STEP;
  oxr_error cause;
  oxr_status status = oxr_matcher_compile(
      searcher->matcher, group, OPTIONS | (whole ? PCRE2_ANCHORED : 0), &self->code, &cause);
  require_support(&scan, status != OXR_INVALID);
  oxr_insist(call, status);
  return self;
}

void oxr_check_regex_subject(const oxr_regex *regex, oxr_span text) {
  oxr_call *call = regex->searcher->call;
  for (size_t at = 0, length; at < text.size; at += length) {
    uint32_t point;
    length = oxr_decode_character((const char *)text.data + at, text.size - at, &point);
    if (!length) oxr_decline(call, "a pattern on a string that is not UTF-8");
    /* Only PCRE2 takes a vertical tab for a space, and only RE2 finds \B within a character. */
    if (regex->has_spaces && point == '\v') oxr_decline(call, "\\s or \\S on a vertical tab");
    if (regex->has_non_boundary && length > 1) oxr_decline(call, "\\B on text beyond ASCII");
  }
}

bool oxr_find_regex(const oxr_regex *regex, oxr_span text, size_t *start, size_t *end) {
  oxr_regex_searcher *self = regex->searcher;
  self->regex = regex;
  self->found = false;
  self->end = 0;
  bool ignored; /* take_step lets no match succeed */
  oxr_error cause;
  oxr_status status =
      oxr_matcher_search(self->matcher, regex->code, text, *start, &ignored, &cause);
  if (status == OXR_LIMIT) oxr_decline(self->call, "a pattern that is so costly to match");
  oxr_insist(self->call, status);
  if (!self->found) return false;
  *start = self->start;
  *end = self->end;
  return true;
}

static void full_match(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_require_strings(call, x);
  const oxr_attribute *pattern = oxr_attribute_of(call, "pattern");
  const oxr_regex *regex = oxr_compile_regex(oxr_new_regex_searcher(call, x),
                                             pattern ? pattern->s : (oxr_span){0}, true);
  oxr_array *y = oxr_new_integers(call, OXR_BOOL, x->rank, x->dims);
  OXR_FOR (i, x->count) {
    size_t start = 0, end;
    oxr_check_regex_subject(regex, x->strings[i]);
    y->integers[i] = oxr_find_regex(regex, x->strings[i], &start, &end);
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_regex_rows[] = {{"RegexFullMatch", full_match, 1}, {0}};
