#include "model/proto.h"

#include "base/text.h"
#include "tensor/tensor.h"

extern const oxr_schema oxr_graph_schema;

/* clang-format off */
OXR_SCHEMA(oxr_entry_schema, oxr_entry,
  OXR_ONE(oxr_entry, key, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_entry, value, 2, OXR_TEXT, NULL));

OXR_SCHEMA(oxr_opset_schema, oxr_opset,
  OXR_ONE(oxr_opset, domain, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_opset, version, 2, OXR_INT, NULL));

OXR_SCHEMA(oxr_initializer_schema, oxr_initializer,
  OXR_MANY(oxr_initializer, dims, 1, OXR_INT, NULL),
  OXR_ONE(oxr_initializer, dtype, 2, OXR_INT, NULL),
  OXR_ONE(oxr_initializer, name, 8, OXR_TEXT, NULL),
  OXR_ONE(oxr_initializer, raw_data, 9, OXR_BYTES, NULL),
  OXR_MANY(oxr_initializer, external_data, 13, OXR_MESSAGE, &oxr_entry_schema),
  OXR_ONE(oxr_initializer, is_external, 14, OXR_INT, NULL));

OXR_SCHEMA(oxr_sparse_schema, oxr_sparse,
  OXR_ONE(oxr_sparse, values, 1, OXR_MESSAGE, &oxr_initializer_schema),
  OXR_ONE(oxr_sparse, indices, 2, OXR_MESSAGE, &oxr_initializer_schema),
  OXR_MANY(oxr_sparse, dims, 3, OXR_INT, NULL));

OXR_SCHEMA(oxr_dim_schema, oxr_dim,
  OXR_ONE(oxr_dim, size, 1, OXR_INT, NULL),
  OXR_ONE(oxr_dim, symbol, 2, OXR_TEXT, NULL));

OXR_SCHEMA(oxr_shape_schema, oxr_declared_shape,
  OXR_MANY(oxr_declared_shape, dims, 1, OXR_MESSAGE, &oxr_dim_schema));

OXR_SCHEMA(oxr_tensor_type_schema, oxr_tensor_type,
  OXR_ONE(oxr_tensor_type, dtype, 1, OXR_INT, NULL),
  OXR_ONE(oxr_tensor_type, shape, 2, OXR_MESSAGE, &oxr_shape_schema));

OXR_SCHEMA(oxr_container_schema, oxr_container_type,
  OXR_ONE(oxr_container_type, item, 1, OXR_MESSAGE, &oxr_type_schema));

OXR_SCHEMA(oxr_map_type_schema, oxr_map_type,
  OXR_ONE(oxr_map_type, key, 1, OXR_INT, NULL),
  OXR_ONE(oxr_map_type, value, 2, OXR_MESSAGE, &oxr_type_schema));

OXR_SCHEMA(oxr_type_schema, oxr_type,
  OXR_ONE(oxr_type, tensor, 1, OXR_MESSAGE, &oxr_tensor_type_schema),
  OXR_ONE(oxr_type, sequence, 4, OXR_MESSAGE, &oxr_container_schema),
  OXR_ONE(oxr_type, map, 5, OXR_MESSAGE, &oxr_map_type_schema),
  OXR_ONE(oxr_type, sparse, 8, OXR_MESSAGE, &oxr_tensor_type_schema),
  OXR_ONE(oxr_type, optional, 9, OXR_MESSAGE, &oxr_container_schema));

OXR_SCHEMA(oxr_value_info_schema, oxr_value_info,
  OXR_ONE(oxr_value_info, name, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_value_info, type, 2, OXR_MESSAGE, &oxr_type_schema));

OXR_SCHEMA(oxr_attribute_schema, oxr_attribute,
  OXR_ONE(oxr_attribute, name, 1, OXR_TEXT, NULL),
  OXR_ONE(oxr_attribute, f, 2, OXR_FLOAT, NULL),
  OXR_ONE(oxr_attribute, i, 3, OXR_INT, NULL),
  OXR_ONE(oxr_attribute, s, 4, OXR_BYTES, NULL),
  OXR_ONE(oxr_attribute, t, 5, OXR_MESSAGE, &oxr_initializer_schema),
  OXR_ONE(oxr_attribute, g, 6, OXR_MESSAGE, &oxr_graph_schema),
  OXR_MANY(oxr_attribute, floats, 7, OXR_FLOAT, NULL),
  OXR_MANY(oxr_attribute, ints, 8, OXR_INT, NULL),
  OXR_MANY(oxr_attribute, strings, 9, OXR_BYTES, NULL),
  OXR_MANY(oxr_attribute, tensors, 10, OXR_MESSAGE, &oxr_initializer_schema),
  OXR_MANY(oxr_attribute, graphs, 11, OXR_MESSAGE, &oxr_graph_schema),
  OXR_ONE(oxr_attribute, type, 20, OXR_INT, NULL),
  OXR_ONE(oxr_attribute, refers_to, 21, OXR_TEXT, NULL),
  OXR_ONE(oxr_attribute, sparse, 22, OXR_MESSAGE, &oxr_sparse_schema),
  OXR_MANY(oxr_attribute, sparse_tensors, 23, OXR_MESSAGE, &oxr_sparse_schema));

