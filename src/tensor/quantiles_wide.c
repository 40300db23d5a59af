/* Elements are read as float32 if that is their type, and as doubles otherwise. The first pass
 * counts them by their leading 16 bits, the bucket. Later passes look only at the buckets that hold
 * a threshold or a wanted rank. */
#include "base/parallel.h"
#include "tensor/quantiles.h"

#include <math.h>

enum {
  DIGIT = 16,
  BUCKETS = 1 << DIGIT,
  /* With this few candidates, gathering and partitioning them is faster than counting another
   * digit. */
  FEW = 1 << 13,
  /* A mark holds the threshold in its bucket, counted from 1, and this bit if it holds a rank. */
  HOLDS_RANK = 0x80,
  PREFETCH_BYTES = 1024,
  EVICTED_BLOCKS = 1 << 14
};

#define INLINE static inline __attribute__((always_inline))

typedef uint32_t histogram[BUCKETS];

typedef struct tally {
  oxr_moments moments;
  oxr_statistics counts;
  histogram *histograms; /* one, and in later passes one for each group */
} tally;

/* The elements whose keys start with `prefix`. Keys rise as the elements do. */
typedef struct group {
  uint64_t prefix;
  size_t count;
} group;

typedef struct search {
  oxr_quantiles *quantiles;
  int width, known; /* the bits of a key, and how many of them the prefixes have */
  tally *tallies;
  size_t *totals;                  /* of the first pass, by bucket */
  uint8_t *marks;                  /* by bucket */
  uint64_t limits[OXR_THRESHOLDS]; /* the largest pattern that is not above each threshold */
  group groups[OXR_RANKS];
  size_t group_count, group_of[OXR_RANKS], within[OXR_RANKS];
  uint64_t *gathered; /* not NULL in the last pass, if the candidates are few */
  atomic_size_t gathered_count;
} search;

INLINE uint64_t sign_of(int width) { return (uint64_t)1 << (width - 1); }

INLINE uint64_t key_of(uint64_t pattern, int width) {
  return pattern & sign_of(width) ? ~pattern & (2 * sign_of(width) - 1) : pattern | sign_of(width);
}

INLINE uint64_t pattern_of(uint64_t key, int width) {
  return key & sign_of(width) ? key ^ sign_of(width) : ~key & (2 * sign_of(width) - 1);
}

INLINE double number_at(const uint8_t *bytes, size_t index, int width) {
  float single;
  double number;
  memcpy(width == 32 ? (void *)&single : &number, bytes + index * (size_t)width / 8,
         (size_t)width / 8);
  return width == 32 ? single : number;
}

INLINE unsigned bucket_at(const uint8_t *bytes, size_t index, int width) {
  uint16_t bucket;
  memcpy(&bucket, bytes + (index + 1) * (size_t)width / 8 - sizeof bucket, sizeof bucket);
  return bucket;
}

static double number_of(uint64_t pattern, int width) {
  return number_at((const uint8_t *)&pattern, 0, width);
}

static const uint8_t *read_block(const oxr_tensor *tensor, size_t first, size_t count,
                                 double buffer[2 * OXR_BLOCK]) {
  if (tensor->dtype == OXR_FLOAT32 || tensor->dtype == OXR_FLOAT64)
    return tensor->data + oxr_packed_size(tensor->dtype, first);
  if (oxr_is_real(tensor->dtype)) {
    oxr_decode(tensor->dtype, tensor->data, first, count, buffer);
  } else {
    oxr_decode(tensor->dtype == OXR_COMPLEX64 ? OXR_FLOAT32 : OXR_FLOAT64, tensor->data, 2 * first,
               2 * count, buffer);
    for (size_t i = 0; i < count; i++) buffer[i] = hypot(buffer[2 * i], buffer[2 * i + 1]);
  }
  return (const uint8_t *)buffer;
}

typedef double doubles __attribute__((vector_size(16)));

/* Computes a block's moments. Sums are taken around its first element, so that a large mean causes
 * no cancellation. */
