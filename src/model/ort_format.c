/* An .ort file, as a model of one node that only ONNX Runtime can run. Just its interface
 * and its op types are read. */
#include "format/flatbuffer.h"
#include "model/model.h"

/* The fields of the format's tables. */
enum { SESSION_MODEL = 1, MODEL_GRAPH = 7 };
enum {
  GRAPH_INITIALIZERS = 0,
  GRAPH_VALUES = 1,
  GRAPH_NODES = 2,
  GRAPH_INPUTS = 5,
  GRAPH_OUTPUTS = 6
};
enum {
  NAME = 0,
  VALUE_TYPE = 2,
  TYPE_KIND = 1,
  TYPE_DETAILS = 2,
  TENSOR_DTYPE = 0,
  TENSOR_SHAPE = 1
};
enum { NODE_OP_TYPE = 5 };
enum { DIM_KIND = 0, DIM_SIZE = 1, DIM_SYMBOL = 2 };
enum { IS_TENSOR = 1, HAS_SIZE = 1 };
/* Items may share their bytes, so a small file could otherwise take much time and memory. */
enum { MOST_VALUES = 4096, LONGEST_NAME = 4096, MOST_SEARCHED = 1 << 28 };
enum { MOST_OPERATORS = 256, LONGEST_OP_TYPE = 64 };

static const char *copy(oxr_arena *arena, oxr_flat_item string) {
  oxr_span text = oxr_flat_string(string);
  return oxr_copy_text(arena, text.data, OXR_MIN(text.size, LONGEST_NAME));
}

static oxr_flat_item find_named(oxr_flat_item tables, const char *name) {
  size_t length = strlen(name);
  for (size_t i = 0; i < oxr_flat_count(tables); i++) {
    oxr_flat_item table = oxr_flat_element(tables, i);
    oxr_span own = oxr_flat_string(oxr_flat_field(table, NAME));
    if (own.size == length && memcmp(own.data, name, length) == 0) return table;
  }
  return (oxr_flat_item){tables.bytes};
}

static oxr_status read_type(oxr_arena *arena, oxr_flat_item stored, oxr_type **type) {
  if (oxr_flat_number(stored, TYPE_KIND, 1) != IS_TENSOR) return OXR_OK;
  const oxr_flat_item details = oxr_flat_field(stored, TYPE_DETAILS),
                      shape = oxr_flat_field(details, TENSOR_SHAPE),
                      dims = oxr_flat_field(shape, 0);
  OXR_NEW(arena, *type, 1);
  OXR_NEW(arena, (*type)->tensor, 1);
  oxr_tensor_type *tensor = (*type)->tensor;
  tensor->dtype = (int64_t)oxr_flat_number(details, TENSOR_DTYPE, 4);
  if (!shape.at || oxr_flat_count(dims) > OXR_MAX_RANK) return OXR_OK;
  OXR_NEW(arena, tensor->shape, 1);
  for (size_t i = 0; i < oxr_flat_count(dims); i++) {
    const oxr_flat_item value = oxr_flat_field(oxr_flat_element(dims, i), 0);
    oxr_dim dim = {.size = (int64_t)oxr_flat_number(value, DIM_SIZE, 8)};
    if (oxr_flat_number(value, DIM_KIND, 1) == HAS_SIZE)
      dim.message.present = OXR_DIM_HAS_SIZE;
    else
      OXR_NEED(dim.symbol = copy(arena, oxr_flat_field(value, DIM_SYMBOL)));
    OXR_PUSH(arena, tensor->shape->dims, dim);
  }
  return OXR_OK;
}

static oxr_status read_interface(oxr_arena *arena, oxr_flat_item graph, size_t field,
                                 oxr_value_infos *infos, oxr_names *names) {
  const oxr_flat_item listed = oxr_flat_field(graph, field),
                      values = oxr_flat_field(graph, GRAPH_VALUES),
                      weights = oxr_flat_field(graph, GRAPH_INITIALIZERS);
  size_t count = oxr_flat_count(listed);
  if (count > MOST_VALUES ||
      count * (oxr_flat_count(values) + oxr_flat_count(weights)) > MOST_SEARCHED)
    return OXR_LIMIT;
  for (size_t i = 0; i < count; i++) {
    oxr_value_info info = {.name = copy(arena, oxr_flat_element(listed, i))};
    OXR_NEED(info.name);
    if (field == GRAPH_INPUTS && find_named(weights, info.name).at) continue;
    OXR_TRY(
        read_type(arena, oxr_flat_field(find_named(values, info.name), VALUE_TYPE), &info.type));
    OXR_PUSH(arena, *infos, info);
    OXR_PUSH(arena, *names, info.name);
  }
  return OXR_OK;
}

static oxr_status read_operators(oxr_model *model, oxr_flat_item nodes) {
  for (size_t i = 0; i < oxr_flat_count(nodes) && model->operators.count < MOST_OPERATORS; i++) {
    char op_type[LONGEST_OP_TYPE + 1] = "";
    const oxr_span text = oxr_flat_string(oxr_flat_field(oxr_flat_element(nodes, i), NODE_OP_TYPE));
    if (text.size) memcpy(op_type, text.data, OXR_MIN(text.size, LONGEST_OP_TYPE));
    OXR_TRY(oxr_names_add_once(&model->arena, &model->operators, op_type));
  }
  return OXR_OK;
}

bool oxr_is_ort_format(oxr_span bytes) {
  return bytes.size > 8 && memcmp(bytes.data + 4, "ORTM", 4) == 0;
}

oxr_status oxr_read_ort_format(oxr_model *model, oxr_error *error) {
  oxr_arena *arena = &model->arena;
  const oxr_flat_item stored = oxr_flat_field(
      oxr_flat_field(oxr_flat_root(oxr_storage_span(model->storage)), SESSION_MODEL), MODEL_GRAPH);
  oxr_node node = {.name = "the .ort model", .op_type = "OrtModel", .domain = "onnxray"};
  oxr_graph *graph;
  OXR_NEW(arena, graph, 1);
  oxr_status status = read_interface(arena, stored, GRAPH_INPUTS, &graph->inputs, &node.inputs);
  if (!status)
    status = read_interface(arena, stored, GRAPH_OUTPUTS, &graph->outputs, &node.outputs);
  if (status == OXR_LIMIT)
    return OXR_FAIL(error, status, "it has more than %d inputs or outputs", MOST_VALUES);
  OXR_TRY(status);
  if (!node.outputs.count)
    return OXR_FAIL(error, OXR_INVALID, "the .ort file is truncated or damaged; convert it again");
  OXR_TRY(read_operators(model, oxr_flat_field(stored, GRAPH_NODES)));
  OXR_PUSH(arena, graph->nodes, node);
  model->proto = (oxr_model_proto){.ir_version = 8, .graph = graph};
  OXR_PUSH(arena, model->proto.opsets, (oxr_opset){.domain = "", .version = 18});
  OXR_PUSH(arena, model->proto.opsets, (oxr_opset){.domain = node.domain, .version = 1});
  model->is_opaque = true;
  return OXR_OK;
}

oxr_status oxr_need_graph(const oxr_model *model, oxr_error *error) {
  return model->is_opaque
             ? OXR_FAIL(error, OXR_INVALID, "%s: %s", model->label, OXR_ORT_FORMAT_ADVICE)
             : OXR_OK;
}
