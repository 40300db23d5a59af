/* Finds the nodes that a black-box engine gets wrong. Fetching inner tensors would stop its
 * fusions, so parts of the model run as models of their own, on a reference's values. Many parts go
 * into one compile. docs/engines.md has the method. */
#pragma once

#include "findings/builder.h"
#include "reduce/reducer.h"
#include "tolerance/segment.h"

#define OXR_QUANTIZERS "QuantizeLinear DynamicQuantizeLinear"

/* What happened to a part on the engine. */
typedef enum oxr_part_result {
  OXR_PART_RIGHT,    /* or it computes no data */
  OXR_PART_UNJUDGED, /* it cannot be cut out, or the evaluator cannot run it */
  OXR_PART_WRONG,
  OXR_PART_FAILS
} oxr_part_result;

typedef struct oxr_engine_part {
  oxr_ids steps; /* in the program's order */
  oxr_part_result result;
  double error;
} oxr_engine_part;
typedef OXR_VECTOR(oxr_engine_part) oxr_engine_parts;

/* Which of the work that an engine can do as it compiles is judged too. The rest is static: it goes
 * into a part as constants, and is no output. */
typedef enum oxr_folding {
  OXR_JUDGES_DATA,
  OXR_JUDGES_WEIGHTS,
  OXR_JUDGES_SIZES,
  OXR_FOLDINGS
} oxr_folding;

typedef struct oxr_engine_search {
  oxr_reducer reducer; /* started; its job is the reference, and its arena the search's */
  const oxr_job_context *target, *evaluator;
  oxr_arena *lasting; /* of the findings */
  oxr_draft_findings findings;
  size_t *reproducers; /* counts those that are kept */
  /* The target runs with its default precision, so only a failure counts. */
  bool seeks_failures;
  bool has_gaps; /* some window could not be judged */

  /* The search's own: */
  bool *statics[OXR_FOLDINGS]; /* for each value, whether it counts as static there */
  oxr_folding folding;
  bool *is_blamed; /* for each step: it is left out of further parts */
  bool model_fails;
} oxr_engine_search;

/* parts.c */

OXR_RESULT oxr_mark_static_values(oxr_engine_search *search);
static inline bool oxr_is_static(const oxr_engine_search *search, int value) {
  return search->statics[search->folding][value];
}
bool oxr_is_static_step(const oxr_engine_search *search, int step);
OXR_RESULT oxr_cut_part(oxr_engine_search *search, oxr_arena *arena, const oxr_ids *steps,
                        oxr_segment *segment, bool *complete);
/* Sets each part's result, in as few compiles as the engine and the memory budget allow. */
OXR_RESULT oxr_try_parts(oxr_engine_search *search, oxr_engine_parts *parts);
/* Returns those of `steps` that `last` depends on within them, and `last`. */
OXR_RESULT oxr_cone_of(const oxr_engine_search *search, const oxr_ids *steps, int last,
                       oxr_ids *cone);

/* windows.c */

/* Covers the live steps with windows that overlap. */
OXR_RESULT oxr_make_windows(const oxr_engine_search *search, oxr_engine_parts *windows);

/* shrinking.c */

/* Shrinks a part that is wrong or fails to the fewest steps that still do the same. */
OXR_RESULT oxr_shrink_engine_part(oxr_engine_search *search, oxr_engine_part *part);

/* blaming.c */

/* Runs the part alone, and adds it to the findings if its fault shows there too. */
OXR_RESULT oxr_blame_part(oxr_engine_search *search, const oxr_engine_part *part, bool *confirmed);
/* Finds the other places with the part's pattern of operators, and blames those that do as it does.
 */
OXR_RESULT oxr_blame_repeats(oxr_engine_search *search, const oxr_engine_part *part);

/* refusals.c */

/* Blames every node that the engine cannot run, and those that are seen to be wrong on the way. */
OXR_RESULT oxr_find_unsupported(oxr_engine_search *search);

/* search.c */

/* Adds a finding for each independent fault. It tries the nodes of right outputs too, since a
 * fusion may take in a neighbour. */
OXR_RESULT oxr_search_engine(oxr_engine_search *search);