INLINE oxr_moments block_moments(const uint8_t *bytes, size_t count, int width) {
  enum { CHAINS = 4, STEP = 2 * CHAINS };
  double origin = number_at(bytes, 0, width), sum = 0, squares = 0;
  doubles sums[CHAINS] = {{0}}, products[CHAINS] = {{0}};
  size_t i = 0;
  for (; i + STEP <= count; i += STEP) {
    __builtin_prefetch(bytes + i * (size_t)width / 8 + PREFETCH_BYTES);
    for (size_t k = 0; k < CHAINS; k++) {
      doubles two = {number_at(bytes, i + 2 * k, width), number_at(bytes, i + 2 * k + 1, width)};
      two -= origin;
      sums[k] += two;
      products[k] += two * two;
    }
  }
  for (size_t k = 0; k < CHAINS; k++) {
    sum += sums[k][0] + sums[k][1];
    squares += products[k][0] + products[k][1];
  }
  for (; i < count; i++) {
    double deviation = number_at(bytes, i, width) - origin;
    sum += deviation;
    squares += deviation * deviation;
  }
  double mean = sum / (double)count;
  return (oxr_moments){(double)count, origin + mean, squares - sum * mean};
}

/* Counts a block one element at a time, allowing for NaN and infinity. With `gathered`, the tensor
 * is so small that its keys are collected instead of put in buckets. */
static void count_carefully(search *self, tally *own, const uint8_t *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    double number = number_at(bytes, i, self->width);
    if (self->gathered || isinf(number)) oxr_count_magnitude(&own->counts, fabs(number), 1);
    if (!isfinite(number)) {
      ++*(isnan(number) ? &own->counts.nans : &own->counts.infinities);
      continue;
    }
    oxr_merge_moments(&own->moments, (oxr_moments){1, number});
    if (self->gathered)
      self->gathered[(size_t)own->moments.count - 1] =
          key_of(oxr_load_bits(bytes, self->width, i), self->width);
    else
      own->histograms[0][bucket_at(bytes, i, self->width)]++;
  }
}

INLINE void count_block(search *self, tally *own, const uint8_t *bytes, size_t count, int width) {
  oxr_moments moments = block_moments(bytes, count, width);
  if (self->gathered || !isfinite(moments.squares)) {
    count_carefully(self, own, bytes, count);
    return;
  }
  oxr_merge_moments(&own->moments, moments);
  uint32_t *counts = own->histograms[0];
#pragma GCC unroll 8
  for (size_t i = 0; i < count; i++) counts[bucket_at(bytes, i, width)]++;
}

INLINE void refine_block(search *self, tally *own, const uint8_t *bytes, size_t count, int width) {
  /* Without a branch, since a few in a hundred are marked, and at random. */
  uint16_t marked[OXR_BLOCK];
  const uint8_t *marks = self->marks;
  size_t found = 0;
#pragma GCC unroll 8
  for (size_t i = 0; i < count; i++) {
    marked[found] = (uint16_t)i;
    found += marks[bucket_at(bytes, i, width)] != 0;
  }
  int unknown = width - self->known;
  for (size_t i = 0; i < found; i++) {
    uint64_t pattern = 0;
    memcpy(&pattern, bytes + marked[i] * (size_t)width / 8, (size_t)width / 8);
    unsigned mark = marks[pattern >> (width - DIGIT)], threshold = mark & (HOLDS_RANK - 1);
    if (threshold)
      own->counts.above[threshold - 1] += (pattern & ~sign_of(width)) > self->limits[threshold - 1];
    if (mark < HOLDS_RANK) continue;
    uint64_t key = key_of(pattern, width);
    size_t position = 0;
    for (size_t k = 0; k < self->group_count; k++)
      position += self->groups[k].prefix < key >> unknown;
    if (position == self->group_count || self->groups[position].prefix != key >> unknown) continue;
    if (self->gathered)
      self->gathered[self->gathered_count++] = key;
    else
      own->histograms[position][key >> (unknown - DIGIT) & (BUCKETS - 1)]++;
  }
}

