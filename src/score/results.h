/* Puts what a data set showed into a report. */
#pragma once

#include "score/scoreboard.h"

/* Adds the table of outputs, and unless the board skips them a line on each output's answers. */
OXR_RESULT oxr_report_outputs(const oxr_scoreboard *board, oxr_report *report);

/* Adds the spread of the samples' errors, and the worst of them. `meaning` completes "Samples, by
 * ...". */
OXR_RESULT oxr_report_samples(const oxr_scoreboard *board, const oxr_data_set *data,
                              const char *meaning);

/* A number for each sample, at some ranks. */
typedef struct oxr_spread {
  double least, median, p95, p99, most;
} oxr_spread;

/* Adds the record `samples`, and the page's histogram. It sorts `numbers`, which may be NULL. */
OXR_RESULT oxr_report_spread(const oxr_data_set *data, size_t count, double *numbers,
                             const char *worst, oxr_spread *spread);
