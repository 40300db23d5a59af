/* Compiled with AVX-512F. */
#include "tensor/difference_kernel.h"

#include <immintrin.h>

#define KERNELS oxr_kernels_avx512
#define KERNELS_NAME "avx512"
enum { WIDTH = 16 };
typedef __m512 lanes;

static inline lanes load_float32(const void *data) { return _mm512_loadu_ps(data); }
static inline lanes load_float16(const void *data) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(data));
}
static inline lanes load_bfloat16(const void *data) {
  return _mm512_castsi512_ps(
      _mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(data)), 16));
}
static inline lanes larger(lanes a, lanes b) { return _mm512_max_ps(a, b); }
static inline lanes multiply_add(lanes a, lanes b, lanes c) { return _mm512_fmadd_ps(a, b, c); }

#include "tensor/difference_loop.h"
