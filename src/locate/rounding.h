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
/* Of the narrowest float in either region, and at least float32's. */
double oxr_roundoff_in(const oxr_evidence *evidence);
/* What the reference's own region makes of inputs that are off by one rounding, in the bench's
 * scratch; NULL if nothing comparable. Each `round` moves them another way. */
OXR_RESULT oxr_probe(const oxr_evidence *evidence, double roundoff, uint64_t round,
                     const oxr_tensor **result);

/* drift.c: overrules a ruling of rounding if elements are off by more, and the outputs suffer. */
OXR_RESULT oxr_weigh_drift(oxr_evidence *evidence, oxr_ruling *ruling);

/* Moves each element of a float tensor up or down by the share `size`. Others stay as they are. */
OXR_RESULT oxr_nudge(oxr_arena *arena, const oxr_tensor *tensor, double size, uint64_t stream,
                     const oxr_tensor **nudged);
