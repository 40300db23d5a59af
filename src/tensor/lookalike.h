/* Random weights with a given mean, spread and range. */
#pragma once

#include "tensor/tensor.h"

/* The parameters of such weights. They follow a normal distribution, clipped to the range and
 * rounded to the type, whose centre and width are fitted to give the wanted mean and spread. Two
 * elements are the minimum and the maximum. */
typedef struct oxr_lookalike {
  oxr_dtype dtype; /* a real type */
  size_t count;
  double mean, std, min, max; /* finite, but for a range that is open */
  uint64_t seed;
} oxr_lookalike;

/* Writes `size` bytes of the raw data, from `offset`, which is a multiple of 24. A byte depends
 * only on its place and on `weights`. */
OXR_RESULT oxr_fill_lookalike(const oxr_lookalike *weights, size_t offset, size_t size,
                              uint8_t *bytes);
