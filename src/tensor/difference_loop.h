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

/* Loads 2 * WIDTH elements in any order, which spares bfloat16 a shuffle. */
INLINE void load_two(oxr_lanes type, const char *data, size_t index, lanes two[2]) {
  if (type == OXR_LANES_BFLOAT16) {
    lane_bits both = (lane_bits)load_float32(data + 2 * index);
    two[0] = (lanes)(both << 16);
    two[1] = (lanes)(both & 0xffff0000U);
  } else {
    two[0] = load(type, data, index);
    two[1] = load(type, data, index + WIDTH);
  }
}

/* Finds the largest relative difference. Dividing is slow, so the main loop only detects one above
 * the known maximum. */
static float largest_relative(oxr_lanes type, const char *reference, const char *other,
                              size_t count) {
  lanes most = {0};
  for (size_t i = 0; i < count; i += WIDTH) {
    lanes r = load(type, reference, i);
    most = larger(most,
                  magnitude(load(type, other, i) - r) / (magnitude(r) + (float)OXR_RELATIVE_FLOOR));
  }
  return highest(most);
}

INLINE void compare(oxr_purpose purpose, oxr_lanes type, const char *reference, const char *other,
                    size_t count, oxr_block_sums *sums) {
  const size_t element = type == OXR_LANES_FLOAT32 ? 4 : 2;
  const float known = sums->largest_relative;
  const lanes zero = {0}, slope = zero - known;
  lanes largest = zero, peak = zero, first[2] = {zero, zero}, second[2] = {zero, zero};
  for (size_t i = 0; i < count; i += 2 * (size_t)WIDTH) {
    __builtin_prefetch(reference + i * element + PREFETCH_BYTES);
    __builtin_prefetch(other + i * element + PREFETCH_BYTES);
    lanes r[2], o[2], sizes[2], peaks[2];
    load_two(type, reference, i, r);
    load_two(type, other, i, o);
    for (int k = 0; k < 2; k++) {
      sizes[k] = magnitude(o[k] - r[k]);
      peaks[k] = magnitude(r[k]);
      if (purpose == OXR_FOR_MAX_DIFF) {
        first[k] += sizes[k];
        peaks[k] = multiply_add(peaks[k], slope, sizes[k]);
      } else {
        first[k] = multiply_add(sizes[k], sizes[k], first[k]);
        second[k] = multiply_add(r[k], r[k], second[k]);
      }
    }
    largest = larger(largest, larger(sizes[0], sizes[1]));
    peak = larger(peak, larger(peaks[0], peaks[1]));
  }
  *sums = (oxr_block_sums){.largest_difference = highest(largest)};
  if (purpose == OXR_FOR_MAX_DIFF) {
    sums->absolute_sum = total(first[0] + first[1]);
    sums->largest_relative = highest(peak) > known * (float)OXR_RELATIVE_FLOOR
                                 ? largest_relative(type, reference, other, count)
                                 : known;
  } else {
    sums->difference_squares = total(first[0] + first[1]);
    sums->reference_squares = total(second[0] + second[1]);
    sums->largest_reference = highest(peak);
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