static void pass_over_part(void *context, size_t part) {
  search *self = context;
  const oxr_tensor *tensor = self->quantiles->tensor;
  size_t share = tensor->count / self->quantiles->parts + 1, start = share * part,
         end = OXR_MIN(start + share, tensor->count), piece = (size_t)EVICTED_BLOCKS * OXR_BLOCK;
  tally own = self->tallies[part];
  double buffer[2 * OXR_BLOCK];
  for (size_t first = start; first < end; first += OXR_BLOCK) {
    size_t count = OXR_MIN(end - first, OXR_BLOCK);
    const uint8_t *bytes = read_block(tensor, first, count, buffer);
    if (!self->known && self->width == 32)
      count_block(self, &own, bytes, count, 32);
    else if (!self->known)
      count_block(self, &own, bytes, count, 64);
    else if (self->width == 32)
      refine_block(self, &own, bytes, count, 32);
    else
      refine_block(self, &own, bytes, count, 64);
    if (first > start && (first - start) % piece == 0)
      oxr_storage_evict(tensor->storage,
                        tensor->data + oxr_packed_size(tensor->dtype, first - piece),
                        oxr_packed_size(tensor->dtype, piece));
  }
  self->tallies[part] = own;
}

static oxr_status pass(oxr_arena *arena, search *self, size_t histograms) {
  oxr_quantiles *quantiles = self->quantiles;
  OXR_NEW(arena, self->tallies, quantiles->parts);
  for (size_t part = 0; part < quantiles->parts && !self->gathered; part++)
    OXR_NEW(arena, self->tallies[part].histograms, histograms);
  oxr_parallel(quantiles->parts, pass_over_part, self);
  for (const tally *own = self->tallies; own < self->tallies + quantiles->parts; own++) {
    oxr_merge_moments(&quantiles->moments, own->moments);
    quantiles->result->nans += own->counts.nans;
    quantiles->result->infinities += own->counts.infinities;
    for (size_t i = 0; i < OXR_THRESHOLDS; i++) quantiles->result->above[i] += own->counts.above[i];
  }
  return OXR_OK;
}

/* Counts the buckets that lie above each threshold, and marks the two in which it lies. */
static void place_thresholds(search *self) {
  int shift = self->width - DIGIT;
  const size_t *counts = self->totals;
  size_t above = 0;
  uint64_t bucket = BUCKETS / 2 - 1;
  for (size_t i = OXR_THRESHOLDS; i-- > 0;) {
    float single = (float)fmin(oxr_thresholds[i], oxr_largest(OXR_FLOAT32));
    if (single > oxr_thresholds[i]) single = nextafterf(single, 0);
    self->limits[i] = oxr_load_bits(self->width == 32 ? (const void *)&single : &oxr_thresholds[i],
                                    self->width, 0);
    for (; bucket > self->limits[i] >> shift; bucket--)
      above += counts[bucket] + counts[bucket + BUCKETS / 2];
    self->quantiles->result->above[i] += above;
    self->marks[bucket] = self->marks[bucket + BUCKETS / 2] = (uint8_t)(i + 1);
  }
}

/* Counts the elements of a group that have one of `count` digits from `first`. */
INLINE size_t counted(const search *self, size_t position, uint64_t first, size_t count) {
  size_t total = 0;
  for (size_t i = 0; !self->known && i < count; i++)
    total += self->totals[pattern_of(first + i, DIGIT)];
  for (size_t part = 0; self->known && part < self->quantiles->parts; part++) {
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += self->tallies[part].histograms[position][first + i];
    total += sum;
  }
  return total;
}

/* Replaces each group by those of its parts, one digit longer, that hold a rank. */
static size_t split_groups(search *self) {
  enum { STRIDE = 128 };
  group parts[OXR_RANKS];
  size_t count = 0, candidates = 0, below = 0, position = SIZE_MAX;
  uint64_t digit = 0;
  for (size_t i = 0; i < OXR_RANKS; i++) {
    size_t rank = self->within[i], here;
    /* The ranks are ascending, except for the deciles' neighbours in a tiny tensor; start again
     * then. */
    if (self->group_of[i] != position || rank < below) digit = below = 0;
    position = self->group_of[i];
    for (;; digit++, below += here) {
      for (; digit % STRIDE == 0 && below + (here = counted(self, position, digit, STRIDE)) <= rank;
           digit += STRIDE)
        below += here;
      if (below + (here = counted(self, position, digit, 1)) > rank) break;
    }
    uint64_t prefix = self->groups[position].prefix << DIGIT | digit;
    size_t part = 0;
    while (part < count && parts[part].prefix != prefix) part++;
    if (part == count) candidates += (parts[count++] = (group){prefix, here}).count;
    self->group_of[i] = part;
    self->within[i] = rank - below;
  }
  memcpy(self->groups, parts, count * sizeof *parts);
  self->group_count = count;
  self->known += DIGIT;
  return candidates;
}

