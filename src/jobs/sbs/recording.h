/* Recorded outputs, as the reference of sbs. */
#pragma once

#include "findings/builder.h"
#include "score/scoreboard.h"

/* recording.c */

/* Sets the board's values to those that the sample has recorded: outputs, and then inner tensors.
 */
OXR_RESULT oxr_choose_recorded(oxr_scoreboard *board, const oxr_data_sample *sample,
                               oxr_report *report);

/* Gives the sample's recorded tensor for each of the board's values, in the form of `got`'s; NULL
 * where it has none. */
OXR_RESULT oxr_read_recorded(const oxr_scoreboard *board, oxr_arena *arena,
                             const oxr_data_sample *sample, const oxr_tensor *const *got,
                             const oxr_tensor ***expected);

/* Replaces the recorded labels by the model's, where its two best scores are tied. */
void oxr_excuse_ties(const oxr_scoreboard *board, const oxr_tensor **expected,
                     const oxr_tensor *const *got);

/* narrowing.c */

/* What running one sample that differs shows. */
typedef struct oxr_second_opinion {
  double noise;     /* what rounding alone does to the results; NaN if it is not known */
  double runtime;   /* how far the runtime's results are from the evaluator's; NaN likewise */
  double evaluator; /* how far the recorded ones are from them */
} oxr_second_opinion;

OXR_RESULT oxr_get_second_opinion(const oxr_scoreboard *board, const oxr_data_sample *sample,
                                  oxr_second_opinion *opinion);

/* Adds a fault for each stretch of nodes between recorded tensors that gives another result from
 * the recorded values, by more than `limit`. It adds none if only outputs were recorded. */
OXR_RESULT oxr_narrow_to_nodes(const oxr_scoreboard *board, const oxr_data_sample *sample,
                               double limit, oxr_draft_findings *findings);
