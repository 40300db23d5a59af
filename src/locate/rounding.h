/* How much of a difference rounding or quantization can account for. */
#pragma once

#include "locate/explain.h"

typedef struct oxr_evidence {
  const oxr_bench *bench;
  const oxr_check *check;
  const oxr_explanation *explanation;
  const oxr_tensor *expected, *got;
  oxr_comparison sums;
} oxr_evidence;

typedef struct oxr_ruling {
  oxr_judgement judgement;
  const char *kind;
  const char *reason; /* a clause for the message; may be NULL */
  bool needs_harm;    /* a fault only if the model's outputs suffer */
} oxr_ruling;

OXR_RESULT oxr_weigh_rounding(const oxr_evidence *evidence, oxr_ruling *ruling);

/* Moves each element of a float tensor up or down by the share `size`. Others stay as they are. */
OXR_RESULT oxr_nudge(oxr_arena *arena, const oxr_tensor *tensor, double size, uint64_t stream,
                     const oxr_tensor **nudged);
