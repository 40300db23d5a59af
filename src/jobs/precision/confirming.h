/* The user's data in precision. A repair is chosen on a few samples, and then tried on all. The
 * worst of those that it fails on join the few, and it is chosen again. */
#pragma once

#include "jobs/precision/baseline.h"
#include "score/scoreboard.h"

typedef struct oxr_confirmation {
  const oxr_tensor_set *const *sets; /* the caller's */
  size_t set_count;
  OXR_VECTOR(const oxr_tensor_set *) first; /* the samples to start with */
  oxr_data_set start;                       /* which they came from */
  bool is_streamed;                         /* each variant is tried on all samples */
  bool adds_no_more;

  oxr_arena *arena;   /* of the latest pass */
  oxr_data_set *data; /* NULL before the first */
  oxr_scoreboard *board;
  double error;     /* the worst loss in it */
  bool missed;      /* a --bound was */
  oxr_names chosen; /* the paths of the samples that the search sees */
  int failures;
} oxr_confirmation;

/* Opens the data, and sets the baseline's `data`. */
OXR_RESULT oxr_read_first_samples(oxr_baseline *baseline, const oxr_tensor_set *const *sets,
                                  size_t count);

/* Adds each sample that reaches a body that none before it has. */
OXR_RESULT oxr_reach_other_bodies(oxr_baseline *baseline);

/* Runs a variant on all samples, and gives its loss; NaN if there is nothing to confirm on. If that
 * passes the bound, or a --bound is missed, it adds the worst samples and sets `*added`. */
OXR_RESULT oxr_confirm_variant(oxr_baseline *baseline, const oxr_model *variant, double *error,
                               bool *added);

/* Returns the loss of the last variant on all samples, or NaN. */
double oxr_confirmed_error(const oxr_baseline *baseline);
/* Returns the error that a search should reach. It falls each time that other samples fail. */
double oxr_aim_of(const oxr_baseline *baseline);
/* Writes ", within the allowed 1%", or the like. */
void oxr_text_standing(oxr_text *text, const oxr_baseline *baseline, double error);

/* Reports the last variant's answers and samples, and closes the data. Returns `status` if that is
 * a failure. */
OXR_RESULT oxr_end_confirmation(oxr_baseline *baseline, oxr_status status);
