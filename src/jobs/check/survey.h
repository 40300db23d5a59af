/* The survey, which visits each node while its inputs and results are in memory. */
#pragma once

#include "jobs/check/checker.h"

/* Where a tensor's NaNs and infinities come from. */
typedef struct oxr_taint {
  bool known;
  bool has_nan, has_infinity;
  bool is_reported; /* a wrong kernel or weight made them */
  bool is_spoiled;  /* it follows a wrong kernel, without which the outputs are finite */
  uint64_t traces;  /* the origins of NaNs that a node swallowed, as ArgMax does */
  uint64_t origins; /* a bit for each of the checker's origins; none for a mask or an input */
} oxr_taint;

typedef struct oxr_visit {
  oxr_checker *checker;
  oxr_arena *scratch;
  const oxr_program *program;
  const oxr_step *step;
  oxr_tensor *const *values; /* by value of the program; the step's inputs are set */
  oxr_taint *taints;         /* by value, likewise */
  oxr_segment segment;       /* of the step alone */
  oxr_tensor **results;      /* for each of its wanted values */
  bool is_wrong;             /* its kernel, or one in its body, is wrong */
  bool spoils_readers;       /* its result is finite, yet causes the outputs' NaN or infinity */
  oxr_taint from_body;       /* of a control-flow node */
} oxr_visit;

/* A node that made a NaN or an infinity out of numbers or masks. */
typedef struct oxr_non_finite_origin {
  oxr_draft_finding finding; /* not yet added to the checker's findings */
  bool is_overflow;
  bool is_narrow; /* its type is narrower than float32 */
  bool is_raw;    /* its operand is a generated input */
} oxr_non_finite_origin;

/* survey.c */

/* Visits each node of a body. `taints` has an entry for each value, and the caller sets those of
 * the feeds. Afterwards the execution, in `arena`, holds the outputs. */
OXR_RESULT oxr_survey_program(oxr_checker *checker, oxr_arena *arena, const oxr_program *program,
                              const oxr_feeds *feeds, oxr_taint *taints, oxr_execution **run);

/* kernels.c */

/* Judges the node's result against the evaluator's on the same inputs. */
OXR_RESULT oxr_examine_kernel(oxr_visit *visit, oxr_segment_ruling *judged);
OXR_RESULT oxr_report_kernel(oxr_visit *visit, const oxr_segment_ruling *judged);

/* Returns the finding, of this severity, on the kernel that the node uses; or NULL. */
oxr_draft_finding *oxr_finding_on_kernel(const oxr_checker *checker, const oxr_node *node,
                                         bool is_fault);
/* Returns an absolute error that rounding does not reach in this result, for a reproducer. */
double oxr_beyond_rounding(const oxr_tensor *expected);

/* tails.c */

/* Reports a kernel whose error near 0 is within the limits, if a later node magnifies it. */
OXR_RESULT oxr_examine_tail(oxr_visit *visit, const oxr_segment_ruling *judged, bool *reported);

/* repeatability.c */

/* Reports a Dropout that is on, and a scatter whose threads race. If it sets `*races`, the result
 * is a matter of luck and need not be judged. */
OXR_RESULT oxr_examine_repeatability(oxr_visit *visit, bool *races);

/* bodies.c */

/* Surveys the branch that is taken, or a loop's first iteration; with `thoroughly`, its later ones.
 * `*complete` tells whether everything that the node ran was visited. */
OXR_RESULT oxr_survey_bodies(oxr_visit *visit, bool thoroughly, bool *complete);

/* numbers.c */

OXR_RESULT oxr_examine_numbers(oxr_visit *visit);
/* Returns the taint of a value that the step reads. */
oxr_taint oxr_taint_of(const oxr_visit *visit, int value);
void oxr_merge_taint(oxr_taint *taint, oxr_taint other);
/* Reports the origins of NaN and infinity that affect an output. `taints` are the main graph's. */
OXR_RESULT oxr_conclude_numbers(oxr_checker *checker, const oxr_taint *taints, bool complete);
