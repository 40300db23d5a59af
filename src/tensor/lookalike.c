#include "tensor/lookalike.h"

#include "base/map.h"
#include "base/parallel.h"
#include "os/thread.h"

#include <math.h>

enum {
  /* An element is one of this many equally likely quantiles, which reach 4 deviations. */
  LEVEL_BITS = 14,
  LEVELS = 1 << LEVEL_BITS,
  DRAWS_IN_A_WORD = 64 / LEVEL_BITS,
  MOST_FITTING_STEPS = 200,
  /* Whole bytes of every type, and whole words of draws. */
  ELEMENTS_PER_PART = 1 << 18
};

/* As a share of the spread; well below the sampling error of the smallest weights. */
static const double CLOSE_ENOUGH = 1e-3;

static double normal_quantiles[LEVELS];

static void find_quantiles(void) {
  double z = 0;
  for (int i = LEVELS / 2; i < LEVELS; i++) {
    for (int step = 0; step < 8; step++)
      z -= (0.5 * erfc(-z * M_SQRT1_2) - (i + 0.5) / LEVELS) * sqrt(2 * M_PI) * exp(z * z / 2);
    normal_quantiles[i] = z;
    normal_quantiles[LEVELS - 1 - i] = -z;
  }
}

static bool has_extremes(const oxr_lookalike *weights) {
  return weights->count > 2 && isfinite(weights->min) && isfinite(weights->max);
}

static void fit_levels(const oxr_lookalike *weights, double levels[LEVELS]) {
  double mean = weights->mean, spread = weights->std, count = (double)weights->count;
  if (has_extremes(weights)) {
    /* An outlier can account for most of the spread, so fit the other elements to what remains. */
    double low = weights->min - mean, high = weights->max - mean,
           shift = -(low + high) / (count - 2);
    double rest = (count * spread * spread - low * low - high * high) / (count - 2) - shift * shift;
    mean += isfinite(rest) ? shift : 0;
    spread = isfinite(rest) ? sqrt(fmax(rest, 0)) : spread;
  }
  double centre = mean, width = spread;
  bool whole = !oxr_is_float(weights->dtype);
  for (int step = 0; step < MOST_FITTING_STEPS; step++) {
    double sum = 0, squares = 0;
    for (int i = 0; i < LEVELS; i++) {
      double level = centre + width * normal_quantiles[i];
      level = level < weights->min ? weights->min : level > weights->max ? weights->max : level;
      levels[i] = whole ? rint(level) : level;
      sum += levels[i] - mean;
      squares += (levels[i] - mean) * (levels[i] - mean);
    }
    double bias = sum / LEVELS, reached = sqrt(fmax(squares / LEVELS - bias * bias, 0));
    if (!(fabs(bias) + fabs(reached - spread) > CLOSE_ENOUGH * spread) || spread == 0) break;
    /* Clipping passes on only a share of each change. */
    centre -= bias * fmin(width / fmax(reached, spread / 2), 4);
    width *= fmin(fmax(spread / reached, 0.8), 1.25);
  }
}

typedef struct filling {
  const oxr_lookalike *weights;
  int bits;
  const uint8_t *patterns; /* the levels, encoded */
  size_t first, count;
  uint8_t *bytes;
} filling;

static inline __attribute__((always_inline)) void draw(const filling *self, size_t start,
                                                       size_t end, int bits) {
  size_t width = (size_t)bits / 8, first = self->first;
  uint64_t seed = self->weights->seed;
  const uint8_t *patterns = self->patterns;
  uint8_t *bytes = self->bytes;
  for (size_t i = start; i < end;) {
    uint64_t word = oxr_mix(seed, (first + i) / DRAWS_IN_A_WORD);
#pragma GCC unroll 4
    for (int k = 0; k < DRAWS_IN_A_WORD; k++, i++, word >>= LEVEL_BITS) {
      if (i < end && width) memcpy(bytes + i * width, patterns + word % LEVELS * width, width);
      if (i < end && !width)
        oxr_store_bits(bytes, bits, i, oxr_load_bits(patterns, bits, word % LEVELS));
    }
  }
}

static void fill_part(void *context, size_t part) {
  const filling *self = context;
  size_t start = part * ELEMENTS_PER_PART, end = OXR_MIN(start + ELEMENTS_PER_PART, self->count);
  switch (self->bits) {
  case 32: draw(self, start, end, 32); break;
  case 16: draw(self, start, end, 16); break;
  case 8: draw(self, start, end, 8); break;
  default: draw(self, start, end, self->bits);
  }
}

oxr_status oxr_fill_lookalike(const oxr_lookalike *weights, size_t offset, size_t size,
                              uint8_t *bytes) {
  static oxr_os_once once;
  oxr_os_call_once(&once, find_quantiles);
  oxr_arena arena = {0};
  double *levels;
  OXR_NEW(&arena, levels, 2 * (size_t)LEVELS);
  fit_levels(weights, levels);
  oxr_encode(weights->dtype, levels + LEVELS, 0, LEVELS, levels);

  filling self = {weights, oxr_dtype_of(weights->dtype)->bits, (const uint8_t *)(levels + LEVELS),
                  .bytes = bytes};
  self.first = offset * 8 / (size_t)self.bits;
  self.count = OXR_MIN(size * 8 / (size_t)self.bits, weights->count - self.first);
  if (size) bytes[size - 1] = 0;
  oxr_parallel((self.count + ELEMENTS_PER_PART - 1) / ELEMENTS_PER_PART, fill_part, &self);
  for (size_t i = 0; i < 2 && has_extremes(weights); i++) {
    size_t place = (weights->seed % weights->count + i * (weights->count / 2)) % weights->count;
    if (place - self.first < self.count)
      oxr_encode(weights->dtype, bytes, place - self.first, 1, i ? &weights->max : &weights->min);
  }
  oxr_arena_free(&arena);
  return OXR_OK;
}
