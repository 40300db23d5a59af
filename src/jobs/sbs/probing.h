/* From one input to every input: proves the nodes that are the reference's own, and searches for an
 * input on which the others differ. */
#pragma once

#include "locate/models.h"
#include "probe/prober.h"

/* The prober's two sides. A goal's owner is the oxr_node_comparison of its region, or NULL. */
enum { OXR_REFERENCE_SIDE, OXR_CANDIDATE_SIDE };

/* probing.c */

/* Whether a finding is a fault whatever the outputs lose. */
bool oxr_has_defect(const oxr_scope *scope);

/* Goes on from a comparison that has started. `*shown` is the one to end: that of a probe which
 * shows a fault, or else `first`. */
OXR_RESULT oxr_prove_and_probe(oxr_model_comparison *first, oxr_model_comparison **shown);

/* Gives each fault the inputs that show it, unless they are the user's own. */
OXR_RESULT oxr_keep_witnesses(const oxr_model_comparison *first, const oxr_model_comparison *shown);

/* proof.c */

/* Which steps are the same as the other model's, on operands that are. */
typedef struct oxr_proof {
  bool *steps[2]; /* for each side */
  size_t nodes;   /* of the candidate that an output depends on */
  bool is_whole;
} oxr_proof;

OXR_RESULT oxr_prove(const oxr_scope *scope, oxr_proof *proof);

/* goals.c */

/* Aims the prober at the thresholds that only one of the models has. */
OXR_RESULT oxr_aim_at_differences(const oxr_scope *scope, const oxr_proof *proof,
                                  oxr_prober *prober);

/* Has the prober compare the results of the regions that are not proved. */
OXR_RESULT oxr_watch_unproved(const oxr_scope *scope, const oxr_proof *proof, oxr_prober *prober);

/* regions.c */

/* How a region's inputs are moved. */
typedef struct oxr_push {
  int only; /* the reference's value that is moved, or -1 for all floats */
  double factor, offset;
} oxr_push;

/* Computes the reference's values that either side of the region reads. */
OXR_RESULT oxr_fetch_boundary(oxr_arena *arena, const oxr_scope *scope,
                              const oxr_node_comparison *region, oxr_execution **run);
/* Runs one side for `wanted`, on those values, moved. Leaves NULL if it fails. */
OXR_RESULT oxr_run_region(oxr_arena *arena, const oxr_scope *scope,
                          const oxr_node_comparison *region, size_t side, oxr_tensor *const *values,
                          oxr_push how, int wanted, const oxr_tensor **result);

/* ids.c */

/* Runs each unproved region that reads only ids on every id, and aims at one on which it differs.
 */
OXR_RESULT oxr_try_every_id(const oxr_scope *scope, const oxr_proof *proof, oxr_prober *prober);

/* conditions.c */

/* Drops each goal past which its region still agrees with the reference's. */
OXR_RESULT oxr_drop_harmless_goals(const oxr_scope *scope, oxr_prober *prober);
/* Adds a note for each difference that no probe reached. */
OXR_RESULT oxr_note_unreached(oxr_scope *scope, const oxr_prober *prober);

/* interface.c */

/* Reports the sizes and the integers that the reference's inputs take and the candidate's do not.
 */
OXR_RESULT oxr_check_narrowed_inputs(oxr_model_comparison *comparison, const oxr_prober *prober);
