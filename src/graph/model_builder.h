/* A model that is put together from the nodes and constants of others, to be tried or written. */
#pragma once

#include "graph/nest.h"

/* A tensor that is the same in every variant of one baseline, so it is computed once and cached. */
typedef struct oxr_reusable {
  int key; /* a value of the baseline's whole */
  const char *name;
} oxr_reusable;

/* A graph while it is being built. */
typedef struct oxr_built_graph {
  oxr_graph graph;
  oxr_map node_names;
} oxr_built_graph;

/* The model gets the base's inputs, outputs, opsets and metadata. Start a builder as
 * `{arena, base}` for one graph, or with oxr_open_builder for all graphs of a nest. */
typedef struct oxr_model_builder {
  oxr_arena *arena;
  const oxr_program *base;
  const oxr_nest *nest;
  int target; /* the graph of the nest that gets the next nodes and constants */
  oxr_built_graph main;
  oxr_built_graph
      *bodies;     /* by their number in the nest; they start with their inputs and outputs */
  oxr_map tensors; /* each name in use, with its element type if that is not the base's, else 0 */
  OXR_VECTOR(oxr_reusable) reusable;
} oxr_model_builder;

OXR_RESULT oxr_open_builder(oxr_arena *arena, const oxr_nest *nest, oxr_model_builder *builder);

/* Makes a new name from `stem` and `suffix`, numbered if the base or the builder has it already. */
OXR_RESULT oxr_builder_name(oxr_model_builder *builder, const char *stem, const char *suffix,
                            const char **name);
/* Adds an initializer. `tensor` must outlive the builder. */
OXR_RESULT oxr_builder_constant(oxr_model_builder *builder, const char *name,
                                const oxr_tensor *tensor);
/* Adds a node of ONNX's domain without attributes. `inputs` ends with NULL. */
OXR_RESULT oxr_builder_node(oxr_model_builder *builder, const char *op_type,
                            const char *const *inputs, const char *output);
OXR_RESULT oxr_builder_cast(oxr_model_builder *builder, const char *input, oxr_dtype to,
                            const char *output);

/* Gives one of a body's inputs or outputs another name, and another element type unless that is
 * OXR_UNDEFINED. */
OXR_RESULT oxr_builder_redeclare(const oxr_model_builder *builder, oxr_value_info *info,
                                 const char *name, oxr_dtype dtype);
/* Returns the graph that is being built for one of the nest. */
oxr_built_graph *oxr_built_graph_at(oxr_model_builder *builder, int graph);

/* Copies a flattened node so that its lists may be edited. oxr_builder_add then appends it. Bodies
 * that are open in the nest are replaced by the builder's. */
OXR_RESULT oxr_builder_copy(const oxr_model_builder *builder, const oxr_node *node, oxr_node *copy);
OXR_RESULT oxr_builder_add(oxr_model_builder *builder, oxr_node node);

/* Whether a caller may pass another tensor for this constant. Before IR 4 every weight had to be
 * listed among the inputs, which does not count. */
bool oxr_is_overridable(const oxr_program *program, int value);

/* Makes the model. It lives in the builder's arena, and must not be freed. */
OXR_RESULT oxr_build_model(const oxr_model_builder *builder, oxr_model **model);
/* The same with its nodes sorted, and without what no output needs. */
OXR_RESULT oxr_build_tidy_model(const oxr_model_builder *builder, oxr_model **model,
                                oxr_error *error);
