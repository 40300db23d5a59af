/* The model in ONNX's textual syntax, for onnx.parser to read back. */
#include "report/formats.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

/* Numbers of fields that the library's structs leave unknown. */
enum { MODEL_DOMAIN = 4, MODEL_VERSION = 5, MODEL_DOC = 6, FUNCTION_DOC = 8, OPAQUE_TYPE = 7 };
enum { ATTRIBUTE_TYPE = 14, ATTRIBUTE_TYPES = 15 };

/* Finding the shortest digits is slow, and matters only where a person reads the numbers. */
enum { READ_BY_PEOPLE = 64 };

static void add_graph(const oxr_printing *self, const oxr_graph *graph, int indent);

static oxr_span span_of(const char *string) {
  return (oxr_span){(const uint8_t *)string, string ? strlen(string) : 0};
}

/* The syntax has no escape for a control character, so one comes back as the text \xNN. */
static void add_string(oxr_text *text, oxr_span string) {
  oxr_text_add(text, "\"");
  for (size_t at = 0; at < string.size;) {
    const char *next = (const char *)string.data + at;
    size_t length =
        *next == '\n' || *next == '\t' ? 1 : oxr_printable_length(next, string.size - at);
    if (*next == '"' || *next == '\\') oxr_text_add(text, "\\");
    if (!length) oxr_text_add(text, "\\\\x%02x", (uint8_t)*next);
    oxr_text_bytes(text, next, length);
    at += OXR_MAX(length, 1);
  }
  oxr_text_add(text, "\"");
}

static bool is_plain(const char *name) {
  static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  if (oxr_blank(name) || isdigit((unsigned char)*name) || name[strspn(name, LETTERS)]) return false;
  for (int dtype = 0; dtype < OXR_DTYPE_COUNT; dtype++)
    if (*name == *oxr_proto_type_name(dtype) && oxr_equal(name, oxr_proto_type_name(dtype)))
      return false;
  return !oxr_among(name, "seq map optional sparse_tensor opaque");
}

static void add_name(oxr_text *text, const char *name) {
  if (is_plain(name))
    oxr_text_bytes(text, name, strlen(name));
  else
    add_string(text, span_of(name));
}

static void add_names(oxr_text *text, const oxr_names *names) {
  OXR_EACH (name, *names) {
    if (name != names->items) oxr_text_add(text, ", ");
    add_name(text, *name);
  }
}

/* Empty brackets are an unknown rank, and none a scalar. */
static void add_tensor_type(oxr_text *text, const oxr_tensor_type *type) {
  oxr_text_add(text, "%s%s", oxr_proto_type_name(type->dtype), type->shape ? "" : "[]");
  if (!type->shape || !type->shape->dims.count) return;
  OXR_EACH (dim, type->shape->dims) {
    oxr_text_add(text, dim == type->shape->dims.items ? "[" : ",");
    if (dim->message.present & OXR_DIM_HAS_SIZE)
      oxr_text_add(text, "%" PRId64, dim->size);
    else if (dim->symbol)
      add_name(text, dim->symbol);
    else
      oxr_text_add(text, "?");
  }
  oxr_text_add(text, "]");
}

/* False if there is no type to write. */
static bool add_type(oxr_text *text, const oxr_type *type) {
  const oxr_raw_field *opaque = type ? oxr_unknown_field(&type->message, OPAQUE_TYPE) : NULL;
  if (type && type->tensor) {
    add_tensor_type(text, type->tensor);
    return true;
  }
  if (type && type->sparse) {
    oxr_text_add(text, "sparse_tensor(");
    add_tensor_type(text, type->sparse);
  } else if (type && (type->sequence || type->optional)) {
    oxr_text_add(text, type->sequence ? "seq(" : "optional(");
    add_type(text, (type->sequence ? type->sequence : type->optional)->item);
  } else if (type && type->map) {
    oxr_text_add(text, "map(%s, ", oxr_proto_type_name(type->map->key));
    add_type(text, type->map->value);
  } else if (opaque) {
    oxr_text_add(text, "opaque(");
    oxr_span rest = opaque->payload;
    for (oxr_raw_field part; oxr_take_field(&rest, &part);) {
      add_string(text, part.payload);
      if (part.number == 1) oxr_text_add(text, ", ");
    }
  } else {
    return false;
  }
  oxr_text_add(text, ")");
  return true;
}