OXR_SCHEMA(oxr_node_schema, oxr_node,
  OXR_MANY(oxr_node, inputs, 1, OXR_TEXT, NULL),
  OXR_MANY(oxr_node, outputs, 2, OXR_TEXT, NULL),
  OXR_ONE(oxr_node, name, 3, OXR_TEXT, NULL),
  OXR_ONE(oxr_node, op_type, 4, OXR_TEXT, NULL),
  OXR_MANY(oxr_node, attributes, 5, OXR_MESSAGE, &oxr_attribute_schema),
  OXR_ONE(oxr_node, domain, 7, OXR_TEXT, NULL),
  OXR_ONE(oxr_node, overload, 8, OXR_TEXT, NULL),
  OXR_MANY(oxr_node, metadata, 9, OXR_MESSAGE, &oxr_entry_schema));

OXR_SCHEMA(oxr_graph_schema, oxr_graph,
  OXR_MANY(oxr_graph, nodes, 1, OXR_MESSAGE, &oxr_node_schema),
  OXR_ONE(oxr_graph, name, 2, OXR_TEXT, NULL),
  OXR_MANY(oxr_graph, initializers, 5, OXR_MESSAGE, &oxr_initializer_schema),
  OXR_MANY(oxr_graph, inputs, 11, OXR_MESSAGE, &oxr_value_info_schema),
  OXR_MANY(oxr_graph, outputs, 12, OXR_MESSAGE, &oxr_value_info_schema),
  OXR_MANY(oxr_graph, value_infos, 13, OXR_MESSAGE, &oxr_value_info_schema),
  OXR_MANY(oxr_graph, sparse_initializers, 15, OXR_MESSAGE, &oxr_sparse_schema));

OXR_SCHEMA(oxr_function_schema, oxr_function,
  OXR_ONE(oxr_function, name, 1, OXR_TEXT, NULL),
  OXR_MANY(oxr_function, inputs, 4, OXR_TEXT, NULL),
  OXR_MANY(oxr_function, outputs, 5, OXR_TEXT, NULL),
  OXR_MANY(oxr_function, attributes, 6, OXR_TEXT, NULL),
  OXR_MANY(oxr_function, nodes, 7, OXR_MESSAGE, &oxr_node_schema),
  OXR_MANY(oxr_function, opsets, 9, OXR_MESSAGE, &oxr_opset_schema),
  OXR_ONE(oxr_function, domain, 10, OXR_TEXT, NULL),
  OXR_MANY(oxr_function, defaults, 11, OXR_MESSAGE, &oxr_attribute_schema),
  OXR_MANY(oxr_function, value_infos, 12, OXR_MESSAGE, &oxr_value_info_schema),
  OXR_ONE(oxr_function, overload, 13, OXR_TEXT, NULL));

OXR_SCHEMA(oxr_training_schema, oxr_training,
  OXR_ONE(oxr_training, initialization, 1, OXR_MESSAGE, &oxr_graph_schema),
  OXR_ONE(oxr_training, algorithm, 2, OXR_MESSAGE, &oxr_graph_schema));

OXR_SCHEMA(oxr_model_schema, oxr_model_proto,
  OXR_ONE(oxr_model_proto, ir_version, 1, OXR_INT, NULL),
  OXR_ONE(oxr_model_proto, producer_name, 2, OXR_TEXT, NULL),
  OXR_ONE(oxr_model_proto, producer_version, 3, OXR_TEXT, NULL),
  OXR_ONE(oxr_model_proto, graph, 7, OXR_MESSAGE, &oxr_graph_schema),
  OXR_MANY(oxr_model_proto, opsets, 8, OXR_MESSAGE, &oxr_opset_schema),
  OXR_MANY(oxr_model_proto, metadata, 14, OXR_MESSAGE, &oxr_entry_schema),
  OXR_MANY(oxr_model_proto, training, 20, OXR_MESSAGE, &oxr_training_schema),
  OXR_MANY(oxr_model_proto, functions, 25, OXR_MESSAGE, &oxr_function_schema));
/* clang-format on */

