/* What two models' outputs come to over many samples: each output's metrics and loss, each sample's
 * error, and the worst samples themselves. */
#pragma once

#include "data/data_set.h"
#include "score/held_model.h"
#include "tolerance/answers.h"
#include "tolerance/loss.h"

#include <math.h>

enum { OXR_WORST_KEPT = 10 };

typedef struct oxr_scored_output {
  oxr_tally tally;
  oxr_names changed; /* the first samples on which an answer differs */
  double largest_difference;
  const char *type; /* of the candidate's first result; NULL until there is one */
  /* A float output of few elements is measured against its size over all samples. */
  int slot; /* of such an output in each sample's record; otherwise -1 */
  double squares, elements;
} oxr_scored_output;

/* What a report shows of one sample. Its texts are in the sample's arena, and any may be NULL. */
typedef struct oxr_sample_view {
  const char *output;                              /* with the largest error */
  const char *answers[2], *pictures[2], *boxes[2]; /* of the reference and the candidate */
  const char *input_picture;
} oxr_sample_view;

typedef struct oxr_ranked_sample {
  oxr_data_sample *sample;
  size_t index;
  double error;
  oxr_sample_view view;
} oxr_ranked_sample;

typedef struct oxr_scoreboard {
  /* Set these, and then open it. */
  oxr_arena *arena;
  const oxr_job_context *job;
  const oxr_program *reference, *candidate;
  oxr_ids values, partners; /* the reference's outputs, and the candidate's for each or -1 */
  bool skips_answers;       /* only errors are wanted */
  bool shares_states;       /* the candidate gets the reference's recurrent states */
  bool must_deploy;         /* both run optimized, however large their weights are */
  oxr_ids skipped;          /* the numbers, from 1, of the data set's samples that do not count */

  oxr_reading *readings;
  oxr_scored_output *outputs;
  oxr_loss *losses; /* for each output: the worst sample's, or for labels and lists that of all */
  size_t count, slots;
  OXR_VECTOR(float) records; /* for each sample: an error, and two numbers for each slot */
  oxr_ranked_sample worst[OXR_WORST_KEPT]; /* the worst first, after oxr_end_scoring */
  size_t worst_count;
} oxr_scoreboard;

OXR_RESULT oxr_open_scoreboard(oxr_scoreboard *board);

/* Adds one sample, and takes it if it is among the worst. `sample` may be NULL. `expected` and
 * `got` have a tensor or NULL for each value. The sample's error is at least `least_error`. */
OXR_RESULT oxr_score_sample(oxr_scoreboard *board, oxr_arena *scratch, oxr_data_sample **sample,
                            const oxr_tensor *const *expected, const oxr_tensor *const *got,
                            double least_error);
void oxr_end_scoring(oxr_scoreboard *board);

/* Returns the largest error of any output on the sample that was added at `index`. */
double oxr_sample_error(const oxr_scoreboard *board, size_t index);
/* Tells how many of the worst samples are worth a closer look: the first, and the next few if
 * they stand out from rounding and from most samples. */
size_t oxr_count_suspects(const oxr_scoreboard *board);
/* Returns the output's name in the candidate, or else in the reference. */
static inline const char *oxr_scored_name(const oxr_scoreboard *board, size_t position) {
  int partner = board->partners.items[position];
  return partner < 0 ? oxr_value_at(board->reference, board->values.items[position])->name
                     : oxr_value_at(board->candidate, partner)->name;
}

/* Runs the reference on a sample of the data set. `*results` is NULL if that shows nothing, and the
 * sample is then left unchecked. */
OXR_RESULT oxr_run_reference_on(oxr_data_set *data, oxr_held_model *reference, oxr_arena *scratch,
                                const oxr_data_sample *sample, const oxr_ids *values,
                                const oxr_tensor ***results);

/* Scores all samples, in a session of each model. `jobs` are the reference's and the candidate's.
 */
OXR_RESULT oxr_score_data_set(oxr_scoreboard *board, oxr_data_set *data,
                              const oxr_job_context *const jobs[2], oxr_mode mode);