static void add_real(oxr_text *text, double number, bool single, size_t among) {
  if (isnan(number))
    oxr_text_add(text, "nan");
  else if (among <= READ_BY_PEOPLE)
    oxr_text_number(text, number, single);
  else
    oxr_text_digits(text, number, single ? 9 : 17);
}

/* Elements are written as TensorProto's typed fields hold them: narrow floats as bit patterns, and
 * those of 4 or 2 bits as whole bytes. */
static void add_elements(oxr_text *text, const oxr_tensor *tensor) {
  const oxr_dtype_facts *type = oxr_dtype_of(tensor->dtype);
  bool complex = type->family == OXR_FAMILY_COMPLEX, packed = type->bits && type->bits <= 4;
  int bits = packed ? 8 : type->bits >> complex;
  size_t count = packed ? tensor->size : tensor->count << complex, offset = 0;
  oxr_text_add(text, "{");
  for (size_t i = 0; i < count && !text->status; i++) {
    if (i) oxr_text_bytes(text, ", ", 2);
    if (tensor->dtype == OXR_STRING) {
      add_string(text, oxr_tensor_next_string(tensor, &offset));
    } else if (type->mantissa && bits >= 32) {
      double number;
      oxr_decode(bits == 32 ? OXR_FLOAT32 : OXR_FLOAT64, tensor->data, i, 1, &number);
      add_real(text, number, bits == 32, count);
    } else if (type->family == OXR_FAMILY_SIGNED && !packed) {
      oxr_text_add(text, "%" PRId64,
                   (int64_t)(oxr_load_bits(tensor->data, bits, i) << (64 - bits)) >> (64 - bits));
    } else {
      oxr_text_add(text, "%" PRIu64, oxr_load_bits(tensor->data, bits, i));
    }
  }
  oxr_text_add(text, "}");
  oxr_storage_evict(tensor->storage, tensor->data, tensor->size);
}

static void add_entries(oxr_text *text, const oxr_entries *entries) {
  oxr_text_add(text, "[");
  OXR_EACH (entry, *entries) {
    if (entry != entries->items) oxr_text_add(text, ", ");
    add_string(text, span_of(entry->key));
    oxr_text_add(text, ": ");
    add_string(text, span_of(entry->value));
  }
  oxr_text_add(text, "]");
}

/* The syntax has no sparse tensors, so they are written dense. */
static void add_weight(const oxr_printing *self, oxr_symbol weight) {
  oxr_text *text = self->text;
  oxr_layout layout = oxr_weight_layout(&weight);
  oxr_text_add(text, "%s", oxr_proto_type_name(layout.dtype));
  for (size_t i = 0; i < layout.shape.rank; i++)
    oxr_text_add(text, "%s%" PRId64, i ? "," : "[", layout.shape.dims[i]);
  oxr_text_add(text, layout.shape.rank ? "] " : " ");
  if (weight.name) add_name(text, weight.name);
  oxr_text_add(text, weight.name ? " = " : "= ");
  if (weight.initializer && weight.initializer->is_external) {
    add_entries(text, &weight.initializer->external_data);
    return;
  }
  oxr_tensor *tensor = NULL;
  if (!text->status) text->status = oxr_weight_tensor(self->model, &weight, &tensor, self->error);
  if (tensor) add_elements(text, tensor);
  oxr_tensor_release(tensor);
}

static void add_serialized_type(const oxr_printing *self, oxr_span bytes) {
  oxr_type type = {0};
  if (!self->text->status)
    self->text->status =
        oxr_blame(oxr_message_read(self->text->arena, &oxr_type_schema, bytes, &type, self->error),
                  self->error, self->model->label);
  if (!self->text->status && !add_type(self->text, &type)) oxr_text_add(self->text, "undefined[]");
}

static void separate(oxr_text *text, size_t *count, const char *opening, const char *separator) {
  oxr_text_add(text, "%s", (*count)++ ? separator : opening);
}

