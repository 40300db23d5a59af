/* Operators on text. */
#include "reference/families.h"
#include "reference/layout.h"

void oxr_require_strings(oxr_call *call, const oxr_array *array) {
  OXR_REQUIRE(call, array->dtype == OXR_STRING, "it got %s where strings are needed",
              oxr_spelled(call, array));
}

oxr_span oxr_string_element(oxr_call *call, oxr_text *text) {
  oxr_insist(call, text->status);
  return (oxr_span){(const uint8_t *)text->data, text->size};
}

static oxr_os_locale *utf8_locale(oxr_call *call) {
  oxr_os_locale *locale = oxr_os_new_utf8_locale();
  if (!locale) oxr_decline(call, "text on a system without the locale C.UTF-8");
  oxr_insist(call, oxr_defer(&call->scratch, oxr_os_free_locale, locale));
  return locale;
}

enum { UNCHANGED, LOWER, UPPER };

static oxr_span in_case(oxr_call *call, oxr_span string, int wanted, oxr_os_locale *locale) {
  if (wanted == UNCHANGED) return string;
  oxr_text text = {.arena = call->lasting};
  for (size_t at = 0, length; at < string.size; at += length) {
    uint32_t point;
    length = oxr_decode_character((const char *)string.data + at, string.size - at, &point);
    OXR_REQUIRE(call, length, "a string is not UTF-8");
    oxr_text_character(&text, (wanted == LOWER ? oxr_os_to_lower : oxr_os_to_upper)(locale, point));
  }
  return oxr_string_element(call, &text);
}

static void normalize(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 1, 2),
                  *stopwords = oxr_array_attribute(call, "stopwords");
  oxr_require_strings(call, x);
  if (stopwords) oxr_require_strings(call, stopwords);
  if (x->rank == 2) oxr_shaped(call, x, OXR_DIMS(1, -1));
  oxr_os_locale *locale = utf8_locale(call);
  int wanted = oxr_choice(call, "case_change_action", "NONE LOWER UPPER"),
      compared = oxr_int(call, "is_case_sensitive", 0) ? UNCHANGED : LOWER;
  int64_t stop_count = stopwords ? stopwords->count : 0, count = 0;
  oxr_span *stops = OXR_ROOM(call, oxr_span, stop_count);
  OXR_FOR (i, stop_count) stops[i] = in_case(call, stopwords->strings[i], compared, locale);
  oxr_array *y = oxr_blank_array(call, OXR_STRING, OXR_STRING, OXR_DIMS(1, x->count + 1));
  y->strings[0] = (oxr_span){0};
  OXR_FOR (i, x->count) {
    oxr_span word = in_case(call, x->strings[i], compared, locale);
    bool stopped = false;
    OXR_FOR (k, stop_count) stopped |= !oxr_order_of_strings(word, stops[k]);
    if (!stopped) y->strings[count++] = in_case(call, x->strings[i], wanted, locale);
  }
  y = oxr_narrowed(call, y, 1, 0, OXR_MAX(count, 1));
  oxr_give(call, 0, x->rank == 2 ? y : oxr_selected(call, y, 0, 0));
}

