/* Building text, and quoting text that came from a user's file. */
#pragma once

#include "base/arena.h"

#include <stdarg.h>
#include <string.h>

/* A failure sticks in `status`, so that only the last step needs checking. With a writer, the text
 * is handed over in pieces as it grows. Start one as `{.arena = arena}`. */
typedef struct oxr_text {
  oxr_arena *arena;
  oxr_writer write;
  void *context;
  char *data;
  size_t size, capacity;
  oxr_status status;
} oxr_text;

void oxr_text_bytes(oxr_text *text, const void *data, size_t size);
void oxr_text_add(oxr_text *text, const char *format, ...) OXR_PRINTF(2, 3);
/* A Unicode code point, as UTF-8. */
void oxr_text_character(oxr_text *text, uint32_t point);
/* Writes control characters and invalid UTF-8 as \xNN, for a terminal. */
void oxr_text_safe_bytes(oxr_text *text, const char *data, size_t size);
void oxr_text_safe(oxr_text *text, const char *string);
/* A quoted JSON string, or null. */
void oxr_text_json(oxr_text *text, const char *string);
void oxr_text_json_bytes(oxr_text *text, const char *data, size_t size);
/* With the shortest digits that read back the same, and '.' in any locale. */
void oxr_text_number(oxr_text *text, double number, bool single_precision);
/* The same with so many significant digits, which is quicker. */
void oxr_text_digits(oxr_text *text, double number, int precision);
/* ASCII text, in capitals. */
void oxr_text_upper(oxr_text *text, const char *string);
/* "1.5 MB" */
typedef struct oxr_size_words {
  char text[32];
} oxr_size_words;
oxr_size_words oxr_spell_size(double bytes);
void oxr_text_size(oxr_text *text, uint64_t bytes);
/* Writes a time as "3.21 ms". */
void oxr_text_seconds(oxr_text *text, double seconds);
/* "a, b, c and 4 more", naming at most `most`. */
void oxr_text_list(oxr_text *text, const oxr_names *names, size_t most);

/* Whether an optional step succeeded. Only a lack of memory makes the text fail too. */
static inline bool oxr_text_tolerates(oxr_text *text, oxr_status status) {
  if (status == OXR_NO_MEMORY) text->status = status;
  return !status;
}

/* The NUL-terminated text, owned by the arena; NULL after a failure. */
const char *oxr_text_string(oxr_text *text);
OXR_RESULT oxr_text_flush(oxr_text *text);

/* The length of the UTF-8 character at `data`, or 0 if it is invalid. */
size_t oxr_decode_character(const char *data, size_t size, uint32_t *point);
bool oxr_is_utf8(const char *text);
/* The length of the printable UTF-8 character at `data`, or 0. */
size_t oxr_printable_length(const char *data, size_t size);

/* Reads a number with '.' in any locale, and gives what follows it; NULL if there is none. */
const char *oxr_read_number(const char *text, double *number);
/* Appends the comma-separated parts of `list` that are not empty. */
OXR_RESULT oxr_split_list(oxr_arena *arena, const char *list, oxr_names *parts);

/* Both take NULL as "". */
static inline bool oxr_equal(const char *a, const char *b) {
  return strcmp(a ? a : "", b ? b : "") == 0;
}
static inline bool oxr_blank(const char *text) { return !text || !*text; }
static inline const char *oxr_plural(size_t count) { return count == 1 ? "" : "s"; }

/* Whether `word` is one of the space-separated `words`. */
bool oxr_among(const char *word, const char *words);
/* Whether `size` bytes, which need no NUL, contain the string `part`. */
bool oxr_bytes_contain(const void *bytes, size_t size, const char *part);

/* The rest ignore the case of ASCII letters. */
bool oxr_equal_any_case(const char *a, const char *b);
bool oxr_starts_any_case(const char *text, const char *prefix);
bool oxr_contains_any_case(const char *text, const char *part);
/* Whether `text` contains one of the space-separated `words`. */
bool oxr_mentions(const char *text, const char *words);
bool oxr_ends_with(const char *text, const char *suffix);
