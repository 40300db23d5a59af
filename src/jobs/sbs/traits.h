/* What the samples that differ have in common, and the others mostly lack. */
#pragma once

#include "graph/segment.h"
#include "tensor/tensor_set.h"

typedef struct oxr_traits {
  oxr_arena *arena;
  const oxr_program *program;

  struct oxr_input_splits *splits; /* for each of the program's inputs, once it is needed */
  oxr_names words;                 /* of each trait: "a missing value in column 2 of 'x'" */
  oxr_map by_words;
  oxr_ids found; /* each sample's traits, and then -1 */
} oxr_traits;

/* Adds the next sample, whose inputs are given by name. */
OXR_RESULT oxr_note_traits(oxr_traits *traits, oxr_arena *scratch, const oxr_tensor_set *inputs);

/* Writes a line on each trait that sets the samples apart for which `differs` is set. Each line
 * follows a line break. */
OXR_RESULT oxr_text_shared_traits(oxr_text *text, const oxr_traits *traits, const bool *differs);
