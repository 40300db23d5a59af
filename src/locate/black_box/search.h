/* Finds the nodes that a black-box engine gets wrong. Fetching inner tensors would stop its
 * fusions, so parts of the model run as models of their own, on a reference's values. Many parts go
 * into one compile. docs/engines.md has the method. */
#pragma once

#include "findings/builder.h"
#include "reduce/reducer.h"
#include "tolerance/segment.h"

/* What happened to a part on the engine. */
typedef enum oxr_part_result {
  OXR_PART_RIGHT,
  OXR_PART_UNJUDGED, /* it computes no data, or the evaluator cannot run it */
  OXR_PART_WRONG,
  OXR_PART_FAILS
} oxr_part_result;

typedef struct oxr_engine_part {
  oxr_ids steps; /* in the program's order */
  oxr_part_result result;
  double error;
} oxr_engine_part;
typedef OXR_VECTOR(oxr_engine_part) oxr_engine_parts;

typedef struct oxr_engine_search {
  oxr_reducer reducer; /* started; its job is the reference, and its arena the search's */
  const oxr_job_context *target, *evaluator;
  oxr_arena *lasting; /* of the findings */
  oxr_draft_findings findings;
  size_t *reproducers; /* counts those that are kept */

  /* The search's own: */
  bool *is_static; /* for each value: it follows from weights and sizes alone */
  bool *is_blamed; /* for each step */
  bool model_fails;
  bool tries_folding; /* only constants count as static, so the work on them is judged too */
} oxr_engine_search;

/* parts.c */

OXR_RESULT oxr_mark_static_values(oxr_engine_search *search);
bool oxr_is_static_step(const oxr_engine_search *search, int step);
/* Makes the segment of a part. What is static goes in as a constant, and is no output. */
OXR_RESULT oxr_cut_part(oxr_engine_search *search, oxr_arena *arena, const oxr_ids *steps,
                        oxr_segment *segment, bool *complete);
/* Sets each part's result, in as few compiles as the engine and the memory budget allow. */
OXR_RESULT oxr_try_parts(oxr_engine_search *search, oxr_engine_parts *parts);
/* Returns those of `steps` that `last` depends on within them, and `last`. */
OXR_RESULT oxr_cone_of(const oxr_engine_search *search, const oxr_ids *steps, int last,
                       oxr_ids *cone);

/* windows.c */

/* Covers the steps that are `suspect` with windows that overlap. */
OXR_RESULT oxr_make_windows(const oxr_engine_search *search, const bool *suspect,
                            oxr_engine_parts *windows);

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

/* Adds a finding for each independent fault before `outputs`, which are the wrong ones, or all if
 * `model_fails`. */
OXR_RESULT oxr_search_engine(oxr_engine_search *search, const oxr_ids *outputs);
