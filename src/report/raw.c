/* The file's own bytes in protobuf's text format, as Python's str(model) has them. */
#include "report/formats.h"

#include <inttypes.h>
#include <math.h>

/* What a field holds: a kind of scalar, or one of the messages. */
typedef enum content {
  SIGNED,
  UNSIGNED,
  FLOAT,
  DOUBLE,
  TEXT,
  BYTES,
  ATTRIBUTE_TYPE,
  DATA_LOCATION,
  MODEL,
  GRAPH,
  NODE,
  ATTRIBUTE,
  VALUE_INFO,
  TENSOR,
  SEGMENT,
  SPARSE,
  TYPE,
  TENSOR_TYPE,
  CONTAINER,
  MAP,
  OPAQUE,
  SHAPE,
  DIMENSION,
  ENTRY,
  OPSET,
  FUNCTION,
  TRAINING,
  ANNOTATION,
  DEVICES,
  NODE_DEVICES,
  SHARDING,
  GROUP_ENTRY,
  SHARDED_DIM,
  SIMPLE_SHARDING
} content;

typedef struct named_field {
  uint32_t number;
  content holds;
  const char *name;
} named_field;

#define FIELDS(...)                                                                                \
  (const named_field[]) {                                                                          \
    __VA_ARGS__, { 0 }                                                                             \
  }

