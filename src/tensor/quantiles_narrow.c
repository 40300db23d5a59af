#include "base/parallel.h"
#include "tensor/quantiles.h"

#include <math.h>

enum {
  PATTERNS = 1 << 16,
  /* From this size on, counting pairs of bytes is faster even though the counts must be split
   * afterwards. */
  WORTH_PAIRING = 1 << 18,
  EVICTED_PIECE = 1 << 23
};

typedef struct counting {
  const oxr_quantiles *quantiles;
  size_t words;
  uint32_t (*counts)[PATTERNS]; /* for each part */
} counting;

static void count_words(void *context, size_t part) {
  const counting *self = context;
  const oxr_tensor *tensor = self->quantiles->tensor;
  uint32_t *counts = self->counts[part];
  size_t share = self->words / self->quantiles->parts + 1,
         end = OXR_MIN(share * (part + 1), self->words);
  for (size_t first = share * part; first < end; first += EVICTED_PIECE) {
    size_t count = OXR_MIN(end - first, EVICTED_PIECE);
    const uint8_t *bytes = tensor->data + 2 * first;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
      uint16_t word;
      memcpy(&word, bytes + 2 * i, sizeof word);
      counts[word]++;
    }
    oxr_storage_evict(tensor->storage, bytes, 2 * count);
  }
}

static oxr_status count_patterns(oxr_arena *arena, const oxr_quantiles *quantiles, size_t *counts) {
  const oxr_tensor *tensor = quantiles->tensor;
  int bits = oxr_dtype_of(tensor->dtype)->bits;
  size_t in_word = 16 / (size_t)bits;
  counting self = {quantiles};
  if (bits == 16 || (16 % bits == 0 && tensor->size >= WORTH_PAIRING)) {
    self.words = tensor->count / in_word;
    OXR_NEW(arena, self.counts, quantiles->parts);
    oxr_parallel(quantiles->parts, count_words, &self);
    for (size_t part = 0; part < quantiles->parts; part++)
      for (unsigned word = 0; word < PATTERNS; word++)
        for (int shift = 0; self.counts[part][word] && shift < 16; shift += bits)
          counts[word >> shift & ((1U << bits) - 1)] += self.counts[part][word];
  }
  for (size_t i = self.words * in_word; i < tensor->count; i++)
    counts[oxr_load_bits(tensor->data, bits, i)]++;
  return OXR_OK;
}

/* Returns the pattern whose value is the lowest but `position`, NaNs aside. */
static uint16_t nth_pattern(const oxr_dtype_facts *type, unsigned position) {
  unsigned sign = 1U << (type->bits - 1);
  if (type->family == OXR_FAMILY_FLOAT && type->mantissa && position < sign)
    return (uint16_t)(2 * sign - 1 - position);
  return (uint16_t)(type->family == OXR_FAMILY_SIGNED || type->mantissa ? position ^ sign
                                                                        : position);
}

oxr_status oxr_narrow_quantiles(oxr_arena *arena, oxr_quantiles *quantiles) {
  const oxr_dtype_facts *type = oxr_dtype_of(quantiles->tensor->dtype);
  size_t *counts;
  OXR_NEW(arena, counts, (size_t)1 << type->bits);
  OXR_TRY(count_patterns(arena, quantiles, counts));

  OXR_VECTOR(oxr_moments) levels = {0};
  for (unsigned position = 0; position < 1U << type->bits; position++) {
    uint16_t pattern = nth_pattern(type, position);
    size_t count = counts[pattern];
    if (!count) continue;
    double number;
    oxr_decode(quantiles->tensor->dtype, &pattern, 0, 1, &number);
    oxr_count_magnitude(quantiles->result, fabs(number), count);
    if (isfinite(number))
      OXR_PUSH(arena, levels, (oxr_moments){(double)count, number});
    else
      *(isnan(number) ? &quantiles->result->nans : &quantiles->result->infinities) += count;
  }

  oxr_moments *total = &quantiles->moments;
  OXR_EACH (level, levels) {
    total->count += level->count;
    total->mean += level->count * level->mean;
  }
  total->mean /= total->count;
  oxr_choose_ranks(quantiles);
  size_t below = 0;
  OXR_EACH (level, levels) {
    total->squares += level->count * (level->mean - total->mean) * (level->mean - total->mean);
    for (size_t i = 0; i < OXR_RANKS; i++)
      if (quantiles->ranks[i] >= below) quantiles->ranked[i] = level->mean;
    below += (size_t)level->count;
  }
  return OXR_OK;
}