static void add_list(const oxr_printing *self, const oxr_attribute *attribute, int indent) {
  oxr_text *text = self->text;
  size_t count = 0;
  OXR_EACH (number, attribute->ints) {
    separate(text, &count, "[", ", ");
    oxr_text_add(text, "%" PRId64, *number);
  }
  OXR_EACH (number, attribute->floats) {
    separate(text, &count, "[", ", ");
    add_real(text, *number, true, attribute->floats.count);
  }
  OXR_EACH (string, attribute->strings) {
    separate(text, &count, "[", ", ");
    add_string(text, *string);
  }
  OXR_EACH (tensor, attribute->tensors) {
    separate(text, &count, "[", ", ");
    add_weight(self, (oxr_symbol){.initializer = tensor});
  }
  OXR_EACH (graph, attribute->graphs) {
    separate(text, &count, "[body", ", body");
    add_graph(self, graph, indent + 2);
  }
  OXR_EACH (field, attribute->message.unknown) {
    if (field->number != ATTRIBUTE_TYPES) continue;
    separate(text, &count, "[", ", ");
    add_serialized_type(self, field->payload);
  }
  oxr_text_add(text, count ? "]" : "[]");
}

static void add_attribute(const oxr_printing *self, const oxr_attribute *attribute, int indent) {
  oxr_text *text = self->text;
  const char *type = attribute->sparse ? "tensor" : oxr_attribute_type_name(attribute->type);
  const oxr_raw_field *serialized = oxr_unknown_field(&attribute->message, ATTRIBUTE_TYPE);
  add_name(text, attribute->name);
  if (type) oxr_text_add(text, ": %s", type);
  oxr_text_add(text, " = ");
  if (!oxr_blank(attribute->refers_to)) {
    oxr_text_add(text, "@");
    add_name(text, attribute->refers_to);
  } else if (attribute->t || attribute->sparse) {
    const char *name = attribute->t && is_plain(attribute->t->name) ? attribute->t->name : NULL;
    add_weight(self, (oxr_symbol){name, .initializer = attribute->t, .sparse = attribute->sparse});
  } else if (attribute->g) {
    /* Here a name cannot be quoted, nor start as "inf" and "nan" do. */
    const char *name = attribute->g->name;
    bool usable =
        is_plain(name) && !oxr_starts_any_case(name, "inf") && !oxr_starts_any_case(name, "nan");
    oxr_text_add(text, "%s", usable ? name : "body");
    add_graph(self, attribute->g, indent + 2);
  } else if (serialized) {
    add_serialized_type(self, serialized->payload);
  } else if (attribute->type == OXR_ATTRIBUTE_FLOAT) {
    add_real(text, attribute->f, true, 1);
  } else if (attribute->type == OXR_ATTRIBUTE_INT) {
    oxr_text_add(text, "%" PRId64, attribute->i);
  } else if (attribute->type == OXR_ATTRIBUTE_STRING) {
    add_string(text, attribute->s);
  } else {
    add_list(self, attribute, indent);
  }
}

static void add_node(const oxr_printing *self, const oxr_node *node, int indent) {
  oxr_text *text = self->text;
  oxr_text_add(text, "%*s%s", indent, "", oxr_blank(node->name) ? "" : "[");
  if (!oxr_blank(node->name)) add_name(text, node->name);
  if (!oxr_blank(node->name)) oxr_text_add(text, "] ");
  add_names(text, &node->outputs);
  oxr_text_add(text, " = ");
  for (const char *part = node->domain; !oxr_blank(part);) {
    size_t size = strcspn(part, ".");
    add_name(text, oxr_copy_text(text->arena, part, size));
    oxr_text_add(text, ".");
    part += size + (part[size] == '.');
  }
  add_name(text, node->op_type);
  if (!oxr_blank(node->overload)) oxr_text_add(text, ":");
  if (!oxr_blank(node->overload)) add_name(text, node->overload);
  size_t count = 0;
  OXR_EACH (attribute, node->attributes) {
    separate(text, &count, " <", ", ");
    add_attribute(self, attribute, indent);
  }
  oxr_text_add(text, count ? "> (" : " (");
  add_names(text, &node->inputs);
  oxr_text_add(text, ")\n");
}

static void add_declaration(oxr_text *text, const oxr_value_info *info) {
  if (add_type(text, info->type)) oxr_text_add(text, " ");
  add_name(text, info->name);
}

static void start_local(oxr_text *text, size_t *count, int indent) {
  separate(text, count, " <\n", ",\n");
  oxr_text_add(text, "%*s", indent + 2, "");
}

