#include "tensor/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are views of little-endian files");

static const oxr_dtype_facts FACTS[OXR_DTYPE_COUNT] = {
    [OXR_UNDEFINED] = {"unknown", OXR_FAMILY_NONE},
    [OXR_FLOAT32] = {"float32", OXR_FAMILY_FLOAT, 32, "f4", "F32", 23, 127},
    [OXR_UINT8] = {"uint8", OXR_FAMILY_UNSIGNED, 8, "u1", "U8"},
    [OXR_INT8] = {"int8", OXR_FAMILY_SIGNED, 8, "i1", "I8"},
    [OXR_UINT16] = {"uint16", OXR_FAMILY_UNSIGNED, 16, "u2", "U16"},
    [OXR_INT16] = {"int16", OXR_FAMILY_SIGNED, 16, "i2", "I16"},
    [OXR_INT32] = {"int32", OXR_FAMILY_SIGNED, 32, "i4", "I32"},
    [OXR_INT64] = {"int64", OXR_FAMILY_SIGNED, 64, "i8", "I64"},
    [OXR_STRING] = {"string", OXR_FAMILY_STRING},
    [OXR_BOOL] = {"bool", OXR_FAMILY_BOOL, 8, "b1", "BOOL"},
    [OXR_FLOAT16] = {"float16", OXR_FAMILY_FLOAT, 16, "f2", "F16", 10, 15},
    [OXR_FLOAT64] = {"float64", OXR_FAMILY_FLOAT, 64, "f8", "F64", 52, 1023},
    [OXR_UINT32] = {"uint32", OXR_FAMILY_UNSIGNED, 32, "u4", "U32"},
    [OXR_UINT64] = {"uint64", OXR_FAMILY_UNSIGNED, 64, "u8", "U64"},
    [OXR_COMPLEX64] = {"complex64", OXR_FAMILY_COMPLEX, 64, "c8", "C64", 23},
    [OXR_COMPLEX128] = {"complex128", OXR_FAMILY_COMPLEX, 128, "c16", NULL, 52},
    [OXR_BFLOAT16] = {"bfloat16", OXR_FAMILY_FLOAT, 16, NULL, "BF16", 7, 127},
    [OXR_FLOAT8E4M3FN] = {"float8e4m3fn", OXR_FAMILY_FLOAT, 8, NULL, "F8_E4M3", 3, 7,
                          OXR_SPECIALS_TOP_IS_NAN},
    [OXR_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", OXR_FAMILY_FLOAT, 8, NULL, "F8_E4M3FNUZ", 3, 8,
                            OXR_SPECIALS_NEGATIVE_ZERO_IS_NAN},
    [OXR_FLOAT8E5M2] = {"float8e5m2", OXR_FAMILY_FLOAT, 8, NULL, "F8_E5M2", 2, 15},
    [OXR_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", OXR_FAMILY_FLOAT, 8, NULL, "F8_E5M2FNUZ", 2, 16,
                            OXR_SPECIALS_NEGATIVE_ZERO_IS_NAN},
    [OXR_UINT4] = {"uint4", OXR_FAMILY_UNSIGNED, 4},
    [OXR_INT4] = {"int4", OXR_FAMILY_SIGNED, 4},
    [OXR_FLOAT4E2M1] = {"float4e2m1", OXR_FAMILY_FLOAT, 4, NULL, "F4", 1, 1, OXR_SPECIALS_NONE},
    [OXR_FLOAT8E8M0] = {"float8e8m0", OXR_FAMILY_FLOAT, 8, NULL, "F8_E8M0", 0, 127,
                        OXR_SPECIALS_TOP_IS_NAN},
    [OXR_UINT2] = {"uint2", OXR_FAMILY_UNSIGNED, 2},
    [OXR_INT2] = {"int2", OXR_FAMILY_SIGNED, 2},
    [OXR_FLOAT6E2M3] = {"float6e2m3", OXR_FAMILY_FLOAT, 6, NULL, NULL, 3, 1, OXR_SPECIALS_NONE},
    [OXR_FLOAT6E3M2] = {"float6e3m2", OXR_FAMILY_FLOAT, 6, NULL, NULL, 2, 3, OXR_SPECIALS_NONE},
};

