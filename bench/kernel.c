/* The difference kernel against a loop that only reads both arrays, on the same threads. */
#include "base/machine.h"
#include "base/map.h"
#include "base/parallel.h"
#include "tensor/difference.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { BYTES = 1 << 28, PARTS = 64, REPEATS = 15 };
static const double TARGET = 1.5;

typedef uint64_t words __attribute__((vector_size(32), aligned(8), may_alias));

typedef struct arrays {
  oxr_tensor *sides[2];
  uint64_t sink[PARTS];
} arrays;

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void
read_part(void *context, size_t part) {
  arrays *self = context;
  size_t count = BYTES / PARTS / sizeof(words);
  const words *a = (const words *)self->sides[0]->data + part * count,
              *b = (const words *)self->sides[1]->data + part * count;
  words seen = {0};
  for (size_t i = 0; i < count; i++) seen |= a[i] ^ b[i];
  self->sink[part] = seen[0] | seen[1] | seen[2] | seen[3];
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static oxr_tensor *random_tensor(oxr_dtype dtype, double noise) {
  int64_t count = BYTES / (int64_t)oxr_packed_size(dtype, 1);
  oxr_tensor *tensor = oxr_tensor_new(dtype, (oxr_shape){1, &count});
  for (size_t first = 0; tensor && first < tensor->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    for (size_t i = 0; i < OXR_BLOCK; i++)
      numbers[i] =
          4 * oxr_uniform(oxr_mix(1, first + i)) - 2 + noise * oxr_uniform(oxr_mix(2, first + i));
    oxr_encode(dtype, tensor->data, first, OXR_BLOCK, numbers);
  }
  return tensor;
}

int main(void) {
  static const oxr_dtype DTYPES[] = {OXR_FLOAT32, OXR_FLOAT16, OXR_BFLOAT16};
  bool met = true;
  printf("%s kernels, %zu threads, two arrays of 256 MB, best of %d\n",
         oxr_kernels_available(0)->name, oxr_cores(), REPEATS);
  for (size_t i = 0; i < OXR_COUNT(DTYPES); i++) {
    arrays self = {{random_tensor(DTYPES[i], 0), random_tensor(DTYPES[i], 0.01)}};
    if (!self.sides[0] || !self.sides[1]) return 2;
    double best[OXR_PURPOSES + 1] = {INFINITY, INFINITY, INFINITY};
    for (int run = 0; run < REPEATS * (OXR_PURPOSES + 1); run++) {
      int which = run % (OXR_PURPOSES + 1);
      double start = now();
      if (which == OXR_PURPOSES)
        oxr_parallel(PARTS, read_part, &self);
      else
        met &= oxr_compare(self.sides[0], self.sides[1], (oxr_purpose)which).largest_difference > 0;
      best[which] = fmin(best[which], now() - start);
    }
    double reading = best[OXR_PURPOSES];
    printf("%-9s reading %.1f ms; max_diff %.2f times that, the locator's comparison %.2f\n",
           oxr_dtype_name(DTYPES[i]), 1e3 * reading, best[OXR_FOR_MAX_DIFF] / reading,
           best[OXR_FOR_JUDGEMENT] / reading);
    met &= fmax(best[OXR_FOR_MAX_DIFF], best[OXR_FOR_JUDGEMENT]) <= TARGET * reading;
    oxr_tensor_release(self.sides[0]);
    oxr_tensor_release(self.sides[1]);
  }
  return !met;
}
