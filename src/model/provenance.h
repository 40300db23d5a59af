/* What exporters record about the Python behind a node. */
#pragma once

#include "model/proto.h"

/* Each is NULL where the file does not say. */
typedef struct oxr_provenance {
  const char *module;   /* "model.layers.1.input_layernorm" */
  const char *source;   /* "modeling_llama.py:66" */
  const char *torch_op; /* "aten.add.Tensor" */
} oxr_provenance;

/* The metadata of an attached program's node that names its own operator. */
#define OXR_OPERATOR_KEY "onnxray.operator"

/* Reads the node's metadata into those fields that are still NULL. */
OXR_RESULT oxr_read_provenance(oxr_arena *arena, const oxr_node *node, oxr_provenance *provenance);