static oxr_status total_buckets(oxr_arena *arena, search *self) {
  OXR_NEW(arena, self->totals, BUCKETS);
  for (size_t part = 0; part < self->quantiles->parts; part++)
    for (size_t i = 0; i < BUCKETS; i++) self->totals[i] += self->tallies[part].histograms[0][i];
  return OXR_OK;
}

/* Sorts the keys from `low` to `high` just enough to put the wanted ranks in place, a bit at a
 * time, which no order of the keys can slow down. */
static void select_ranks(uint64_t *keys, size_t low, size_t high, const size_t ranks[OXR_RANKS]) {
  bool wanted = false;
  for (size_t i = 0; i < OXR_RANKS; i++) wanted |= ranks[i] >= low && ranks[i] < high;
  uint64_t varying = 0;
  for (size_t i = low; wanted && i < high; i++) varying |= keys[i] ^ keys[low];
  if (!varying) return;
  int bit = 63 - __builtin_clzll(varying);
  size_t middle = low;
  for (size_t i = low; i < high; i++) {
    uint64_t key = keys[i];
    keys[i] = keys[middle];
    keys[middle] = key;
    middle += !(key >> bit & 1);
  }
  select_ranks(keys, low, middle, ranks);
  select_ranks(keys, middle, high, ranks);
}

static void read_ranks(search *self) {
  size_t starts[OXR_RANKS + 1] = {0}, ranks[OXR_RANKS];
  for (size_t i = 0; i < self->group_count; i++) starts[i + 1] = starts[i] + self->groups[i].count;
  for (size_t i = 0; i < OXR_RANKS; i++) ranks[i] = starts[self->group_of[i]] + self->within[i];
  if (self->gathered) select_ranks(self->gathered, 0, starts[self->group_count], ranks);
  for (size_t i = 0; i < OXR_RANKS; i++) {
    uint64_t key =
        self->gathered ? self->gathered[ranks[i]] : self->groups[self->group_of[i]].prefix;
    self->quantiles->ranked[i] = number_of(pattern_of(key, self->width), self->width);
  }
}

oxr_status oxr_wide_quantiles(oxr_arena *arena, oxr_quantiles *quantiles) {
  search self = {quantiles, quantiles->tensor->dtype == OXR_FLOAT32 ? 32 : 64, .group_count = 1};
  if (quantiles->tensor->count <= FEW / 4) {
    quantiles->parts = 1;
    OXR_NEW(arena, self.gathered, quantiles->tensor->count);
  }
  OXR_TRY(pass(arena, &self, 1));
  oxr_choose_ranks(quantiles);
  self.groups[0].count = quantiles->result->finite;
  memcpy(self.within, quantiles->ranks, sizeof self.within);
  if (!quantiles->result->finite) return OXR_OK;

  if (!self.gathered) OXR_TRY(total_buckets(arena, &self));
  while (!self.gathered) {
    OXR_NEW(arena, self.marks, BUCKETS);
    if (!self.known) place_thresholds(&self);
    size_t candidates = split_groups(&self);
    if (self.known == self.width) break;
    for (size_t i = 0; i < self.group_count; i++)
      self.marks[pattern_of(self.groups[i].prefix >> (self.known - DIGIT), DIGIT)] |= HOLDS_RANK;
    if (candidates <= FEW) OXR_NEW(arena, self.gathered, candidates);
    OXR_TRY(pass(arena, &self, self.group_count));
  }
  read_ranks(&self);
  return OXR_OK;
}
