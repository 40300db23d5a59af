/* The messages of onnx.proto, with the fields that the library looks at. The others, and a tensor's
 * typed data, stay in each message's unknown fields. Strings may be NULL. */
#pragma once

#include "format/protobuf.h"

typedef struct oxr_entry {
  oxr_message message;
  const char *key, *value;
} oxr_entry;
typedef OXR_VECTOR(oxr_entry) oxr_entries;

typedef struct oxr_opset {
  oxr_message message;
  const char *domain;
  int64_t version;
} oxr_opset;
typedef OXR_VECTOR(oxr_opset) oxr_opsets;

typedef struct oxr_initializer { /* TensorProto */
  oxr_message message;
  const char *name;
  oxr_integers dims;
  int64_t dtype, is_external;
  oxr_span raw_data;
  oxr_entries external_data;
  /* Not in the file: the data of a tensor that the library made, when it is not NULL. */
  const struct oxr_tensor *loaded;
  /* Not in the file: what computes the data while it is saved, when it is not NULL. */
  const struct oxr_filler *filler;
  /* Not in the file: saving leaves its external data where it is. */
  bool stays_outside;
} oxr_initializer;

typedef struct oxr_sparse {
  oxr_message message;
  oxr_initializer *values, *indices;
  oxr_integers dims;
} oxr_sparse;

typedef struct oxr_dim {
  oxr_message message;
  int64_t size;
  const char *symbol;
} oxr_dim;

enum { OXR_DIM_HAS_SIZE = 1U << 1 };

/* Some exporters write -1 for a dimension that is free. */
static inline bool oxr_dim_is_fixed(const oxr_dim *dim) {
  return dim->message.present & OXR_DIM_HAS_SIZE && dim->size >= 0;
}

typedef struct oxr_declared_shape {
  oxr_message message;
  OXR_VECTOR(oxr_dim) dims;
} oxr_declared_shape;

typedef struct oxr_tensor_type {
  oxr_message message;
  int64_t dtype;
  oxr_declared_shape *shape;
} oxr_tensor_type;

typedef struct oxr_container_type { /* of a sequence or an optional */
  oxr_message message;
  struct oxr_type *item;
} oxr_container_type;

typedef struct oxr_map_type {
  oxr_message message;
  int64_t key;
  struct oxr_type *value;
} oxr_map_type;

typedef struct oxr_type {
  oxr_message message;
  oxr_tensor_type *tensor, *sparse;
  oxr_container_type *sequence, *optional;
  oxr_map_type *map;
} oxr_type;

typedef struct oxr_value_info {
  oxr_message message;
  const char *name;
  oxr_type *type;
} oxr_value_info;
typedef OXR_VECTOR(oxr_value_info) oxr_value_infos;

enum {
  OXR_ATTRIBUTE_FLOAT = 1,
  OXR_ATTRIBUTE_INT = 2,
  OXR_ATTRIBUTE_STRING = 3,
  OXR_ATTRIBUTE_TENSOR = 4,
  OXR_ATTRIBUTE_GRAPH = 5,
  OXR_ATTRIBUTE_FLOATS = 6,
  OXR_ATTRIBUTE_INTS = 7,
  OXR_ATTRIBUTE_STRINGS = 8
};

typedef struct oxr_attribute {
  oxr_message message;
  const char *name, *refers_to;
  int64_t type, i;
  float f;
  oxr_span s;
  oxr_initializer *t;
  struct oxr_graph *g;
  oxr_sparse *sparse;
  OXR_VECTOR(float) floats;
  oxr_integers ints;
  OXR_VECTOR(oxr_span) strings;
  OXR_VECTOR(oxr_initializer) tensors;
  OXR_VECTOR(struct oxr_graph) graphs;
  OXR_VECTOR(oxr_sparse) sparse_tensors;
} oxr_attribute;
typedef OXR_VECTOR(oxr_attribute) oxr_attributes;

typedef struct oxr_node {
  oxr_message message;
  const char *name, *op_type, *domain, *overload;
  oxr_names inputs, outputs;
  oxr_attributes attributes;
  oxr_entries metadata;
  /* Not in the file: in a flattened graph, where the node came from. */
  const struct oxr_origin *origin;
} oxr_node;
typedef OXR_VECTOR(oxr_node) oxr_nodes;

typedef struct oxr_graph {
  oxr_message message;
  const char *name;
  oxr_nodes nodes;
  OXR_VECTOR(oxr_initializer) initializers;
  OXR_VECTOR(oxr_sparse) sparse_initializers;
  oxr_value_infos inputs, outputs, value_infos;
} oxr_graph;

typedef struct oxr_function {
  oxr_message message;
  const char *name, *domain, *overload;
  oxr_names inputs, outputs, attributes;
  oxr_attributes defaults;
  oxr_nodes nodes;
  oxr_opsets opsets;
  oxr_value_infos value_infos;
} oxr_function;

typedef struct oxr_training {
  oxr_message message;
  oxr_graph *initialization, *algorithm;
} oxr_training;

typedef struct oxr_model_proto {
  oxr_message message;
  int64_t ir_version;
  const char *producer_name, *producer_version;
  oxr_graph *graph;
  oxr_opsets opsets;
  oxr_entries metadata;
  OXR_VECTOR(oxr_training) training;
  OXR_VECTOR(oxr_function) functions;
} oxr_model_proto;

extern const oxr_schema oxr_model_schema, oxr_initializer_schema, oxr_type_schema;

/* Drops every doc string and all metadata, where exporters record the author's paths. `proto` then
 * points to copies in `arena`; the messages that it pointed to are unchanged. */
OXR_RESULT oxr_strip_metadata(oxr_arena *arena, oxr_model_proto *proto);

/* Returns the domain, with "" for either spelling of ONNX's own. */
const char *oxr_domain(const char *domain);
/* Returns the highest version that is imported for the domain, or 0. */
int64_t oxr_opset_version(const oxr_opsets *opsets, const char *domain);
/* Returns the last value for this key, as ONNX and its runtime do; or NULL. */
const char *oxr_entry_value(const oxr_entries *entries, const char *key);
const oxr_attribute *oxr_find_attribute(const oxr_attributes *attributes, const char *name);
/* Returns "float", "ints", ...; NULL for a number that is no attribute type. */
const char *oxr_attribute_type_name(int64_t type);
int64_t oxr_int_attribute(const oxr_node *node, const char *name, int64_t fallback);
/* Whether the node's operator is one of the space-separated `op_types`, in any domain. */
bool oxr_node_is(const oxr_node *node, const char *op_types);
/* Returns the subgraph at `index` among the node's attributes; NULL past the last. */
oxr_graph *oxr_subgraph(const oxr_node *node, size_t index);
/* Returns the tensor type inside any optional; NULL for other types and for NULL. */
const oxr_tensor_type *oxr_declared_tensor(const oxr_type *type);
/* Returns the bytes that the tensor takes as raw data; 0 for strings and invalid shapes. */
size_t oxr_initializer_size(const oxr_initializer *initializer);
