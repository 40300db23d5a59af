/* The compiler's generic vectors, which become SSE2 or NEON; and the choice between variants. */
#include "tensor/difference_kernel.h"

#include <string.h>

#define KERNELS oxr_kernels_portable
#define KERNELS_NAME "portable"
enum { WIDTH = 4 };
typedef float lanes __attribute__((vector_size(16)));
typedef uint32_t words __attribute__((vector_size(16)));
typedef uint16_t halves __attribute__((vector_size(8)));

static inline lanes load_float32(const void *data) {
  lanes x;
  memcpy(&x, data, sizeof x);
  return x;
}

static inline words load_halves(const void *data) {
  halves x;
  memcpy(&x, data, sizeof x);
  return __builtin_convertvector(x, words);
}

static inline lanes load_float16(const void *data) {
  words half = load_halves(data), magnitude = half & 0x7fffU;
  /* The multiplication moves the exponent's bias from 15 to 127, and normalizes subnormals. */
  words scaled = (words)((lanes)(magnitude << 13) * 0x1p112F);
  words special = (words)(magnitude >= 0x7c00U) & 0x7f800000U;
  return (lanes)(scaled | special | (half ^ magnitude) << 16);
}

static inline lanes load_bfloat16(const void *data) { return (lanes)(load_halves(data) << 16); }

static inline lanes larger(lanes a, lanes b) {
  words first = (words)(a > b);
  return (lanes)(((words)a & first) | ((words)b & ~first));
}

static inline lanes multiply_add(lanes a, lanes b, lanes c) { return a * b + c; }

#include "tensor/difference_loop.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <stdatomic.h>

typedef enum { NOT_ASKED, WITHOUT_AVX2, WITH_AVX2, WITH_AVX512 } vector_support;

/* __builtin_cpu_supports would need a part of the compiler's library that Zig's lacks. */
static vector_support ask_processor(void) {
  enum { AVX_REGISTERS = 0x06, AVX512_REGISTERS = 0xe6 };
  const unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C;
  unsigned eax, ebx, ecx, edx, saved;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & basics) != basics) return WITHOUT_AVX2;
  if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) return WITHOUT_AVX2;
  /* The registers that the operating system saves when it switches threads. */
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  if (!(ebx & bit_AVX2) || (saved & AVX_REGISTERS) != AVX_REGISTERS) return WITHOUT_AVX2;
  return ebx & bit_AVX512F && (saved & AVX512_REGISTERS) == AVX512_REGISTERS ? WITH_AVX512
                                                                             : WITH_AVX2;
}
#endif

const oxr_kernels *oxr_kernels_available(size_t index) {
#ifdef __x86_64__
  /* Asking takes microseconds in a virtual machine. */
  static _Atomic vector_support support;
  if (support == NOT_ASKED) support = ask_processor();
  if (support >= WITH_AVX512 && index-- == 0) return &oxr_kernels_avx512;
  if (support >= WITH_AVX2 && index-- == 0) return &oxr_kernels_avx2;
#elif defined(__aarch64__)
  if (index-- == 0) return &oxr_kernels_neon;
#endif
  return index == 0 ? &oxr_kernels_portable : NULL;
}