/* The weights, the declared types and the nodes. */
static void add_body(const oxr_printing *self, const oxr_graph *graph, int indent) {
  oxr_text *text = self->text;
  size_t count = 0;
  OXR_EACH (tensor, graph->initializers) {
    start_local(text, &count, indent);
    add_weight(self, (oxr_symbol){tensor->name ? tensor->name : "", .initializer = tensor});
  }
  OXR_EACH (sparse, graph->sparse_initializers) {
    const char *name = sparse->values ? sparse->values->name : NULL;
    start_local(text, &count, indent);
    add_weight(self, (oxr_symbol){name ? name : "", .sparse = sparse});
  }
  OXR_EACH (info, graph->value_infos) {
    start_local(text, &count, indent);
    add_declaration(text, info);
  }
  if (count) oxr_text_add(text, "\n%*s>", indent, "");
  oxr_text_add(text, " {\n");
  OXR_EACH (node, graph->nodes) add_node(self, node, indent + 2);
  oxr_text_add(text, "%*s}", indent, "");
}

/* All but the name. */
static void add_graph(const oxr_printing *self, const oxr_graph *graph, int indent) {
  for (int side = 0; side < 2; side++) {
    const oxr_value_infos *infos = side ? &graph->outputs : &graph->inputs;
    oxr_text_add(self->text, side ? ") => (" : " (");
    OXR_EACH (info, *infos) {
      if (info != infos->items) oxr_text_add(self->text, ", ");
      add_declaration(self->text, info);
    }
  }
  oxr_text_add(self->text, ")");
  add_body(self, graph, indent);
}

static void add_opsets(oxr_text *text, const oxr_opsets *opsets) {
  oxr_text_add(text, "<\n  opset_import: [");
  OXR_EACH (opset, *opsets) {
    if (opset != opsets->items) oxr_text_add(text, ", ");
    add_string(text, span_of(opset->domain));
    oxr_text_add(text, ": %" PRId64, opset->version);
  }
  oxr_text_add(text, "]");
}

static void add_property(oxr_text *text, const char *key, oxr_span value) {
  if (!value.data) return;
  oxr_text_add(text, ",\n  %s: ", key);
  add_string(text, value);
}

static oxr_span unknown_bytes(const oxr_message *message, uint32_t number) {
  const oxr_raw_field *field = oxr_unknown_field(message, number);
  return field ? field->payload : (oxr_span){0};
}

static void add_function(const oxr_printing *self, const oxr_function *function) {
  oxr_text *text = self->text;
  add_opsets(text, &function->opsets);
  add_property(text, "domain", span_of(function->domain));
  add_property(text, "overload", span_of(function->overload));
  add_property(text, "doc_string", unknown_bytes(&function->message, FUNCTION_DOC));
  oxr_text_add(text, "\n>\n");
  add_name(text, function->name);
  size_t count = function->attributes.count;
  if (count) oxr_text_add(text, " <");
  add_names(text, &function->attributes);
  OXR_EACH (attribute, function->defaults) {
    separate(text, &count, " <", ", ");
    add_attribute(self, attribute, 0);
  }
  oxr_text_add(text, count ? "> (" : " (");
  add_names(text, &function->inputs);
  oxr_text_add(text, ") => (");
  add_names(text, &function->outputs);
  oxr_text_add(text, ")");
  add_body(self, &(oxr_graph){.nodes = function->nodes, .value_infos = function->value_infos}, 0);
}

oxr_status oxr_print_syntax(const oxr_printing *printing) {
  oxr_text *text = printing->text;
  const oxr_model_proto *proto = &printing->model->proto;
  add_opsets(text, &proto->opsets);
  oxr_text_add(text, ",\n  ir_version: %" PRId64, proto->ir_version);
  add_property(text, "producer_name", span_of(proto->producer_name));
  add_property(text, "producer_version", span_of(proto->producer_version));
  add_property(text, "domain", unknown_bytes(&proto->message, MODEL_DOMAIN));
  add_property(text, "doc_string", unknown_bytes(&proto->message, MODEL_DOC));
  oxr_span version = unknown_bytes(&proto->message, MODEL_VERSION);
  uint64_t number;
  if (oxr_take_varint(&version, &number))
    oxr_text_add(text, ",\n  model_version: %" PRId64, (int64_t)number);
  if (proto->metadata.count) {
    oxr_text_add(text, ",\n  metadata_props: ");
    add_entries(text, &proto->metadata);
  }
  oxr_text_add(text, "\n>\n");
  add_name(text, proto->graph->name);
  add_graph(printing, proto->graph, 0);
  OXR_EACH (function, proto->functions) {
    oxr_text_add(text, "\n\n");
    add_function(printing, function);
  }
  oxr_text_add(text, "\n");
  return OXR_OK;
}
