/* The table of element types, and conversion of their elements to and from numbers. */
#pragma once

#include "base/error.h"

#include <onnxray/tensor.h>

typedef enum oxr_family {
  OXR_FAMILY_NONE,
  OXR_FAMILY_FLOAT,
  OXR_FAMILY_SIGNED,
  OXR_FAMILY_UNSIGNED,
  OXR_FAMILY_BOOL,
  OXR_FAMILY_COMPLEX,
  OXR_FAMILY_STRING
} oxr_family;

/* Which bit patterns of a floating-point type are not numbers. */
typedef enum oxr_specials {
  OXR_SPECIALS_IEEE,
  OXR_SPECIALS_TOP_IS_NAN,
  OXR_SPECIALS_NEGATIVE_ZERO_IS_NAN,
  OXR_SPECIALS_NONE
} oxr_specials;

typedef struct oxr_dtype_facts {
  const char *name;
  oxr_family family;
  int bits;
  const char *numpy, *safetensors; /* NULL where the format has no such type */
  int mantissa, bias;              /* of a floating-point type */
  oxr_specials specials;
} oxr_dtype_facts;

enum { OXR_DTYPE_COUNT = OXR_FLOAT6E3M2 + 1 };

/* Returns the facts of a type. Any number is accepted; one that is no element type has the family
 * OXR_FAMILY_NONE. */
const oxr_dtype_facts *oxr_dtype_of(int64_t dtype);

/* Its name in onnx.proto, in lower case: "float" and "double", otherwise its own. */
static inline const char *oxr_proto_type_name(int64_t dtype) {
  if (oxr_dtype_of(dtype)->family == OXR_FAMILY_NONE) return "undefined";
  return dtype == OXR_FLOAT32   ? "float"
         : dtype == OXR_FLOAT64 ? "double"
                                : oxr_dtype_of(dtype)->name;
}

static inline bool oxr_is_float(oxr_dtype dtype) {
  return oxr_dtype_of(dtype)->family == OXR_FAMILY_FLOAT;
}
static inline bool oxr_is_integer(oxr_dtype dtype) {
  oxr_family family = oxr_dtype_of(dtype)->family;
  return family == OXR_FAMILY_SIGNED || family == OXR_FAMILY_UNSIGNED;
}
/* Whether its elements convert to and from double. */
static inline bool oxr_is_real(oxr_dtype dtype) {
  return oxr_is_float(dtype) || oxr_is_integer(dtype) || dtype == OXR_BOOL;
}

/* Returns the largest relative error of rounding to the type; 0 for exact types. */
double oxr_roundoff(oxr_dtype dtype);
/* Returns the largest and the lowest finite value of a real type. */
double oxr_largest(oxr_dtype dtype);
double oxr_lowest(oxr_dtype dtype);

/* These load and store the bit pattern of an element of up to 64 bits. Storing leaves its
 * neighbours as they are. */
uint64_t oxr_load_bits(const void *data, int bits, size_t index);
void oxr_store_bits(void *data, int bits, size_t index, uint64_t pattern);

/* Converts `count` elements of a real type, from the one at `first`. Encoding rounds to nearest,
 * ties to even; integers and floats without an infinity saturate. */
void oxr_decode(oxr_dtype dtype, const void *data, size_t first, size_t count, double *numbers);
void oxr_encode(oxr_dtype dtype, void *data, size_t first, size_t count, const double *numbers);