/* clang-format off */
static const named_field *const MESSAGES[] = {
  [MODEL] = FIELDS({1, SIGNED, "ir_version"}, {2, TEXT, "producer_name"},
    {3, TEXT, "producer_version"}, {4, TEXT, "domain"}, {5, SIGNED, "model_version"},
    {6, TEXT, "doc_string"}, {7, GRAPH, "graph"}, {8, OPSET, "opset_import"},
    {14, ENTRY, "metadata_props"}, {20, TRAINING, "training_info"}, {25, FUNCTION, "functions"},
    {26, DEVICES, "configuration"}),
  [GRAPH] = FIELDS({1, NODE, "node"}, {2, TEXT, "name"}, {5, TENSOR, "initializer"},
    {10, TEXT, "doc_string"}, {11, VALUE_INFO, "input"}, {12, VALUE_INFO, "output"},
    {13, VALUE_INFO, "value_info"}, {14, ANNOTATION, "quantization_annotation"},
    {15, SPARSE, "sparse_initializer"}, {16, ENTRY, "metadata_props"}),
  [NODE] = FIELDS({1, TEXT, "input"}, {2, TEXT, "output"}, {3, TEXT, "name"}, {4, TEXT, "op_type"},
    {5, ATTRIBUTE, "attribute"}, {6, TEXT, "doc_string"}, {7, TEXT, "domain"},
    {8, TEXT, "overload"}, {9, ENTRY, "metadata_props"},
    {10, NODE_DEVICES, "device_configurations"}),
  [ATTRIBUTE] = FIELDS({1, TEXT, "name"}, {2, FLOAT, "f"}, {3, SIGNED, "i"}, {4, BYTES, "s"},
    {5, TENSOR, "t"}, {6, GRAPH, "g"}, {7, FLOAT, "floats"}, {8, SIGNED, "ints"},
    {9, BYTES, "strings"}, {10, TENSOR, "tensors"}, {11, GRAPH, "graphs"},
    {13, TEXT, "doc_string"}, {14, TYPE, "tp"}, {15, TYPE, "type_protos"},
    {20, ATTRIBUTE_TYPE, "type"}, {21, TEXT, "ref_attr_name"}, {22, SPARSE, "sparse_tensor"},
    {23, SPARSE, "sparse_tensors"}),
  [VALUE_INFO] = FIELDS({1, TEXT, "name"}, {2, TYPE, "type"}, {3, TEXT, "doc_string"},
    {4, ENTRY, "metadata_props"}),
  [TENSOR] = FIELDS({1, SIGNED, "dims"}, {2, SIGNED, "data_type"}, {3, SEGMENT, "segment"},
    {4, FLOAT, "float_data"}, {5, SIGNED, "int32_data"}, {6, BYTES, "string_data"},
    {7, SIGNED, "int64_data"}, {8, TEXT, "name"}, {9, BYTES, "raw_data"},
    {10, DOUBLE, "double_data"}, {11, UNSIGNED, "uint64_data"}, {12, TEXT, "doc_string"},
    {13, ENTRY, "external_data"}, {14, DATA_LOCATION, "data_location"},
    {16, ENTRY, "metadata_props"}),
  [SEGMENT] = FIELDS({1, SIGNED, "begin"}, {2, SIGNED, "end"}),
  [SPARSE] = FIELDS({1, TENSOR, "values"}, {2, TENSOR, "indices"}, {3, SIGNED, "dims"}),
  [TYPE] = FIELDS({1, TENSOR_TYPE, "tensor_type"}, {4, CONTAINER, "sequence_type"},
    {5, MAP, "map_type"}, {6, TEXT, "denotation"}, {7, OPAQUE, "opaque_type"},
    {8, TENSOR_TYPE, "sparse_tensor_type"}, {9, CONTAINER, "optional_type"}),
  [TENSOR_TYPE] = FIELDS({1, SIGNED, "elem_type"}, {2, SHAPE, "shape"}),
  [CONTAINER] = FIELDS({1, TYPE, "elem_type"}),
  [MAP] = FIELDS({1, SIGNED, "key_type"}, {2, TYPE, "value_type"}),
  [OPAQUE] = FIELDS({1, TEXT, "domain"}, {2, TEXT, "name"}),
  [SHAPE] = FIELDS({1, DIMENSION, "dim"}),
  [DIMENSION] = FIELDS({1, SIGNED, "dim_value"}, {2, TEXT, "dim_param"}, {3, TEXT, "denotation"}),
  [ENTRY] = FIELDS({1, TEXT, "key"}, {2, TEXT, "value"}),
  [OPSET] = FIELDS({1, TEXT, "domain"}, {2, SIGNED, "version"}),
  [FUNCTION] = FIELDS({1, TEXT, "name"}, {4, TEXT, "input"}, {5, TEXT, "output"},
    {6, TEXT, "attribute"}, {7, NODE, "node"}, {8, TEXT, "doc_string"}, {9, OPSET, "opset_import"},
    {10, TEXT, "domain"}, {11, ATTRIBUTE, "attribute_proto"}, {12, VALUE_INFO, "value_info"},
    {13, TEXT, "overload"}, {14, ENTRY, "metadata_props"}),
  [TRAINING] = FIELDS({1, GRAPH, "initialization"}, {2, GRAPH, "algorithm"},
    {3, ENTRY, "initialization_binding"}, {4, ENTRY, "update_binding"}),
  [ANNOTATION] = FIELDS({1, TEXT, "tensor_name"}, {2, ENTRY, "quant_parameter_tensor_names"}),
  [DEVICES] = FIELDS({1, TEXT, "name"}, {2, SIGNED, "num_devices"}, {3, TEXT, "device"}),
  [NODE_DEVICES] = FIELDS({1, TEXT, "configuration_id"}, {2, SHARDING, "sharding_spec"},
    {3, SIGNED, "pipeline_stage"}),
  [SHARDING] = FIELDS({1, TEXT, "tensor_name"}, {2, SIGNED, "device"},
    {3, GROUP_ENTRY, "index_to_device_group_map"}, {4, SHARDED_DIM, "sharded_dim"}),
  [GROUP_ENTRY] = FIELDS({1, SIGNED, "key"}, {2, SIGNED, "value"}),
  [SHARDED_DIM] = FIELDS({1, SIGNED, "axis"}, {2, SIMPLE_SHARDING, "simple_sharding"}),
  [SIMPLE_SHARDING] = FIELDS({1, SIGNED, "dim_value"}, {2, TEXT, "dim_param"},
    {3, SIGNED, "num_shards"}),
};
/* clang-format on */

/* As deep as the reader goes; it does not look into every field. */
enum { DEEPEST_INDENT = 2 * 200, LONGEST_ESCAPE = 4 };

