/* A model that is put together from the nodes and constants of others, to be tried or written. */
#pragma once

#include "graph/program.h"

/* A tensor that is the same in every draft of one study, so that it need be computed only once. */
typedef struct oxr_reusable {
  int key; /* a value of the study's program */
  const char *name;
} oxr_reusable;

/* Start one as `{arena, base}`. It gets the base's inputs, outputs, opsets and metadata. */
typedef struct oxr_draft {
  oxr_arena *arena;
  const oxr_program *base;
  oxr_graph graph;
  oxr_map tensors; /* each name in use, with its element type if that is not the base's, else 0 */
  oxr_map node_names;
  OXR_VECTOR(oxr_reusable) reusable;
} oxr_draft;

/* `stem` and `suffix`, numbered if the base or the draft has that name already. */
OXR_RESULT oxr_draft_name(oxr_draft *draft, const char *stem, const char *suffix,
                          const char **name);
/* `tensor` must outlive the draft. */
OXR_RESULT oxr_draft_constant(oxr_draft *draft, const char *name, const oxr_tensor *tensor);
/* A node of ONNX's domain without attributes. `inputs` ends with NULL. */
OXR_RESULT oxr_draft_node(oxr_draft *draft, const char *op_type, const char *const *inputs,
                          const char *output);
OXR_RESULT oxr_draft_cast(oxr_draft *draft, const char *input, oxr_dtype to, const char *output);

/* A copy of a flattened node whose lists may be edited; oxr_draft_add then appends it. */
OXR_RESULT oxr_draft_copy(const oxr_draft *draft, const oxr_node *node, oxr_node *copy);
OXR_RESULT oxr_draft_add(oxr_draft *draft, oxr_node node);

/* Whether a caller may pass another tensor for this constant. Before IR 4 every weight had to be
 * listed among the inputs, which does not count. */
bool oxr_is_overridable(const oxr_program *program, int value);

/* The model lives in the draft's arena, and is not to be freed. */
OXR_RESULT oxr_draft_model(const oxr_draft *draft, oxr_model **model);
/* The same with its nodes sorted, and without what no output needs. */
OXR_RESULT oxr_draft_tidy_model(const oxr_draft *draft, oxr_model **model, oxr_error *error);
