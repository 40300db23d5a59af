/* Tokenizer of com.microsoft, with which scikit-learn's text vectorizers begin. */
#include "reference/encoders.h"
#include "reference/families.h"
#include "reference/regex.h"

/* Counted groups are unrolled, so that even a short pattern can take 64 kB. */
enum { MOST_SEPARATORS = 1000 };

typedef OXR_VECTOR(oxr_span) tokens;

typedef struct tokenizer {
  oxr_call *call;
  int64_t shortest; /* in characters */
  bool by_characters;
  const oxr_regex *token, **separators;
  int64_t separator_count;
} tokenizer;

/* Returns the bytes of the character at `at`. */
static size_t step_at(oxr_call *call, oxr_span text, size_t at) {
  uint32_t point;
  size_t size = oxr_decode_character((const char *)text.data + at, text.size - at, &point);
  OXR_REQUIRE(call, size, "a string is not UTF-8");
  return size;
}

/* Appends a part of the text if it is long enough, and tells whether it is. */
static bool add_token(const tokenizer *self, tokens *list, oxr_span text, size_t start,
                      size_t end) {
  int64_t length = 0;
  for (size_t at = start; at < end; at += step_at(self->call, text, at)) length++;
  if (length < self->shortest) return false;
  oxr_span *token = OXR_APPEND(&self->call->scratch, *list);
  if (!token) oxr_insist(self->call, OXR_NO_MEMORY);
  *token = (oxr_span){text.data + start, end - start};
  return true;
}

static void add_matches(const tokenizer *self, tokens *list, oxr_span text) {
  oxr_check_regex_subject(self->token, text);
  size_t start = 0, end;
  while (oxr_find_regex(self->token, text, &start, &end) && start < text.size)
    start =
        add_token(self, list, text, start, end) ? end : start + step_at(self->call, text, start);
}

static void add_pieces(const tokenizer *self, tokens *list, oxr_span text,
                       const oxr_regex *separator) {
  oxr_check_regex_subject(separator, text);
  size_t piece = 0, start = 0, end;
  for (; oxr_find_regex(separator, text, &start, &end); piece = start = end) {
    if (start == end) oxr_decline(self->call, "a separator that matches the empty string");
    add_token(self, list, text, piece, start);
  }
  add_token(self, list, text, piece, text.size);
}

static tokens split(const tokenizer *self, oxr_span text) {
  tokens list = {0};
  for (size_t at = 0, size; at < text.size; at += size) {
    size = step_at(self->call, text, at);
    if (self->by_characters) add_token(self, &list, text, at, at + size);
  }
  if (self->by_characters || !text.size) return list;
  if (self->token) {
    add_matches(self, &list, text);
    return list;
  }
  /* Each separator splits what the earlier ones have left. */
  add_token(self, &list, text, 0, text.size);
  OXR_FOR (i, self->separator_count) {
    tokens pieces = {0};
    OXR_EACH (token, list) add_pieces(self, &pieces, *token, self->separators[i]);
    list = pieces;
  }
  return list;
}

static tokenizer read_tokenizer(oxr_call *call, const oxr_array *x) {
  oxr_regex_searcher *searcher = oxr_new_regex_searcher(call, x);
  tokenizer self = {call, oxr_count(call, "mincharnum", 0)};
  const oxr_array *separators = oxr_list_attribute(call, "separators");
  const oxr_attribute *pattern = oxr_attribute_of(call, "tokenexp");
  if (!separators->count) {
    OXR_REQUIRE(call, pattern && pattern->s.size, "it has neither separators nor tokenexp");
    self.by_characters = pattern->s.size == 1 && *pattern->s.data == '.';
    if (!self.by_characters) self.token = oxr_compile_regex(searcher, pattern->s, false);
    return self;
  }
  oxr_require_strings(call, separators);
  self.by_characters = separators->count == 1 && !separators->strings->size;
  self.separator_count = self.by_characters ? 0 : separators->count;
  if (self.separator_count > MOST_SEPARATORS) oxr_decline(call, "so many separators");
  self.separators = OXR_ROOM(call, const oxr_regex *, self.separator_count);
  OXR_FOR (i, self.separator_count)
    self.separators[i] = oxr_compile_regex(searcher, separators->strings[i], false);
  return self;
}

static void tokenize(oxr_call *call) {
  static const uint8_t START_OF_TEXT = 2, END_OF_TEXT = 3;
  const oxr_array *x = oxr_ranked(call, 0, 1, 2);
  const oxr_attribute *padding = oxr_attribute_of(call, "pad_value");
  oxr_require_strings(call, x);
  OXR_REQUIRE(call, padding, "the attribute pad_value is missing");
  const tokenizer self = read_tokenizer(call, x);
  tokens *lists = OXR_ROOM(call, tokens, x->count);
  int64_t longest = 0;
  OXR_FOR (i, x->count) {
    lists[i] = split(&self, x->strings[i]);
    longest = OXR_MAX(longest, (int64_t)lists[i].count);
  }
  bool marks = oxr_int(call, "mark", 0) && longest;
  int64_t width = longest + (marks ? 2 : 0);
  oxr_dims dims = oxr_dims_of(x);
  if (x->count) oxr_add_dims(call, &dims, 1, &width);
  oxr_array *y = oxr_blank_array(call, OXR_STRING, OXR_STRING, dims.rank, dims.at);
  OXR_FOR (i, y->count) y->strings[i] = padding->s;
  OXR_FOR (i, x->count) {
    oxr_span *next = y->strings + i * width;
    if (marks) *next++ = (oxr_span){&START_OF_TEXT, 1};
    OXR_EACH (token, lists[i]) *next++ = *token;
    if (marks) *next = (oxr_span){&END_OF_TEXT, 1};
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_tokenizer_rows[] = {
    {"Tokenizer", tokenize, 1, .most = 1,
     .attributes = "mark mincharnum pad_value separators tokenexp"},
    {0}};
