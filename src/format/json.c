#include "format/json.h"

#include "base/text.h"
#include "format/sniff.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

/* A header or a file of statistics nests three levels, and has some ten values for each tensor. */
enum { DEEPEST_VALUE = 100, MOST_VALUES = 4000000 };

typedef struct parser {
  oxr_arena *arena;
  oxr_span bytes;
  size_t at;
  oxr_error *error;
} parser;

static oxr_status invalid(const parser *self) {
  return OXR_FAIL(self->error, OXR_INVALID, "invalid JSON at byte %zu", self->at);
}

static int peek(const parser *self) {
  return self->at < self->bytes.size ? self->bytes.data[self->at] : 0;
}

static void skip_spaces(parser *self) {
  while (peek(self) && strchr(" \t\r\n", peek(self))) self->at++;
}

static bool take_next(parser *self, char wanted) {
  if (peek(self) != wanted) return false;
  self->at++;
  return true;
}

static bool take(parser *self, char wanted) {
  skip_spaces(self);
  return take_next(self, wanted);
}

/* The four digits after "\u", or 0. */
static uint32_t take_unit(parser *self) {
  uint32_t unit = 0;
  for (int i = 0; i < 4; i++, self->at++) {
    int digit = tolower(peek(self));
    if (!isxdigit(digit)) return 0;
    unit = unit * 16 + (uint32_t)(digit <= '9' ? digit - '0' : digit - 'a' + 10);
  }
  return unit;
}

static bool take_escape(parser *self, oxr_text *text) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  for (size_t i = 0; letters[i]; i++) {
    if (!take_next(self, letters[i])) continue;
    oxr_text_bytes(text, meanings + i, 1);
    return true;
  }
  uint32_t point = take_next(self, 'u') ? take_unit(self) : 0;
  if (point >> 10 == 0x36) {
    uint32_t low = take_next(self, '\\') && take_next(self, 'u') ? take_unit(self) : 0;
    point = low >> 10 == 0x37 ? 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff)) : 0;
  }
  oxr_text_character(text, point);
  return point != 0;
}

static oxr_status read_string(parser *self, const char **string) {
  size_t start = self->at;
  while (peek(self) >= ' ' && peek(self) != '"' && peek(self) != '\\') self->at++;
  size_t plain = self->at - start;
  if (take_next(self, '"')) {
    OXR_NEED(*string = oxr_copy_text(self->arena, self->bytes.data + start, plain));
    return OXR_OK;
  }
  oxr_text text = {.arena = self->arena};
  oxr_text_bytes(&text, self->bytes.data + start, plain);
  while (!take_next(self, '"')) {
    if (peek(self) < ' ') return invalid(self);
    if (!take_next(self, '\\'))
      oxr_text_bytes(&text, self->bytes.data + self->at++, 1);
    else if (!take_escape(self, &text))
      return invalid(self);
  }
  OXR_NEED(*string = oxr_text_string(&text));
  return OXR_OK;
}

static oxr_status read_word(parser *self, oxr_json *value) {
  size_t start = self->at;
  while (isalnum(peek(self)) || (peek(self) && strchr("+-.", peek(self)))) self->at++;
  const char *word = oxr_copy_text(self->arena, self->bytes.data + start, self->at - start);
  OXR_NEED(value->text = word);
  bool numeric =
      isdigit((unsigned char)word[*word == '-']) && !word[strspn(word, "0123456789+-.eE")];
  if (numeric || oxr_among(word, "NaN Infinity -Infinity"))
    value->kind = OXR_JSON_NUMBER;
  else if (oxr_among(word, "true false"))
    value->kind = OXR_JSON_BOOL;
  else if (!oxr_equal(word, "null"))
    return invalid(self);
  return OXR_OK;
}

static oxr_status read_value(parser *self, oxr_json *value, int depth) {
  if (depth > DEEPEST_VALUE)
    return OXR_FAIL(self->error, OXR_LIMIT, "JSON nested past the limit of %d levels at byte %zu",
                    DEEPEST_VALUE, self->at);
  if (take(self, '"')) {
    value->kind = OXR_JSON_STRING;
    return read_string(self, &value->text);
  }
  bool object = take(self, '{');
  if (!object && !take(self, '[')) return read_word(self, value);
  value->kind = object ? OXR_JSON_OBJECT : OXR_JSON_ARRAY;
  char end = object ? '}' : ']';
  if (take(self, end)) return OXR_OK;
  do {
    oxr_json *child = OXR_APPEND(self->arena, value->children);
    OXR_NEED(child);
    if (object) {
      if (!take(self, '"')) return invalid(self);
      OXR_TRY(read_string(self, &child->key));
      if (!take(self, ':')) return invalid(self);
    }
    OXR_TRY(read_value(self, child, depth + 1));
  } while (take(self, ','));
  return take(self, end) ? OXR_OK : invalid(self);
}

/* Without allocating. Each value but the root follows a comma, or is the first in its brackets. */
static bool has_too_many_values(oxr_span bytes) {
  if (bytes.size <= MOST_VALUES) return false;
  size_t values = 1;
  bool quoted = false, opened = false;
  for (size_t at = 0; at < bytes.size && values <= MOST_VALUES; at++) {
    uint8_t next = bytes.data[at];
    if (quoted) {
      at += next == '\\';
      quoted = next != '"';
    } else if (next > ' ') {
      values += next == ',' || (opened && next != ']' && next != '}');
      opened = next == '[' || next == '{';
      quoted = next == '"';
    }
  }
  return values > MOST_VALUES;
}

oxr_status oxr_json_read(oxr_arena *arena, oxr_span bytes, oxr_json *root, oxr_error *error) {
  parser self = {arena, bytes, 0, error};
  *root = (oxr_json){0};
  if (has_too_many_values(bytes))
    return OXR_FAIL(error, OXR_LIMIT, "JSON past the limit of %d values", MOST_VALUES);
  OXR_TRY(read_value(&self, root, 0));
  skip_spaces(&self);
  return self.at == bytes.size ? OXR_OK : invalid(&self);
}

oxr_status oxr_json_read_file(oxr_arena *arena, oxr_span bytes, oxr_json *root, oxr_error *error) {
  if (oxr_starts_with(bytes, "\xef\xbb\xbf")) bytes = (oxr_span){bytes.data + 3, bytes.size - 3};
  if (bytes.size && memchr(bytes.data, 0, OXR_MIN(bytes.size, 4)))
    return OXR_FAIL(error, OXR_INVALID, "it is not UTF-8 text; save it as UTF-8");
  const char *mistake = oxr_sniff_mistake(bytes);
  return mistake ? OXR_FAIL(error, OXR_INVALID, "%s", mistake)
                 : oxr_json_read(arena, bytes, root, error);
}

const oxr_json *oxr_json_member(const oxr_json *object, const char *key) {
  OXR_EACH (member, object->children)
    if (member->key && oxr_equal(member->key, key)) return member;
  return NULL;
}

bool oxr_json_count(const oxr_json *value, int64_t *count) {
  if (!value || value->kind != OXR_JSON_NUMBER) return false;
  char *end;
  errno = 0;
  *count = strtoll(value->text, &end, 10);
  if (*end == '.') end += 1 + strspn(end + 1, "0");
  return !*end && !errno && *count >= 0;
}
