/* Reading and writing ranges of an array as float64 or int64. */
#include "os/thread.h"
#include "reference/array.h"

#include <math.h>

/* These loops touch every weight on every run, and are twice as fast with wider vectors. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) &&                 \
    !defined(__SANITIZE_THREAD__) /* TSan's runtime starts after the variant is chosen */
#define FOR_EACH_PROCESSOR __attribute__((target_clones("avx2", "default")))
#else
#define FOR_EACH_PROCESSOR
#endif

/* Mapped weights need not be aligned. */
#define LOAD(type, expression)                                                                     \
  OXR_FOR (i, count) {                                                                             \
    type element;                                                                                  \
    memcpy(&element, bytes + i * (int64_t)sizeof element, sizeof element);                         \
    numbers[i] = (expression);                                                                     \
  }

FOR_EACH_PROCESSOR static void load_singles(const uint8_t *bytes, int64_t count,
                                            double *restrict numbers) {
  LOAD(float, element);
}

FOR_EACH_PROCESSOR static void load_bytes(const uint8_t *bytes, int sign, int64_t count,
                                          double *restrict numbers) {
  LOAD(uint8_t, (element ^ sign) - sign);
}

FOR_EACH_PROCESSOR static void store_singles(float *restrict singles, int64_t count,
                                             const double *numbers) {
  OXR_FOR (i, count) singles[i] = (float)numbers[i];
}

static float halves[2][UINT16_MAX + 1];

static void tabulate_halves(void) {
  OXR_FOR (brain, 2)
    OXR_FOR (i, UINT16_MAX + 1) {
      double number;
      oxr_decode(brain ? OXR_BFLOAT16 : OXR_FLOAT16, &(uint16_t){(uint16_t)i}, 0, 1, &number);
      halves[brain][i] = (float)number;
    }
}

int64_t oxr_truncate(double number) {
  if (fabs(number) < 0x1p63) return (int64_t)number;
  return isnan(number) ? 0 : number > 0 ? INT64_MAX : INT64_MIN;
}

static int64_t whole_of(double number, oxr_dtype dtype) {
  if (dtype == OXR_BOOL) return number != 0;
  if (dtype != OXR_UINT64 || !(number >= 0x1p63)) return oxr_truncate(number);
  return number >= 0x1p64 ? -1 : (int64_t)(uint64_t)number;
}

static double real_of(int64_t number, oxr_dtype dtype) {
  return dtype == OXR_UINT64 ? (double)(uint64_t)number : (double)number;
}

void oxr_load_reals(const oxr_array *array, int64_t first, int64_t count, double *numbers) {
  static oxr_os_once once;
  const uint8_t *bytes = array->bytes + first * array->width;
  oxr_dtype held = array->held;
  if (held == OXR_FLOAT32) {
    load_singles(bytes, count, numbers);
  } else if (held == OXR_FLOAT64) {
    memcpy(numbers, bytes, (size_t)count * sizeof *numbers);
  } else if (held == OXR_FLOAT16 || held == OXR_BFLOAT16) {
    oxr_os_call_once(&once, tabulate_halves);
    LOAD(uint16_t, halves[held == OXR_BFLOAT16][element]);
  } else if (oxr_is_float(held)) {
    OXR_FOR (i, count) oxr_decode(held, bytes + i, 0, 1, numbers + i);
  } else if (held == OXR_UINT8 || held == OXR_INT8) {
    load_bytes(bytes, held == OXR_INT8 ? INT8_MAX + 1 : 0, count, numbers);
  } else {
    int64_t block[OXR_BLOCK];
    for (int64_t done = 0; done < count; done += OXR_BLOCK) {
      int64_t size = OXR_MIN(count - done, OXR_BLOCK);
      oxr_load_integers(array, first + done, size, block);
      OXR_FOR (i, size) numbers[done + i] = real_of(block[i], array->dtype);
    }
  }
}

void oxr_load_integers(const oxr_array *array, int64_t first, int64_t count, int64_t *numbers) {
  const uint8_t *bytes = array->bytes + first * array->width;
  const oxr_dtype_facts *type = oxr_dtype_of(array->held);
  if (type->family == OXR_FAMILY_FLOAT) {
    OXR_FOR (i, count) {
      double number;
      oxr_load_reals(array, first + i, 1, &number);
      numbers[i] = whole_of(number, oxr_is_float(array->dtype) ? OXR_INT64 : array->dtype);
    }
    return;
  }
  int64_t sign =
      type->family == OXR_FAMILY_SIGNED && type->bits < 64 ? INT64_C(1) << (type->bits - 1) : 0;
  switch (array->width) {
  case 1: LOAD(uint8_t, array->held == OXR_BOOL ? element != 0 : (element ^ sign) - sign); break;
  case 2: LOAD(uint16_t, (element ^ sign) - sign); break;
  case 4: LOAD(uint32_t, (element ^ sign) - sign); break;
  default: LOAD(int64_t, element);
  }
}

