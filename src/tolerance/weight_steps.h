/* The rule for a quantized weight: it is within its step of the reference's. */
#pragma once

#include "tolerance/node.h"
#include "tolerance/quantizers.h"

/* A weight of the reference, as the quantizer may have seen it. */
typedef struct oxr_float_weight {
  int value;
  const oxr_tensor *tensor; /* NULL if the reference has none of that size */
  bool transposed;          /* in its last two axes */
  /* What the nodes after it multiply each channel by, or NULL. Element i is in the channel
   * i / run % channels. */
  const double *factors;
  size_t run, channels;
} oxr_float_weight;

/* Finds the weight that comes closest among those that the reference reads, other than `taken`. */
OXR_RESULT oxr_find_float_weight(oxr_arena *arena, const oxr_quantized_weight *weight,
                                 const oxr_segment *reference, const oxr_feeds *taken,
                                 oxr_float_weight *found);

typedef struct oxr_weight_ruling {
  oxr_reason reason; /* OXR_NO_REASON if quantization explains the difference */
  bool sparse;       /* a few elements are wrong, and the others prove how it was quantized */
  double amount;     /* the factor of a wrong scale; otherwise steps */
} oxr_weight_ruling;

OXR_RESULT oxr_judge_weight(oxr_arena *arena, const oxr_quantized_weight *weight,
                            const oxr_float_weight *original, oxr_weight_ruling *ruling);

/* Makes the tensor that gives the reference the quantized weight in the place of `original`. */
oxr_tensor *oxr_as_float_weight(const oxr_quantized_weight *weight,
                                const oxr_float_weight *original);
