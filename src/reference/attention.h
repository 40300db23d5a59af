/* Scaled dot-product attention and rotary embedding, which many operators share. */
#pragma once

#include "reference/product.h"
#include "reference/statistics.h"

typedef enum oxr_score_stage {
  OXR_RAW_SCORES,
  OXR_CAPPED,
  OXR_BIASED,
  OXR_PROBABILITIES
} oxr_score_stage;

typedef struct oxr_attention {
  const oxr_array *query, *key, *value; /* [batch, heads, positions, size] */
  const oxr_array *bias;                /* added to the scores; may be NULL */
  double scale, softcap;                /* 0 for the usual scale, and for no cap */
  /* For each sample: the position of its first query, and how many of its keys count. NULL for
   * `offset`, and for all the keys. */
  const int64_t *offsets, *lengths;
  int64_t offset;
  int64_t left, right; /* how far from its own position a query sees; -1 for no limit */
  const double *sinks; /* one more logit for each head; may be NULL */
  int64_t shown;       /* the output that gets the scores at `stage`, or 0 for none */
  oxr_score_stage stage;
} oxr_attention;

/* Computes attention, as [batch, heads, queries, size]. A query that sees no key gives zeros. */
oxr_array *oxr_attend(oxr_call *call, const oxr_attention *attention);

/* These convert between [batch, positions, heads * size] and [batch, heads, positions, size]. */
const oxr_array *oxr_split_heads(oxr_call *call, const oxr_array *x, int64_t heads);
const oxr_array *oxr_merge_heads(oxr_call *call, const oxr_array *x);
/* Concatenates `past`, which may be NULL, and `x` along the positions. */
const oxr_array *oxr_after_past(oxr_call *call, const oxr_array *past, const oxr_array *x);

/* Rotates the first pairs of [batch, heads, positions, size] by angles whose cosines and sines
 * broadcast to [batch, positions, pairs]. */
const oxr_array *oxr_rotated(oxr_call *call, const oxr_array *x, const oxr_array *cosines,
                             const oxr_array *sines, bool interleaved);
/* The same with the rows of two tables at `positions`. */
const oxr_array *oxr_rotated_at(oxr_call *call, const oxr_array *x, int64_t first_table,
                                const oxr_array *positions, bool interleaved);