const oxr_dtype_facts *oxr_dtype_of(int64_t dtype) {
  return &FACTS[dtype > 0 && dtype < OXR_DTYPE_COUNT ? dtype : 0];
}

const char *oxr_dtype_name(oxr_dtype dtype) { return oxr_dtype_of(dtype)->name; }

uint64_t oxr_load_bits(const void *data, int bits, size_t index) {
  const uint8_t *at = (const uint8_t *)data + index * (size_t)bits / 8;
  uint64_t pattern = 0;
  switch (bits) {
  case 8: return *at;
  case 16: memcpy(&pattern, at, 2); return pattern;
  case 32: memcpy(&pattern, at, 4); return pattern;
  case 64: memcpy(&pattern, at, 8); return pattern;
  default: break;
  }
  int shift = (int)(index * (size_t)bits % 8);
  pattern = at[0] | (shift + bits > 8 ? (unsigned)at[1] << 8 : 0);
  return pattern >> shift & ((1U << bits) - 1);
}

void oxr_store_bits(void *data, int bits, size_t index, uint64_t pattern) {
  uint8_t *at = (uint8_t *)data + index * (size_t)bits / 8;
  if (bits >= 8) {
    memcpy(at, &pattern, (size_t)bits / 8);
    return;
  }
  int shift = (int)(index * (size_t)bits % 8);
  unsigned mask = ((1U << bits) - 1) << shift, value = (unsigned)pattern << shift & mask;
  at[0] = (uint8_t)((at[0] & ~mask) | value);
  if (shift + bits > 8) at[1] = (uint8_t)((at[1] & ~(mask >> 8)) | value >> 8);
}

static double power_of_two(int exponent) {
  uint64_t pattern = (uint64_t)(exponent + 1023) << 52;
  double number;
  memcpy(&number, &pattern, sizeof number);
  return number;
}

static unsigned sign_bit(const oxr_dtype_facts *type) {
  return 1U << (OXR_MIN(type->bits, 16) - 1);
}

/* Returns the pattern of the largest finite value of a signed float of 16 bits or fewer. */
static unsigned top_pattern(const oxr_dtype_facts *type) {
  unsigned ones = sign_bit(type) - 1;
  if (type->specials == OXR_SPECIALS_IEEE) return ones - (1U << type->mantissa);
  return ones - (type->specials == OXR_SPECIALS_TOP_IS_NAN);
}

static double decode_narrow_float(const oxr_dtype_facts *type, unsigned pattern) {
  if (!type->mantissa) return pattern == 0xff ? NAN : power_of_two((int)pattern - type->bias);
  unsigned sign = sign_bit(type), magnitude = pattern & (sign - 1), top = top_pattern(type);
  if (type->specials == OXR_SPECIALS_NEGATIVE_ZERO_IS_NAN && pattern == sign) return NAN;
  double number;
  if (magnitude > top) {
    number = type->specials == OXR_SPECIALS_IEEE && magnitude == top + 1 ? INFINITY : NAN;
  } else {
    unsigned one = 1U << type->mantissa;
    int exponent = (int)(magnitude >> type->mantissa);
    number = ((magnitude & (one - 1)) | (exponent ? one : 0)) *
             power_of_two(OXR_MAX(exponent, 1) - type->bias - type->mantissa);
  }
  return pattern & sign ? -number : number;
}

static unsigned encode_narrow_float(const oxr_dtype_facts *type, double number) {
  if (!type->mantissa) {
    if (!(number >= 0)) return 0xff;
    return (unsigned)fmin(fmax(round(log2(number)) + type->bias, 0), 0xfe);
  }
  unsigned sign = sign_bit(type), top = top_pattern(type);
  bool one_zero = type->specials == OXR_SPECIALS_NEGATIVE_ZERO_IS_NAN;
  if (isnan(number)) return one_zero ? sign : sign - 1;
  uint64_t wide;
  memcpy(&wide, &number, sizeof wide);
  int exponent = OXR_MAX((int)(wide >> 52 & 0x7ff) - 1023, 1 - type->bias);
  unsigned overflow = top + (type->specials == OXR_SPECIALS_IEEE), magnitude = overflow;
  if (exponent <= FLT_MAX_EXP) {
    /* The steps include the leading one, so rounding up carries into the exponent by itself. */
    unsigned steps = (unsigned)rint(fabs(number) * power_of_two(type->mantissa - exponent));
    magnitude = ((unsigned)(exponent + type->bias - 1) << type->mantissa) + steps;
    magnitude = OXR_MIN(magnitude, overflow);
  }
  return signbit(number) && (magnitude || !one_zero) ? magnitude | sign : magnitude;
}

