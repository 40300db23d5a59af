/* Compiled with AVX2, FMA and F16C. */
#include "tensor/difference_kernel.h"

#include <immintrin.h>

#define KERNELS oxr_kernels_avx2
#define KERNELS_NAME "avx2"
enum { WIDTH = 8 };
typedef __m256 lanes;

static inline lanes load_float32(const void *data) {
  return _mm256_castsi256_ps(_mm256_loadu_si256(data));
}
static inline lanes load_float16(const void *data) {
  __m128i halves = _mm_loadu_si128(data);
  /* Keeps the load apart: on early AMD Zen, converting straight from memory is slower. */
  __asm__("" : "+x"(halves));
  return _mm256_cvtph_ps(halves);
}
static inline lanes load_bfloat16(const void *data) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(data)), 16));
}
static inline lanes larger(lanes a, lanes b) { return _mm256_max_ps(a, b); }
static inline lanes multiply_add(lanes a, lanes b, lanes c) { return _mm256_fmadd_ps(a, b, c); }

#include "tensor/difference_loop.h"
