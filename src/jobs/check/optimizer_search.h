/* Traces one difference that the optimizers cause to its nodes and passes, or shows that it is no
 * fault. The search runs parts of the user's own graph on their real inputs. */
#pragma once

#include "jobs/check/checker.h"
#include "reduce/reducer.h"

typedef struct oxr_optimizer_search {
  oxr_checker *checker;
  oxr_reducer reducer;
  const char *where;      /* " with batch=1", or "" */
  oxr_ids inner_nodes;    /* origin indices of subgraph nodes at which the locator saw a fault */
  double threshold;       /* the least relative error that still counts as the same fault */
  oxr_draft_finding note; /* on the largest harmless difference; no message if none */
  bool found, in_doubt, in_pieces;
} oxr_optimizer_search;

/* A part of the model, and its results without optimizations. */
typedef struct oxr_part {
  oxr_segment segment;
  oxr_tensor **plain; /* NULL if it fails even without them */
} oxr_part;

/* The result of running a part with optimizations. */
typedef struct oxr_optimized_part {
  bool shows; /* it fails, or differs by more than the limits */
  oxr_compiled compiled;
  oxr_segment_ruling worst; /* against the plain results, if it ran */
} oxr_optimized_part;

typedef OXR_VECTOR(oxr_ids) oxr_regions;

/* session.c */

/* Runs the whole model with optimizations, other than the cures found so far. */
OXR_RESULT oxr_run_optimized(oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                             oxr_segment *whole, oxr_compiled *compiled);

/* parts.c */

/* Runs the part's segment without optimizations, and sets `plain` if that works. */
OXR_RESULT oxr_run_plain_part(const oxr_checker *checker, oxr_arena *arena, oxr_part *part);
/* Makes a part of `steps`, which are in the program's order, and runs it without optimizations. */
OXR_RESULT oxr_open_part(oxr_optimizer_search *search, oxr_arena *arena, const oxr_ids *steps,
                         oxr_part *part);
/* Runs a part optimized at `level`, or fully for NULL. The passes in `disabled` and in the
 * checker's own list are off. */
OXR_RESULT oxr_optimize_part(const oxr_optimizer_search *search, oxr_arena *arena,
                             const oxr_part *part, const char *level, oxr_names disabled,
                             oxr_optimized_part *result);
/* The same, but reports only whether the fault shows. */
OXR_RESULT oxr_part_shows(const oxr_optimizer_search *search, const oxr_part *part,
                          const char *level, oxr_names disabled, bool *shows);
/* Shrinks the subgraph to the fewest nodes that still show the fault, and that need every pass of
 * `cure` disabled to be right. */
OXR_RESULT oxr_shrink_part(oxr_optimizer_search *search, const oxr_names *cure, oxr_ids *steps);
/* Splits a part at its quantizers. With `from_the_start`, each piece begins at the part's
 * start. There are no pieces unless the part reads the codes of a quantizer. */
OXR_RESULT oxr_cut_at_quantizers(oxr_arena *arena, const oxr_part *part, bool from_the_start,
                                 oxr_regions *pieces);

/* suspects.c */

/* Runs the locator on the user's graph and the optimized one, and lists the steps behind each
 * difference, the worst first. `*settled` is cleared unless any fault must lie in one of them.
 * `optimized` are the results of the session under test. */
OXR_RESULT oxr_find_suspects(oxr_optimizer_search *search, oxr_tensor *const *optimized,
                             oxr_regions *regions, bool *settled);

/* layer_search.c */

/* Searches a quantized model layer by layer. Sets `*settled` if that finds a fault, or accounts for
 * all of the difference. `optimized` are the results of the `whole` model, off by `error`. */
OXR_RESULT oxr_search_layers(oxr_optimizer_search *search, const oxr_segment *whole,
                             oxr_tensor *const *optimized, double error, bool *settled);

/* cure.c */

typedef struct oxr_cure {
  oxr_names passes;  /* a minimal set to disable for the part to be right */
  const char *level; /* if there is no such set, the highest level that is right */
} oxr_cure;

/* Finds the passes to disable, or else a level that is right. The list is in the reducer's
 * arena. */
OXR_RESULT oxr_find_cure(const oxr_optimizer_search *search, const oxr_part *part, oxr_cure *cure);
/* Adds the cure to the finding, and to the passes that later runs disable. */
OXR_RESULT oxr_add_cure(oxr_checker *checker, oxr_draft_finding *finding, const oxr_cure *cure);

/* optimizer_search.c */

/* Keeps a note on a difference that is no fault. `ruling` is on the optimized results. */
OXR_RESULT oxr_note_rounding(oxr_optimizer_search *search, const oxr_part *part,
                             const oxr_optimized_part *optimized, const oxr_ruling *ruling);
/* Runs these steps with and without optimizations, and reports a fault if one shows. Sets
 * `*differs` if the results differ at all. */
OXR_RESULT oxr_try_steps(oxr_optimizer_search *search, oxr_arena *arena, const oxr_ids *steps,
                         double whole_error, bool *differs);
/* Searches for the cause of a difference, and adds any fault to the checker's findings with its
 * cure. `attempt` is the optimized run of the `whole` model, whose outputs are off by `error`. */
OXR_RESULT oxr_search_optimizers(oxr_optimizer_search *search, const oxr_segment *whole,
                                 const oxr_attempt *attempt, double error);
