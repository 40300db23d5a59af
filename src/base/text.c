#include "base/text.h"

#include "os/locale.h"

#include <stdio.h>
#include <stdlib.h>

enum { WRITER_PIECE = 1 << 16 };

oxr_status oxr_text_flush(oxr_text *text) {
  if (!text->status && text->write && text->size) {
    if (!text->write(text->context, text->data, text->size)) text->status = OXR_CANCELLED;
    text->size = 0;
  }
  return text->status;
}

/* Room for `size` more bytes and a NUL, or NULL. */
static char *reserve(oxr_text *text, size_t size) {
  if (text->size >= WRITER_PIECE && oxr_text_flush(text)) return NULL;
  if (text->status) return NULL;
  if (size >= text->capacity - text->size) {
    size_t capacity = OXR_MAX(text->capacity * 2, text->size + size + 64);
    char *data = oxr_allocate(text->arena, capacity, 1);
    if (!data) {
      text->status = OXR_NO_MEMORY;
      return NULL;
    }
    if (text->size) memcpy(data, text->data, text->size);
    text->data = data;
    text->capacity = capacity;
  }
  return text->data + text->size;
}

void oxr_text_bytes(oxr_text *text, const void *data, size_t size) {
  char *room = reserve(text, size);
  if (!room || !size) return;
  memcpy(room, data, size);
  text->size += size;
}

void oxr_text_add(oxr_text *text, const char *format, ...) {
  size_t wanted = 0;
  for (char *room; (room = reserve(text, wanted));) {
    size_t left = text->capacity - text->size;
    va_list arguments;
    va_start(arguments, format);
    int size = oxr_os_vsnprintf(room, left, format, arguments);
    va_end(arguments);
    if (size < 0) return;
    wanted = (size_t)size;
    if (wanted < left) {
      text->size += wanted;
      return;
    }
  }
}

const char *oxr_text_string(oxr_text *text) {
  char *end = reserve(text, 0);
  if (!end) return NULL;
  *end = '\0';
  return text->data;
}

void oxr_text_character(oxr_text *text, uint32_t point) {
  size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  uint8_t bytes[4];
  for (size_t i = length - 1; i > 0; i--, point >>= 6) bytes[i] = 0x80 | (point & 0x3f);
  bytes[0] = (uint8_t)(length == 1 ? point : point | 0xff00U >> length);
  oxr_text_bytes(text, bytes, length);
}

size_t oxr_decode_character(const char *data, size_t size, uint32_t *point) {
  static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  uint8_t lead = (uint8_t)data[0];
  *point = lead;
  if (lead < 0x80) return 1;
  size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || length > size) return 0;
  *point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if (((uint8_t)data[i] & 0xc0) != 0x80) return 0;
    *point = *point << 6 | ((uint8_t)data[i] & 0x3f);
  }
  bool surrogate = *point >= 0xd800 && *point < 0xe000;
  return *point < smallest[length] || *point > 0x10ffff || surrogate ? 0 : length;
}

bool oxr_is_utf8(const char *text) {
  uint32_t point;
  size_t size = strlen(text), length = 1;
  for (size_t at = 0; at < size && length; at += length)
    length = oxr_decode_character(text + at, size - at, &point);
  return length;
}

size_t oxr_printable_length(const char *data, size_t size) {
  uint32_t point;
  size_t length = oxr_decode_character(data, size, &point);
  bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return control || reorders ? 0 : length;
}

void oxr_text_safe_bytes(oxr_text *text, const char *data, size_t size) {
  size_t start = 0;
  for (size_t at = 0; at < size;) {
    size_t length = oxr_printable_length(data + at, size - at);
    at += length;
    if (length) continue;
    oxr_text_bytes(text, data + start, at - start);
    oxr_text_add(text, "\\x%02x", (uint8_t)data[at]);
    start = ++at;
  }
  if (size) oxr_text_bytes(text, data + start, size - start);
}

void oxr_text_safe(oxr_text *text, const char *string) {
  if (string) oxr_text_safe_bytes(text, string, strlen(string));
}

void oxr_text_json_bytes(oxr_text *text, const char *data, size_t size) {
  oxr_text_bytes(text, "\"", 1);
  for (size_t at = 0; at < size;) {
    uint32_t point;
    size_t length = oxr_decode_character(data + at, size - at, &point);
    if (!oxr_printable_length(data + at, size - at)) {
      oxr_text_add(text, "\\u%04x", length ? point : 0xfffd);
    } else {
      if (point == '"' || point == '\\') oxr_text_bytes(text, "\\", 1);
      oxr_text_bytes(text, data + at, length);
    }
    at += OXR_MAX(length, 1);
  }
  oxr_text_bytes(text, "\"", 1);
}

