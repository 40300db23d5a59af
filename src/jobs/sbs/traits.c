#include "jobs/sbs/traits.h"

#include "probe/splits.h"
#include "tensor/describe.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* A longer row is no row of a table, and a column with more categories holds free text. */
enum { LONGEST_ROW = 1024, MOST_TRAITS = 4096, LONGEST_CATEGORY = 40, TRAITS_TOLD = 2 };
/* A trait is told if chance would give it to so many of the samples that differ less often than
 * this, times the number of traits that there are to try. */
static const double CHANCE = 0.05;
/* A value is at a split if converting either to float32 could put it on the other side. */
static const double NEAR_SPLIT = 2 * FLT_EPSILON;

typedef struct oxr_input_splits {
  oxr_splits list;
  bool is_known;
} input_splits;

typedef struct noting {
  oxr_traits *traits;
  size_t first; /* of this sample's in `found` */
  oxr_text words;
} noting;

/* Adds the trait that has been written to `words`, once for a sample. */
static oxr_status add(noting *self) {
  oxr_traits *traits = self->traits;
  OXR_NEED(oxr_text_string(&self->words));
  int id = oxr_map_get(&traits->by_words, self->words.data);
  if (id < 0 && traits->words.count < MOST_TRAITS) {
    const char *words = oxr_copy_text(traits->arena, self->words.data, self->words.size);
    OXR_NEED(words);
    id = (int)traits->words.count;
    OXR_PUSH(traits->arena, traits->words, words);
    OXR_TRY(oxr_map_put(traits->arena, &traits->by_words, words, id));
  }
  self->words.size = 0;
  for (size_t i = self->first; i < traits->found.count; i++)
    if (traits->found.items[i] == id) return OXR_OK;
  if (id >= 0) OXR_PUSH(traits->arena, traits->found, id);
  return OXR_OK;
}

static size_t row_length(const oxr_tensor *tensor) {
  return tensor->rank > 1 ? tensor->count / (size_t)tensor->dims[0] : 1;
}

/* Adds the trait with its place. `index` is that of the element. */
static oxr_status add_at(noting *self, const oxr_named_tensor *input, size_t index) {
  size_t length = row_length(input->tensor);
  oxr_text_add(&self->words, " in ");
  if (length > 1 && length <= LONGEST_ROW)
    oxr_text_add(&self->words, "column %zu of ", index % length);
  oxr_text_add(&self->words, "'%s'", input->name);
  return add(self);
}

static int around(const void *key, const void *element) {
  const oxr_split *value = key, *split = element;
  if (value->column != split->column) return value->column < split->column ? -1 : 1;
  double difference = value->threshold - split->threshold;
  return fabs(difference) <= NEAR_SPLIT * fabs(split->threshold) ? 0 : difference < 0 ? -1 : 1;
}

static oxr_status splits_of(oxr_traits *self, const char *name, const oxr_splits **splits) {
  const oxr_ids *inputs = &self->program->inputs;
  int value = oxr_map_get(&self->program->by_name, name);
  if (!self->splits) OXR_NEW(self->arena, self->splits, inputs->count);
  input_splits *own = &self->splits[oxr_ids_find(inputs, value)];
  if (!own->is_known) OXR_TRY(oxr_list_splits(self->arena, self->program, value, &own->list));
  own->is_known = true;
  *splits = &own->list;
  return OXR_OK;
}

static oxr_status note_numbers(noting *self, const oxr_named_tensor *input) {
  const oxr_tensor *tensor = input->tensor;
  const oxr_splits *splits;
  size_t length = row_length(tensor);
  bool is_table = length <= LONGEST_ROW && tensor->rank <= 2;
  if (!is_table && (!oxr_is_float(tensor->dtype) || !oxr_summarize(tensor).nans)) return OXR_OK;
  OXR_TRY(splits_of(self->traits, input->name, &splits));
  for (size_t i = 0; i < tensor->count; i++) {
    double number = oxr_tensor_at(tensor, i);
    bool at_split = splits->count && isfinite(number) &&
                    bsearch(&(oxr_split){i % length, number}, splits->items, splits->count,
                            sizeof *splits->items, around);
    const char *words = isnan(number)                  ? "a missing value (NaN)"
                        : isinf(number)                ? "an infinity"
                        : at_split                     ? "a value at a split"
                        : number == 0 && splits->count ? "a zero"
                                                       : NULL;
    if (!words) continue;
    oxr_text_add(&self->words, "%s", words);
    OXR_TRY(add(self));
    if (!is_table) return OXR_OK;
    oxr_text_add(&self->words, "%s", words);
    OXR_TRY(add_at(self, input, i));
  }
  return OXR_OK;
}

