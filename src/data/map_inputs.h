/* Inputs of a map type, as DictVectorizer takes. */
#pragma once

#include "graph/program.h"
#include "tensor/tensor_set.h"

/* Returns the type of the values of a declared map, or NULL if the type is no map. */
static inline const oxr_tensor_type *oxr_map_values(const oxr_type *type) {
  return type && type->map ? oxr_declared_tensor(type->map->value) : NULL;
}

/* Replaces `*given` by a set in which each such input is a map of the declared types. It may have
 * been given as a map, or as the two tensors NAME and NAME.keys. */
OXR_RESULT oxr_prepare_map_inputs(oxr_arena *arena, const oxr_program *program,
                                  const oxr_tensor_set **given, oxr_error *error);

/* Whether the tensor is one map, of the declared type. */
bool oxr_fits_map(const oxr_type *declared, const oxr_tensor *tensor);

/* Reads a DictVectorizer's vocabulary as a map from each key to its column; NULL if it has none. */
OXR_RESULT oxr_read_vocabulary(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                               const oxr_tensor **places);
/* Finds the sorted keys for a generated map: the vocabulary of a node that reads it, or else a few
 * small integers. NULL if its keys are strings that the model does not list. */
OXR_RESULT oxr_usual_keys(oxr_arena *arena, const oxr_program *program, int input,
                          const oxr_tensor **keys);