void oxr_store_reals(oxr_array *array, int64_t first, int64_t count, const double *numbers) {
  const oxr_dtype_facts *type = oxr_dtype_of(array->held);
  if (array->held == OXR_FLOAT32) {
    store_singles((float *)array->data + first, count, numbers);
  } else if (type->family != OXR_FAMILY_FLOAT) {
    int64_t block[OXR_BLOCK];
    for (int64_t done = 0; done < count; done += OXR_BLOCK) {
      int64_t size = OXR_MIN(count - done, OXR_BLOCK);
      OXR_FOR (i, size) block[i] = whole_of(numbers[done + i], array->dtype);
      oxr_store_integers(array, first + done, size, block);
    }
  } else if (type->bits >= 8) {
    oxr_encode(array->held, array->data, (size_t)first, (size_t)count, numbers);
  } else {
    memset(array->bytes + first, 0, (size_t)count);
    OXR_FOR (i, count) oxr_encode(array->held, array->bytes + first + i, 0, 1, numbers + i);
  }
}

/* Keeps what lies below float64's last bit as a sticky one, so that a later rounding to a narrower
 * float is the only rounding. */
static double sticky_real(int64_t number, oxr_dtype dtype) {
  const uint64_t sticky = 1U << 11;
  bool negative = number < 0 && dtype != OXR_UINT64;
  uint64_t size = negative ? -(uint64_t)number : (uint64_t)number;
  if (size >> 53 && size % sticky) size = (size - size % sticky) | sticky;
  return negative ? -(double)size : (double)size;
}

static void store_bytes(uint8_t *restrict bytes, bool is_bool, int64_t mask, int64_t count,
                        const int64_t *numbers) {
  OXR_FOR (i, count) bytes[i] = (uint8_t)(is_bool ? numbers[i] != 0 : numbers[i] & mask);
}

void oxr_store_integers(oxr_array *array, int64_t first, int64_t count, const int64_t *numbers) {
  const oxr_dtype_facts *type = oxr_dtype_of(array->held);
  if (type->family == OXR_FAMILY_FLOAT) {
    OXR_FOR (i, count) oxr_store_reals(array, first + i, 1, &(double){(double)numbers[i]});
    return;
  }
  int64_t mask = (INT64_C(1) << OXR_MIN(type->bits, 8)) - 1;
  switch (array->width) {
  case 1: store_bytes(array->bytes + first, array->held == OXR_BOOL, mask, count, numbers); break;
  case 2:
    OXR_FOR (i, count) ((uint16_t *)array->data)[first + i] = (uint16_t)numbers[i];
    break;
  case 4:
    OXR_FOR (i, count) ((uint32_t *)array->data)[first + i] = (uint32_t)numbers[i];
    break;
  default: OXR_FOR (i, count) array->integers[first + i] = numbers[i];
  }
}

void oxr_transfer(oxr_array *target, const oxr_array *source, int64_t first, int64_t count) {
  bool from_integers = !oxr_is_float(source->held);
  if (target->held == OXR_FLOAT64) {
    oxr_load_reals(source, first, count, target->reals + first);
    return;
  }
  if (source->held == OXR_FLOAT64) {
    oxr_store_reals(target, first, count, source->reals + first);
    return;
  }
  int64_t integers[OXR_BLOCK];
  double reals[OXR_BLOCK];
  for (int64_t last = first + count; first < last; first += OXR_BLOCK) {
    int64_t size = OXR_MIN(last - first, OXR_BLOCK);
    if (from_integers)
      oxr_load_integers(source, first, size, integers);
    else
      oxr_load_reals(source, first, size, reals);
    if (from_integers && !oxr_is_float(target->held)) {
      oxr_store_integers(target, first, size, integers);
      continue;
    }
    OXR_FOR (i, from_integers ? size : 0) reals[i] = sticky_real(integers[i], source->dtype);
    oxr_store_reals(target, first, size, reals);
  }
}
