/* --bound: the limits that the user sets on the metrics. */
#pragma once

#include "score/scoreboard.h"

/* Refuses a bound that cannot be read, or that names no output. It needs no sample. */
OXR_RESULT oxr_check_bounds(const oxr_scoreboard *board);

/* Sets `*missed` if a bound is. With a `report`, each such bound is a fault there. Refuses a bound
 * whose metric no output has. */
OXR_RESULT oxr_judge_bounds(const oxr_scoreboard *board, oxr_report *report, bool *missed);

/* Adds a fault for an output that loses most of its answers, unless the user has set any limit. */
OXR_RESULT oxr_judge_collapse(const oxr_scoreboard *board, oxr_report *report);

/* The same whatever --max-error is, and for a detector that loses a tenth of its boxes. Only a
 * --bound on the same metric replaces it. */
OXR_RESULT oxr_judge_answers_kept(const oxr_scoreboard *board, oxr_report *report);

/* Writes a metric's value, as "99.2%" or "41.5 dB". */
void oxr_text_metric(oxr_text *text, oxr_metric metric, double value);

/* Lets a detector's boxes judge the loss of its raw output, if there are enough of them and the
 * user sets no limit. Most of that output is the scores of anchors that hold nothing. */
void oxr_offer_boxes(const oxr_scoreboard *board);