static size_t escape(uint8_t byte, char *room) {
  static const char MEANINGS[] = "\n\r\t\"'\\", LETTERS[] = "nrt\"'\\";
  const char *known = byte ? strchr(MEANINGS, byte) : NULL;
  bool plain = !known && byte >= ' ' && byte < 0x7f;
  room[0] = (char)(plain ? byte : '\\');
  room[1] = (char)(known ? LETTERS[known - MEANINGS] : '0' + (byte >> 6));
  room[2] = (char)('0' + (byte >> 3 & 7));
  room[3] = (char)('0' + (byte & 7));
  return plain ? 1 : known ? 2 : LONGEST_ESCAPE;
}

static void add_quoted(oxr_text *text, oxr_span bytes, bool is_text) {
  char piece[4096] = {'"'};
  size_t size = 1;
  for (size_t at = 0; at < bytes.size && !text->status;) {
    size_t length =
        is_text ? oxr_printable_length((const char *)bytes.data + at, bytes.size - at) : 0;
    if (length > 1) memcpy(piece + size, bytes.data + at, length);
    size += length > 1 ? length : escape(bytes.data[at], piece + size);
    at += OXR_MAX(length, 1);
    if (size + LONGEST_ESCAPE <= sizeof piece) continue;
    oxr_text_bytes(text, piece, size);
    size = 0;
  }
  oxr_text_bytes(text, piece, size);
  oxr_text_add(text, "\"\n");
}

static void add_integer(oxr_text *text, content holds, uint64_t value) {
  if (holds == ATTRIBUTE_TYPE && oxr_attribute_type_name((int64_t)value))
    oxr_text_upper(text, oxr_attribute_type_name((int64_t)value));
  else if (holds == DATA_LOCATION && value < 2)
    oxr_text_add(text, value ? "EXTERNAL" : "DEFAULT");
  else if (holds == UNSIGNED)
    oxr_text_add(text, "%" PRIu64, value);
  else
    oxr_text_add(text, "%" PRId64, (int64_t)value);
}

/* One number, or all those of a packed list. */
static void add_numbers(oxr_text *text, const named_field *field, oxr_span bytes, int indent) {
  size_t width = field->holds == FLOAT ? 4 : field->holds == DOUBLE ? 8 : 0;
  for (uint64_t value;
       !text->status && (width ? bytes.size >= width : oxr_take_varint(&bytes, &value));) {
    oxr_text_add(text, "%*s%s: ", indent, "", field->name);
    if (width) {
      double number;
      oxr_decode(width == 4 ? OXR_FLOAT32 : OXR_FLOAT64, bytes.data, 0, 1, &number);
      oxr_text_number(text, isnan(number) ? NAN : number, width == 4);
      bytes = (oxr_span){bytes.data + width, bytes.size - width};
    } else {
      add_integer(text, field->holds, value);
    }
    oxr_text_add(text, "\n");
  }
}

static void add_message(const oxr_printing *self, content message, oxr_span bytes, int indent) {
  oxr_text *text = self->text;
  for (oxr_raw_field raw; !text->status && oxr_take_field(&bytes, &raw);) {
    const named_field *field = MESSAGES[message];
    while (field->name && field->number != raw.number) field++;
    bool delimited = field->holds == TEXT || field->holds == BYTES || field->holds >= MODEL;
    if (!field->name || (delimited && raw.wire != OXR_WIRE_BYTES) || indent > DEEPEST_INDENT) {
      oxr_text_add(text, "%*s# unknown field %u, of %zu byte%s\n", indent, "", raw.number,
                   raw.payload.size, oxr_plural(raw.payload.size));
    } else if (field->holds >= MODEL) {
      oxr_text_add(text, "%*s%s {\n", indent, "", field->name);
      add_message(self, field->holds, raw.payload, indent + 2);
      oxr_text_add(text, "%*s}\n", indent, "");
    } else if (delimited) {
      oxr_text_add(text, "%*s%s: ", indent, "", field->name);
      add_quoted(text, raw.payload, field->holds == TEXT);
      oxr_storage_evict(self->model->storage, raw.payload.data, raw.payload.size);
    } else {
      add_numbers(text, field, raw.payload, indent);
    }
  }
}

oxr_status oxr_print_raw(const oxr_printing *printing) {
  add_message(printing, MODEL, oxr_storage_span(printing->model->storage), 0);
  return OXR_OK;
}