static oxr_status note_strings(noting *self, const oxr_named_tensor *input) {
  for (size_t i = 0, offset = 0; i < OXR_MIN(input->tensor->count, LONGEST_ROW); i++) {
    oxr_span string = oxr_tensor_next_string(input->tensor, &offset);
    if (string.size > LONGEST_CATEGORY) continue;
    oxr_text_add(&self->words, string.size ? "the value '" : "a missing value");
    oxr_text_safe_bytes(&self->words, (const char *)string.data, string.size);
    if (string.size) oxr_text_add(&self->words, "'");
    OXR_TRY(add_at(self, input, i));
  }
  return OXR_OK;
}

oxr_status oxr_note_traits(oxr_traits *traits, oxr_arena *scratch, const oxr_tensor_set *inputs) {
  noting self = {traits, traits->found.count, {.arena = scratch}};
  OXR_EACH (input, inputs->entries) {
    const oxr_tensor *tensor = input->tensor;
    if (!tensor->count) continue;
    if (oxr_is_real(tensor->dtype)) OXR_TRY(note_numbers(&self, input));
    if (tensor->dtype == OXR_STRING) OXR_TRY(note_strings(&self, input));
    if (row_length(tensor) == 1) continue;
    oxr_text_add(&self.words, "the shape ");
    oxr_text_shape(&self.words, oxr_shape_of(tensor));
    oxr_text_add(&self.words, " in '%s'", input->name);
    OXR_TRY(add(&self));
  }
  OXR_PUSH(traits->arena, traits->found, -1);
  return OXR_OK;
}

/* How many samples that agree, and that differ, have something. */
typedef struct counts {
  double of[2];
} counts;

static double log_choose(double all, double some) {
  double sum = 0;
  for (size_t i = 0; (double)i < fmin(some, all - some); i++)
    sum += log((all - (double)i) / (double)(i + 1));
  return sum;
}

/* The logarithm of the chance that just so many of those that differ would have the trait. */
static double log_chance(counts with, counts all) {
  if (with.of[1] * all.of[0] <= with.of[0] * all.of[1]) return 0;
  double having = with.of[0] + with.of[1], total = all.of[0] + all.of[1];
  return log_choose(having, with.of[1]) + log_choose(total - having, all.of[1] - with.of[1]) -
         log_choose(total, all.of[1]);
}

/* Counts each trait among the samples that are not `explained`. */
static counts count_traits(const oxr_traits *traits, const bool *differs, const bool *explained,
                           counts *with) {
  counts all = {0};
  size_t sample = 0;
  memset(with, 0, traits->words.count * sizeof *with);
  OXR_EACH (id, traits->found) {
    if (!explained[sample]) (*id < 0 ? &all : &with[*id])->of[differs[sample]]++;
    sample += *id < 0;
  }
  return all;
}

oxr_status oxr_text_shared_traits(oxr_text *text, const oxr_traits *traits, const bool *differs) {
  counts *with;
  bool *explained;
  OXR_NEW(text->arena, with, traits->words.count);
  OXR_NEW(text->arena, explained, traits->found.count);
  for (int told = 0; told < TRAITS_TOLD; told++) {
    const counts all = count_traits(traits, differs, explained, with);
    int best = -1;
    double least = log(CHANCE / (double)OXR_MAX(traits->words.count, 1));
    for (int id = 0; id < (int)traits->words.count; id++) {
      /* A trait's place comes after it, and wins a tie. */
      double chance = 3 * with[id].of[1] < all.of[1] ? 0 : log_chance(with[id], all);
      if (chance > least) continue;
      least = chance;
      best = id;
    }
    if (best < 0) break;
    const counts own = with[best];
    oxr_text_add(text, own.of[1] == all.of[1] ? "\nall %.0f %s" : "\n%.0f %s", own.of[1],
                 told ? "others" : "of them");
    oxr_text_add(text, " have %s; of the %.0f that agree, ", traits->words.items[best], all.of[0]);
    oxr_text_add(text, own.of[0] > 0 ? "%.0f do" : "none does", own.of[0]);
    size_t sample = 0;
    OXR_EACH (id, traits->found) {
      explained[sample] |= *id == best && differs[sample];
      sample += *id < 0;
    }
  }
  return text->status;
}
