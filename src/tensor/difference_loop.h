/* The body of every kernel variant. The including file defines KERNELS, KERNELS_NAME, the type
 * `lanes` of WIDTH floats, and load_float32, load_float16, load_bfloat16, larger and multiply_add.
 */

#include <string.h>

typedef uint32_t lane_bits __attribute__((vector_size(sizeof(lanes))));

#define INLINE static inline __attribute__((always_inline))

/* Far enough ahead to hide the latency of memory, and across the page boundaries at which the
 * processor's own prefetching stops. */
enum { PREFETCH_BYTES = 1024 };

INLINE lanes magnitude(lanes x) { return (lanes)((lane_bits)x & 0x7fffffffU); }

INLINE lanes load(oxr_lanes type, const char *data, size_t index) {
  if (type == OXR_LANES_FLOAT32) return load_float32(data + 4 * index);
  return type == OXR_LANES_FLOAT16 ? load_float16(data + 2 * index)
                                   : load_bfloat16(data + 2 * index);
}

INLINE float total(lanes x) {
  float sum = 0;
  for (int i = 0; i < WIDTH; i++) sum += x[i];
  return sum;
}

INLINE float highest(lanes x) {
  float most = 0;
  for (int i = 0; i < WIDTH; i++) most = OXR_MAX(x[i], most);
  return most;
}

typedef struct accumulators {
  lanes largest, first, second, third, peak;
} accumulators;

INLINE void accumulate(oxr_purpose purpose, lanes r, lanes other, accumulators *sums) {
  lanes d = other - r, size = magnitude(d);
  sums->largest = larger(sums->largest, size);
  if (purpose == OXR_FOR_MAX_DIFF) {
    sums->first += size;
    sums->peak = larger(sums->peak, size / (magnitude(r) + (float)OXR_RELATIVE_FLOOR));
  } else {
    sums->first = multiply_add(d, d, sums->first);
    sums->second = multiply_add(r, r, sums->second);
    sums->third = multiply_add(r, d, sums->third);
    sums->peak = larger(sums->peak, magnitude(r));
  }
}

INLINE void compare(oxr_purpose purpose, oxr_lanes type, const char *reference, const char *other,
                    size_t count, oxr_block_sums *sums) {
  const size_t element = type == OXR_LANES_FLOAT32 ? 4 : 2;
  accumulators even = {0}, odd = {0};
  for (size_t i = 0; i < count; i += 2 * (size_t)WIDTH) {
    __builtin_prefetch(reference + i * element + PREFETCH_BYTES);
    __builtin_prefetch(other + i * element + PREFETCH_BYTES);
    accumulate(purpose, load(type, reference, i), load(type, other, i), &even);
    accumulate(purpose, load(type, reference, i + WIDTH), load(type, other, i + WIDTH), &odd);
  }
  *sums = (oxr_block_sums){.largest_difference = highest(larger(even.largest, odd.largest))};
  if (purpose == OXR_FOR_MAX_DIFF) {
    sums->absolute_sum = total(even.first + odd.first);
    sums->largest_relative = highest(larger(even.peak, odd.peak));
  } else {
    sums->difference_squares = total(even.first + odd.first);
    sums->reference_squares = total(even.second + odd.second);
    sums->products = total(even.third + odd.third);
    sums->largest_reference = highest(larger(even.peak, odd.peak));
  }
}

#define SPECIALIZE(name, type)                                                                     \
  static void max_diff_##name(const void *r, const void *o, size_t count, oxr_block_sums *sums) {  \
    compare(OXR_FOR_MAX_DIFF, type, r, o, count, sums);                                            \
  }                                                                                                \
  static void judge_##name(const void *r, const void *o, size_t count, oxr_block_sums *sums) {     \
    compare(OXR_FOR_JUDGEMENT, type, r, o, count, sums);                                           \
  }                                                                                                \
  static void widen_##name(const void *data, size_t count, float *wide) {                          \
    for (size_t i = 0; i < count; i += WIDTH) {                                                    \
      lanes x = load(type, data, i);                                                               \
      memcpy(wide + i, &x, sizeof x);                                                              \
    }                                                                                              \
  }

SPECIALIZE(float32, OXR_LANES_FLOAT32)
SPECIALIZE(float16, OXR_LANES_FLOAT16)
SPECIALIZE(bfloat16, OXR_LANES_BFLOAT16)

const oxr_kernels KERNELS = {
    KERNELS_NAME,
    {{max_diff_float32, max_diff_float16, max_diff_bfloat16},
     {judge_float32, judge_float16, judge_bfloat16}},
    {widen_float32, widen_float16, widen_bfloat16},
};