double oxr_roundoff(oxr_dtype dtype) {
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  return type->family == OXR_FAMILY_FLOAT || type->family == OXR_FAMILY_COMPLEX
             ? power_of_two(-type->mantissa - 1)
             : 0;
}

double oxr_largest(oxr_dtype dtype) {
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  if (type->family == OXR_FAMILY_FLOAT && type->bits > 16)
    return type->bits == 64 ? DBL_MAX : FLT_MAX;
  if (type->family == OXR_FAMILY_FLOAT)
    return decode_narrow_float(type, type->mantissa ? top_pattern(type) : 0xfe);
  if (!oxr_is_integer(dtype)) return 1;
  return floor(nextafter(power_of_two(type->bits - (type->family == OXR_FAMILY_SIGNED)), 0));
}

double oxr_lowest(oxr_dtype dtype) {
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  if (type->family == OXR_FAMILY_FLOAT && type->mantissa) return -oxr_largest(dtype);
  return type->family == OXR_FAMILY_SIGNED ? -power_of_two(type->bits - 1) : 0;
}

void oxr_decode(oxr_dtype dtype, const void *data, size_t first, size_t count, double *numbers) {
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  const char *bytes = data;
  if (dtype == OXR_FLOAT64) {
    if (count) memcpy(numbers, bytes + first * 8, count * 8);
  } else if (dtype == OXR_FLOAT32) {
    for (size_t i = 0; i < count; i++) {
      float number;
      memcpy(&number, bytes + (first + i) * 4, 4);
      numbers[i] = number;
    }
  } else {
    int spare = 64 - type->bits;
    for (size_t i = 0; i < count; i++) {
      uint64_t pattern = oxr_load_bits(data, type->bits, first + i);
      switch (type->family) {
      case OXR_FAMILY_FLOAT: numbers[i] = decode_narrow_float(type, (unsigned)pattern); break;
      case OXR_FAMILY_SIGNED: numbers[i] = (double)((int64_t)(pattern << spare) >> spare); break;
      case OXR_FAMILY_BOOL: numbers[i] = pattern != 0; break;
      default: numbers[i] = (double)pattern;
      }
    }
  }
}

void oxr_encode(oxr_dtype dtype, void *data, size_t first, size_t count, const double *numbers) {
  const oxr_dtype_facts *type = oxr_dtype_of(dtype);
  char *bytes = data;
  if (dtype == OXR_FLOAT64) {
    if (count) memcpy(bytes + first * 8, numbers, count * 8);
  } else if (dtype == OXR_FLOAT32) {
    for (size_t i = 0; i < count; i++) {
      float number = (float)numbers[i];
      memcpy(bytes + (first + i) * 4, &number, 4);
    }
  } else if (type->family == OXR_FAMILY_FLOAT) {
    for (size_t i = 0; i < count; i++)
      oxr_store_bits(data, type->bits, first + i, encode_narrow_float(type, numbers[i]));
  } else {
    double lowest = oxr_lowest(dtype), largest = oxr_largest(dtype);
    for (size_t i = 0; i < count; i++) {
      double whole = dtype == OXR_BOOL ? numbers[i] != 0 : isnan(numbers[i]) ? 0 : rint(numbers[i]);
      whole = whole < lowest ? lowest : whole > largest ? largest : whole;
      oxr_store_bits(data, type->bits, first + i,
                     whole < 0 ? (uint64_t)(int64_t)whole : (uint64_t)whole);
    }
  }
}