static const struct {
  const oxr_schema *schema;
  uint32_t doc_string, metadata;
} ANNOTATIONS[] = {{&oxr_model_schema, 6, 14},       {&oxr_graph_schema, 10, 16},
                   {&oxr_function_schema, 8, 14},    {&oxr_node_schema, 6, 9},
                   {&oxr_attribute_schema, 13},      {&oxr_value_info_schema, 3, 4},
                   {&oxr_initializer_schema, 12, 16}};

static bool is_annotation(const oxr_schema *schema, uint32_t number) {
  for (size_t i = 0; i < OXR_COUNT(ANNOTATIONS); i++)
    if (ANNOTATIONS[i].schema == schema)
      return number == ANNOTATIONS[i].doc_string || number == ANNOTATIONS[i].metadata;
  return false;
}

/* Strips a message's metadata. Other models may share the inner messages, so each is copied before
 * it is changed. */
static oxr_status strip(oxr_arena *arena, const oxr_schema *schema, oxr_message *message) {
  const oxr_message original = *message;
  *message = (oxr_message){.present = original.present};
  OXR_EACH (field, original.unknown)
    if (!is_annotation(schema, field->number)) OXR_PUSH(arena, message->unknown, *field);
  for (const oxr_field *field = schema->fields; field < schema->fields + schema->field_count;
       field++) {
    if (field->kind != OXR_MESSAGE) continue;
    oxr_vector inner = oxr_field_messages(field, message), copy = {0};
    size_t size = field->schema->size;
    if (inner.count && !is_annotation(schema, field->number)) {
      copy = (oxr_vector){oxr_copy_text(arena, inner.items, inner.count * size), inner.count,
                          inner.count};
      OXR_NEED(copy.items);
    }
    memcpy((char *)message + field->offset, &copy,
           field->repeated ? sizeof copy : sizeof copy.items);
    for (size_t i = 0; i < copy.count; i++)
      OXR_TRY(strip(arena, field->schema, (oxr_message *)((char *)copy.items + i * size)));
  }
  return OXR_OK;
}

oxr_status oxr_strip_metadata(oxr_arena *arena, oxr_model_proto *proto) {
  return strip(arena, &oxr_model_schema, &proto->message);
}

const char *oxr_domain(const char *domain) {
  return !domain || oxr_equal(domain, "ai.onnx") ? "" : domain;
}

int64_t oxr_opset_version(const oxr_opsets *opsets, const char *domain) {
  int64_t highest = 0;
  OXR_EACH (opset, *opsets)
    if (oxr_equal(oxr_domain(opset->domain), oxr_domain(domain)))
      highest = OXR_MAX(highest, opset->version);
  return highest;
}

const char *oxr_entry_value(const oxr_entries *entries, const char *key) {
  for (size_t i = entries->count; i-- > 0;)
    if (oxr_equal(entries->items[i].key, key)) return entries->items[i].value;
  return NULL;
}

const oxr_attribute *oxr_find_attribute(const oxr_attributes *attributes, const char *name) {
  OXR_EACH (attribute, *attributes)
    if (oxr_equal(attribute->name, name)) return attribute;
  return NULL;
}

const char *oxr_attribute_type_name(int64_t type) {
  static const char *const NAMES[] = {
      NULL,         "float",   "int",     "string", "tensor",        "graph",          "floats",
      "ints",       "strings", "tensors", "graphs", "sparse_tensor", "sparse_tensors", "type_proto",
      "type_protos"};
  return (uint64_t)type < OXR_COUNT(NAMES) ? NAMES[type] : NULL;
}

int64_t oxr_int_attribute(const oxr_node *node, const char *name, int64_t fallback) {
  const oxr_attribute *attribute = oxr_find_attribute(&node->attributes, name);
  return attribute ? attribute->i : fallback;
}

bool oxr_node_is(const oxr_node *node, const char *op_types) {
  return oxr_among(node->op_type, op_types);
}

oxr_graph *oxr_subgraph(const oxr_node *node, size_t index) {
  OXR_EACH (attribute, node->attributes) {
    if (attribute->g && index-- == 0) return attribute->g;
    if (index < attribute->graphs.count) return &attribute->graphs.items[index];
    index -= attribute->graphs.count;
  }
  return NULL;
}

const oxr_tensor_type *oxr_declared_tensor(const oxr_type *type) {
  if (type && type->optional) type = type->optional->item;
  return type ? type->tensor : NULL;
}

size_t oxr_initializer_size(const oxr_initializer *initializer) {
  size_t count;
  oxr_shape shape = {initializer->dims.count, initializer->dims.items};
  if (!oxr_dtype_of(initializer->dtype)->bits || !oxr_shape_count(shape, &count)) return 0;
  return oxr_packed_size((oxr_dtype)initializer->dtype, count);
}
