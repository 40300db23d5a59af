/* NEON as in ARMv8.0, which every arm64 processor has. */
#include "tensor/difference_kernel.h"

#include <arm_neon.h>

#define KERNELS oxr_kernels_neon
#define KERNELS_NAME "neon"
enum { WIDTH = 4 };
typedef float32x4_t lanes;

/* These load bytes, since a tensor in a file need not be aligned. */
static inline lanes load_float32(const void *data) { return vreinterpretq_f32_u8(vld1q_u8(data)); }
static inline lanes load_float16(const void *data) {
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(data)));
}
static inline lanes load_bfloat16(const void *data) {
  return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(data)), 16));
}
static inline lanes larger(lanes a, lanes b) { return vmaxq_f32(a, b); }
static inline lanes multiply_add(lanes a, lanes b, lanes c) { return vfmaq_f32(c, a, b); }

#include "tensor/difference_loop.h"
