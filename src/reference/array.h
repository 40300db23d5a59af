/* The evaluator's values. Unlike a tensor, an array can be held more precisely than its type, gives
 * every element an address of its own, and costs one allocation. */
#pragma once

#include "tensor/maps.h"

#define OXR_FOR(index, count)                                                                      \
  for (int64_t index = 0, index##_end = (int64_t)(count); index < index##_end; index++)

/* Expands to two arguments: a rank and its sizes. */
#define OXR_DIMS(...) (int64_t) OXR_COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

/* An array is "wide" if it is held as float64 or int64; only then may `reals` or `integers` be
 * used. A uint64 keeps its bits. Types under 8 bits take a byte each. Strings point into memory
 * that lasts as long as the run. */
typedef struct oxr_array {
  atomic_size_t references;
  oxr_dtype dtype; /* as the model has it; OXR_UNDEFINED for a sequence */
  oxr_dtype held;  /* of a sequence: its items' type, or OXR_UNDEFINED for an empty optional */
  int64_t rank, count, width;
  union {
    void *data;
    uint8_t *bytes;
    double *reals;
    int64_t *integers;
    oxr_span *strings;
    const struct oxr_array **items;
  };
  const struct oxr_array *base; /* the owner of the data, if another array or a tensor is */
  oxr_tensor *tensor;
  oxr_tensor *keys;        /* of a map, as a tensor has them */
  struct oxr_array *older; /* among those that one call has made */
  int64_t dims[];
} oxr_array;

/* Whether that many items could be in any machine's memory. */
bool oxr_fits_memory(int64_t count, int64_t size);
/* Whether an array of this shape can exist: no size is negative, the rank is allowed, and it could
 * fit in memory. */
bool oxr_array_fits(oxr_dtype held, int64_t rank, const int64_t *dims);

/* Both give NULL when out of memory. The shape must fit; the elements are not set. */
oxr_array *oxr_array_new(oxr_dtype dtype, oxr_dtype held, int64_t rank, const int64_t *dims);
oxr_array *oxr_array_alias(const oxr_array *array, int64_t rank, const int64_t *dims);

const oxr_array *oxr_array_retain(const oxr_array *array);
void oxr_array_release(const oxr_array *array);
/* Releases an array, with the signature that oxr_defer needs. */
void oxr_array_drop(void *array);

/* Makes an array from a tensor, without a copy where the layouts agree. A string tensor must
 * outlive the run. */
OXR_RESULT oxr_array_from(const oxr_tensor *tensor, const oxr_array **array, oxr_error *error);
/* Makes a tensor from an array; NULL when out of memory. With `precise`, floats of 16 bits or more
 * become float64, and keep their type if they come back through oxr_array_from. */
oxr_tensor *oxr_array_to(const oxr_array *array, bool precise);

/* Whether the type is one for arithmetic, which may be kept in float64, rather than a code. */
static inline bool oxr_can_stay_precise(oxr_dtype dtype) {
  return dtype == OXR_FLOAT32 || dtype == OXR_FLOAT16 || dtype == OXR_BFLOAT16 ||
         dtype == OXR_FLOAT64;
}

static inline int64_t oxr_span_of(const int64_t *dims, int64_t first, int64_t last) {
  int64_t product = 1;
  for (int64_t i = first; i < last; i++) product *= dims[i];
  return product;
}

/* elements.c: these take arrays of real types. Storing rounds a float to nearest and wraps an
 * integer; a real number becomes an integer by truncation. */
void oxr_load_reals(const oxr_array *array, int64_t first, int64_t count, double *numbers);
void oxr_load_integers(const oxr_array *array, int64_t first, int64_t count, int64_t *numbers);
void oxr_store_reals(oxr_array *array, int64_t first, int64_t count, const double *numbers);
void oxr_store_integers(oxr_array *array, int64_t first, int64_t count, const int64_t *numbers);
/* Copies a range between two arrays of real types, with one rounding at most. */
void oxr_transfer(oxr_array *target, const oxr_array *source, int64_t first, int64_t count);
int64_t oxr_truncate(double number);