void oxr_text_json(oxr_text *text, const char *string) {
  if (string)
    oxr_text_json_bytes(text, string, strlen(string));
  else
    oxr_text_add(text, "null");
}

void oxr_text_number(oxr_text *text, double number, bool single_precision) {
  char digits[40];
  int precision = single_precision ? 6 : 15;
  for (; precision < 17; precision++) {
    (void)snprintf(digits, sizeof digits, "%.*g", precision, number);
    double back = strtod(digits, NULL);
    if (single_precision ? (float)back == (float)number : back == number) break;
  }
  oxr_text_digits(text, number, precision);
}

void oxr_text_digits(oxr_text *text, double number, int precision) {
  oxr_text_add(text, "%.*g", precision, number);
}

void oxr_text_upper(oxr_text *text, const char *string) {
  for (; *string; string++) {
    char letter = (char)(*string >= 'a' && *string <= 'z' ? *string - 'a' + 'A' : *string);
    oxr_text_bytes(text, &letter, 1);
  }
}

static void print_into(char *room, size_t size, const char *format, ...) OXR_PRINTF(3, 4);
static void print_into(char *room, size_t size, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  (void)oxr_os_vsnprintf(room, size, format, arguments);
  va_end(arguments);
}

oxr_size_words oxr_spell_size(double bytes) {
  static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < OXR_COUNT(units); unit++) bytes /= 1000;
  oxr_size_words words;
  print_into(words.text, sizeof words.text, "%.*f %s", unit > 0, bytes, units[unit]);
  return words;
}

void oxr_text_size(oxr_text *text, uint64_t bytes) {
  oxr_text_add(text, "%s", oxr_spell_size((double)bytes).text);
}

void oxr_text_list(oxr_text *text, const oxr_names *names, size_t most) {
  for (size_t i = 0; i < names->count && i < most; i++)
    oxr_text_add(text, "%s%s", i ? ", " : "", names->items[i]);
  if (names->count > most) oxr_text_add(text, " and %zu more", names->count - most);
}

const char *oxr_read_number(const char *text, double *number) {
  return oxr_os_read_number(text, number);
}

oxr_status oxr_split_list(oxr_arena *arena, const char *list, oxr_names *parts) {
  while (*(list += strspn(list, ", "))) {
    size_t size = strcspn(list, ",");
    const char *part = oxr_copy_text(arena, list, size);
    OXR_NEED(part);
    OXR_PUSH(arena, *parts, part);
    list += size;
  }
  return OXR_OK;
}

bool oxr_among(const char *word, const char *words) {
  size_t size = word ? strlen(word) : 0;
  if (!size) return false;
  for (const char *at = words; (at = strstr(at, word)); at++)
    if ((at == words || at[-1] == ' ') && (at[size] == ' ' || !at[size])) return true;
  return false;
}

static int lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Compares up to `size` characters, and stops at the end of the strings. */
static bool same_letters(const char *a, const char *b, size_t size) {
  for (size_t i = 0; i < size && (a[i] || b[i]); i++)
    if (lower(a[i]) != lower(b[i])) return false;
  return true;
}

bool oxr_equal_any_case(const char *a, const char *b) { return same_letters(a, b, SIZE_MAX); }

bool oxr_starts_any_case(const char *text, const char *prefix) {
  return same_letters(text, prefix, strlen(prefix));
}

bool oxr_contains_any_case(const char *text, const char *part) {
  size_t size = strlen(part);
  for (const char *at = text; *at; at++)
    if (same_letters(at, part, size)) return true;
  return size == 0;
}

bool oxr_bytes_contain(const void *bytes, size_t size, const char *part) {
  size_t length = strlen(part);
  for (size_t at = 0; at + length <= size; at++)
    if (memcmp((const char *)bytes + at, part, length) == 0) return true;
  return false;
}

bool oxr_mentions(const char *text, const char *words) {
  while (text && *words) {
    size_t size = strcspn(words, " ");
    for (const char *at = text; *at; at++)
      if (same_letters(at, words, size)) return true;
    words += size + (words[size] == ' ');
  }
  return false;
}

bool oxr_ends_with(const char *text, const char *suffix) {
  size_t size = strlen(text), tail = strlen(suffix);
  return size >= tail && oxr_equal_any_case(text + size - tail, suffix);
}

void oxr_text_seconds(oxr_text *text, double seconds) {
  bool whole = seconds >= 0.9995;
  oxr_text_digits(text, whole ? seconds : seconds * 1e3, 3 + (seconds >= 999.5));
  oxr_text_add(text, whole ? " s" : " ms");
}
