/* A quantized model as layers of its float original, any of which can be made float again. It
 * follows the names that ONNX Runtime's quantizer gives. */
#pragma once

#include "jobs/precision/baseline.h"

/* The values that represent one float tensor in the quantized model. Each may be -1. */
typedef struct oxr_quantized_form {
  int real;               /* the float tensor, before any QuantizeLinear */
  int whole, scale, zero; /* integers that an operator computes directly */
  int rounded;            /* after a QuantizeLinear and a DequantizeLinear */
  int layer;              /* the layer that computes it */
} oxr_quantized_form;

/* The float steps that the quantized model computes on integers, between tensors that both models
 * have. */
typedef struct oxr_layer {
  oxr_ids steps;       /* in an order that can run; the last gives the results */
  oxr_ids operands;    /* the tensors that they read, other than constants */
  oxr_node_list nodes; /* the nodes to name in nodes_to_exclude, the largest weights first */
  bool as_matmul;      /* the quantizer first turned a Gemm into a MatMul of another name */
  bool doubtful;       /* only the rounded tensors around it suggest that it is quantized */
  bool unproved;       /* no layer of its operator is proved to be quantized */
  size_t weight_bytes;
} oxr_layer;

typedef struct oxr_layering {
  const oxr_nest *original_nest, *quantized_nest;
  const oxr_program *original, *quantized; /* the whole of each */
  int *partners;             /* for each graph of the original, the quantized model's, or -1 */
  oxr_quantized_form *forms; /* for each value of the original */
  int *origins; /* for each quantized model's value, the original that it is `real` or `whole` of */
  OXR_VECTOR(oxr_layer) layers;
} oxr_layering;

/* Fills a layering whose first four fields are set. */
OXR_RESULT oxr_find_layers(oxr_arena *arena, oxr_layering *layering);

/* Returns the graph of the original that computes the layer's results. */
int oxr_graph_of_layer(const oxr_layering *layering, const oxr_layer *layer);
/* Drops the layers in bodies that no sample reaches, so that they stay as they are. `left` counts
 * them for each graph. */
void oxr_drop_unreached_layers(oxr_layering *layering, const oxr_baseline *baseline, size_t *left);
/* Counts the quantized nodes in subgraphs that are closed, or that the original lacks. They belong
 * to no layer. */
size_t oxr_count_quantized_apart(const oxr_layering *layering);

/* Sets the bits of `mark` for each float tensor that the layer reads or gives. */
void oxr_mark_layer(const oxr_layering *layering, const oxr_layer *layer, uint8_t mark,
                    uint8_t *marks);

/* Returns the float tensor whose rounded form this step of the quantized model gives, or -1. */
int oxr_rounded_by(const oxr_layering *layering, const oxr_step *step);

/* Adds to `excluded` the layers that the quantizer may or may not leave in float along with their
 * neighbours, and those that share a name with an excluded one, so that the list determines the
 * model exactly. */
OXR_RESULT oxr_complete_exclusion(const oxr_layering *layering, bool *excluded);

/* Sets `node` to an excluded one around which the quantizer would choose another range than the
 * quantized model has, or to NULL. */
OXR_RESULT oxr_find_new_range(oxr_arena *arena, const oxr_layering *layering, const bool *excluded,
                              const oxr_node **node);

/* Builds the model that the quantizer would make without the `excluded` layers. It opens
 * the builder in `arena`. */
OXR_RESULT oxr_exclude_layers(const oxr_layering *layering, const bool *excluded, oxr_arena *arena,
                              oxr_model_builder *builder);

/* Ranks the layers, and finds those to exclude. */
OXR_RESULT oxr_analyze_quantized(oxr_baseline *baseline, const oxr_model *quantized);