static bool is_space(uint8_t byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

/* Counts the pieces, and writes them unless `pieces` is NULL. */
static int64_t cut(oxr_span string, oxr_span delimiter, int64_t most, oxr_span *pieces) {
  int64_t count = 0;
  size_t at = 0, size = string.size;
  while (!delimiter.size && size && is_space(string.data[size - 1])) size--;
  for (bool more = size > 0; more; count++) {
    while (!delimiter.size && is_space(string.data[at])) at++;
    size_t end = count == most ? size : at;
    while (end < size &&
           !(delimiter.size ? delimiter.size <= size - end &&
                                  memcmp(string.data + end, delimiter.data, delimiter.size) == 0
                            : is_space(string.data[end])))
      end++;
    if (pieces) pieces[count] = (oxr_span){string.data + at, end - at};
    more = end < size;
    at = end + delimiter.size;
  }
  return count;
}

static void split(oxr_call *call) {
  const oxr_array *x = call->inputs[0];
  oxr_require_strings(call, x);
  const oxr_attribute *given = oxr_attribute_of(call, "delimiter");
  oxr_span delimiter = given ? given->s : (oxr_span){0};
  int64_t most = oxr_int(call, "maxsplit", -1), longest = 0;
  oxr_array *counts = oxr_new_integers(call, OXR_INT64, x->rank, x->dims);
  OXR_FOR (i, x->count) {
    counts->integers[i] = cut(x->strings[i], delimiter, most, NULL);
    longest = OXR_MAX(longest, counts->integers[i]);
  }
  oxr_dims dims = oxr_dims_of(x);
  oxr_add_dims(call, &dims, 1, &longest);
  oxr_array *y = oxr_blank_array(call, OXR_STRING, OXR_STRING, dims.rank, dims.at);
  OXR_FOR (i, y->count) y->strings[i] = (oxr_span){0};
  OXR_FOR (i, x->count) cut(x->strings[i], delimiter, most, y->strings + i * longest);
  oxr_give(call, 0, y);
  oxr_give(call, 1, counts);
}

/* Finds how often `gram` occurs in a row, with gaps of up to `most_skipped` between its items. */
static int64_t occurrences(const oxr_array *x, int64_t row, int64_t length, const oxr_array *pool,
                           int64_t gram, int64_t size, int64_t most_skipped) {
  int64_t count = 0;
  for (int64_t step = 1; step <= (size > 1 ? OXR_MIN(most_skipped, length) + 1 : 1); step++)
    OXR_FOR (start, length - (size - 1) * step) {
      int64_t same = 0;
      while (same < size &&
             oxr_same_element(x, row * length + start + same * step, pool, gram + same))
        same++;
      count += same == size;
    }
  return count;
}

bool oxr_same_element(const oxr_array *left, int64_t i, const oxr_array *right, int64_t k) {
  if (left->held == OXR_STRING) return !oxr_order_of_strings(left->strings[i], right->strings[k]);
  if (left->held == OXR_INT64) return left->integers[i] == right->integers[k];
  return left->reals[i] == right->reals[k] || (isnan(left->reals[i]) && isnan(right->reals[k]));
}

static void vectorize(oxr_call *call) {
  enum { TF, IDF };
  const oxr_array *x = oxr_ranked(call, 0, 1, 2);
  bool text = x->dtype == OXR_STRING;
  const oxr_array *pool = oxr_array_attribute(call, text ? "pool_strings" : "pool_int64s"),
                  *weighing = oxr_array_attribute(call, "weights");
  if (!text) x = oxr_converted(call, x, OXR_INT64, OXR_INT64);
  OXR_REQUIRE(call, pool && pool->held == x->held, "it has no pool for its input's type");
  oxr_list starts = oxr_list_of(call, -1, "ngram_counts"),
           targets = oxr_list_of(call, -1, "ngram_indexes");
  const double *weights = oxr_reals(call, oxr_shaped(call, weighing, 1, &targets.count));
  int64_t width = 0, length = x->dims[x->rank - 1], rows = x->rank == 2 ? x->dims[0] : 1, next = 0,
          shortest = oxr_count(call, "min_gram_length", 0),
          longest = oxr_count(call, "max_gram_length", 0);
  OXR_FOR (i, targets.count)
    width = OXR_MAX(width, oxr_size(call, "an index", targets.at[i], 0) + 1);
  int mode = oxr_choice(call, "mode", "TF IDF TFIDF");
  oxr_array *y = oxr_new_reals(call, OXR_FLOAT32, OXR_DIMS(rows, width));
  for (int64_t size = 1; size <= starts.count; size++) {
    int64_t end = size < starts.count ? OXR_MIN(starts.at[size], pool->count) : pool->count;
    for (int64_t gram = oxr_size(call, "a start", starts.at[size - 1], 0); gram + size <= end;
         gram += size, next++) {
      int64_t target = targets.at[oxr_index(call, next, targets.count)];
      OXR_FOR (row, size >= shortest && size <= longest ? rows : 0) {
        int64_t count =
            occurrences(x, row, length, pool, gram, size, oxr_int(call, "max_skip_count", 0));
        y->reals[row * width + target] +=
            (double)(mode == IDF ? count > 0 : count) * (weights && mode != TF ? weights[next] : 1);
      }
    }
  }
  oxr_give(call, 0, x->rank == 2 ? y : oxr_selected(call, y, 0, 0));
}

const oxr_operator oxr_string_rows[] = {{"StringNormalizer", normalize, 1},
                                        {"StringSplit", split, 1},
                                        {"TfIdfVectorizer", vectorize, 1},
                                        {0}};
