/* Finding the nodes and the passes behind one difference that the optimizers make, or that it is no
 * fault. The search works on parts of the user's own graph, which get their true inputs. */
#pragma once

#include "jobs/check/checker.h"
#include "reduce/reducer.h"

typedef struct oxr_optimizer_search {
  oxr_checker *checker;
  oxr_reducer reducer;
  const char *where;      /* " with batch=1", or "" */
  oxr_ids inner_nodes;    /* of subgraphs, where the locator saw a fault; by their origin's index */
  double threshold;       /* the least relative error that counts as the fault at hand */
  oxr_draft_finding note; /* on the largest difference that is no fault; or without a message */
  bool found, in_doubt, in_pieces;
} oxr_optimizer_search;

/* Some steps, and what they give without optimizations. */
typedef struct oxr_part {
  oxr_segment segment;
  oxr_tensor **plain; /* NULL if they do not run even so */
} oxr_part;

/* What the optimizers make of a part. */
typedef struct oxr_optimized_part {
  bool shows; /* it fails, or differs by more than the limits */
  oxr_compiled compiled;
  oxr_segment_ruling worst; /* against the plain results, if it ran */
} oxr_optimized_part;

typedef OXR_VECTOR(oxr_ids) oxr_regions;

/* parts.c */

/* `steps` are in the program's order. */
OXR_RESULT oxr_open_part(oxr_optimizer_search *search, oxr_arena *arena, const oxr_ids *steps,
                         oxr_part *part);
/* Optimizes at `level`, or for NULL fully, without `disabled` and the checker's own. */
OXR_RESULT oxr_optimize_part(const oxr_optimizer_search *search, oxr_arena *arena,
                             const oxr_part *part, const char *level, oxr_names disabled,
                             oxr_optimized_part *result);
/* The same, for `shows` alone. */
OXR_RESULT oxr_part_shows(const oxr_optimizer_search *search, const oxr_part *part,
                          const char *level, oxr_names disabled, bool *shows);
/* Shrinks the subgraph to the fewest nodes that still show the fault, and that need every pass of
 * `cure` disabled to be right. */
OXR_RESULT oxr_shrink_part(oxr_optimizer_search *search, const oxr_names *cure, oxr_ids *steps);
/* Lists the pieces of a part between its QuantizeLinear nodes, or `from_the_start` up to each.
 * There are none unless the part reads the result of one. */
OXR_RESULT oxr_cut_at_quantizers(oxr_arena *arena, const oxr_part *part, bool from_the_start,
                                 oxr_regions *pieces);

/* suspects.c */

/* Has the locator compare the user's graph with the optimized one, and gives the steps behind each
 * difference, the worst first. `*settled` is cleared unless a fault could only lie in one of them.
 * `optimized` are the results of the session that is to be explained. */
OXR_RESULT oxr_find_suspects(oxr_optimizer_search *search, oxr_tensor *const *optimized,
                             oxr_regions *regions, bool *settled);

/* cure.c */

typedef struct oxr_cure {
  oxr_names passes;  /* a smallest set without which the part is right */
  const char *level; /* if there is no such set, the highest level that is right */
} oxr_cure;

/* The passes are in the reducer's arena. */
OXR_RESULT oxr_find_cure(const oxr_optimizer_search *search, const oxr_part *part, oxr_cure *cure);
/* Adds the cure to the finding, and to the passes that later runs disable. */
OXR_RESULT oxr_add_cure(oxr_checker *checker, oxr_draft_finding *finding, const oxr_cure *cure);

/* optimizer_search.c */

/* `attempt` is the optimized run of the `whole` model, whose outputs are off by `error`. A fault is
 * added to the checker's findings, with its cure. */
OXR_RESULT oxr_search_optimizers(oxr_optimizer_search *search, const oxr_segment *whole,
                                 const oxr_attempt *attempt, double error);
