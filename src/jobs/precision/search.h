/* Finding few parts of a model to keep in float32, so that the error stays within a bound. */
#pragma once

#include "base/arena.h"

typedef struct oxr_search {
  size_t count;        /* of the parts, the likeliest to matter first */
  size_t first_guess;  /* how many of the first parts are likely to be enough */
  const int *by_depth; /* optional: the parts in the order of the model */
  double bound;
  oxr_status (*measure)(void *context, const bool *kept, double *error);
  void *context;

  /* If `error` is beyond the bound, not even all parts were enough. */
  bool *kept;
  double error;
  double *without; /* for a kept part, the error without it alone; NaN if not tried */
  bool exhausted;  /* the trials ran out before each kept part was shown to be needed */
  size_t trials;
} oxr_search;

/* Runs the search. The caller must know that keeping no part exceeds the bound. */
OXR_RESULT oxr_find_fewest(oxr_arena *arena, oxr_search *search);
