/* The rule for a node, applied to every result of a segment that was computed twice. */
#pragma once

#include "tolerance/node.h"

/* The ruling on the worst result. */
typedef struct oxr_segment_ruling {
  oxr_ruling ruling;
  size_t result;               /* its position among the wanted values */
  oxr_tensor *const *expected; /* the expected results; NULL if there are none */
  const char *obstacle;        /* for OXR_NOT_JUDGED, in words */
} oxr_segment_ruling;

/* Judges `results` against `expected` by the limits alone. */
OXR_RESULT oxr_judge_results(const oxr_segment *segment, oxr_tensor *const *expected,
                             oxr_tensor *const *results, oxr_segment_ruling *worst);

/* Judges them against those of `evaluator`, a job context with the float64 evaluator. */
OXR_RESULT oxr_ask_evaluator(const oxr_job_context *evaluator, oxr_arena *arena,
                             const oxr_segment *segment, oxr_tensor *const *results,
                             oxr_segment_ruling *worst);

/* Excuses a wrong result of `engine` that comes of rounding between the segment's nodes, which
 * later nodes may amplify, lay bare, or turn into a whole step. */
OXR_RESULT oxr_excuse_inner_rounding(const oxr_job_context *evaluator,
                                     const oxr_job_context *engine, oxr_arena *arena,
                                     const oxr_segment *segment, oxr_tensor *const *results,
                                     oxr_segment_ruling *worst);

/* Runs the segment on the evaluator. `*obstacle` is NULL if it ran, and otherwise says why it did
 * not. */
OXR_RESULT oxr_evaluate_segment(const oxr_job_context *evaluator, oxr_arena *arena,
                                const oxr_segment *segment, oxr_attempt *attempt,
                                const char **obstacle);

/* Describes the worst result, as oxr_text_difference does. */
void oxr_text_worst(oxr_text *text, const oxr_segment_ruling *worst, oxr_tensor *const *results,
                    const char *where);
