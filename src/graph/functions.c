#include "graph/functions.h"

#include "format/expansion.h"
#include "graph/origin.h"

typedef struct extent {
  size_t nodes, depth;
  double memory; /* the least that its flat copy takes */
  size_t names;  /* that it defines, each of which starts with the label of the call around it */
  enum { UNMEASURED, MEASURING, MEASURED } state;
} extent;

const oxr_function *oxr_called_function(const oxr_function_index *index, const oxr_node *node) {
  for (int at = node->op_type ? oxr_map_get(&index->last_named, node->op_type) : -1; at >= 0;
       at = index->previous[at]) {
    const oxr_function *function = &index->proto->functions.items[at];
    if (oxr_equal(oxr_domain(function->domain), oxr_domain(node->domain)) &&
        oxr_equal(function->overload, node->overload))
      return function;
  }
  return NULL;
}

oxr_status oxr_check_inlining(size_t nodes, size_t depth, oxr_error *error) {
  if (depth > OXR_DEEPEST_NESTING)
    return OXR_FAIL(error, OXR_LIMIT,
                    "its subgraphs and calls nest past the limit of %d levels; export it flatter",
                    OXR_DEEPEST_NESTING);
  if (nodes > OXR_MOST_NODES)
    return OXR_FAIL(
        error, OXR_LIMIT,
        "with its functions inlined it passes the limit of %d nodes; export it in parts",
        OXR_MOST_NODES);
  return OXR_OK;
}

static void add_node(extent *total, const oxr_node *node) {
  size_t memory = sizeof(oxr_node) + sizeof(oxr_origin) +
                  node->attributes.count * sizeof(oxr_attribute) +
                  (node->inputs.count + node->outputs.count) * sizeof(char *);
  OXR_EACH (output, node->outputs) {
    memory += strlen(*output);
    total->names += **output != '\0';
  }
  total->memory += (double)memory;
}

static size_t declarations_size(const oxr_graph *body) {
  return sizeof *body + body->initializers.count * sizeof(oxr_initializer) +
         body->sparse_initializers.count * sizeof(oxr_sparse) +
         (body->inputs.count + body->outputs.count + body->value_infos.count) *
             sizeof(oxr_value_info);
}

static void include(extent *total, const extent *part) {
  total->nodes = OXR_MIN(total->nodes + part->nodes, (size_t)OXR_MOST_NODES + 1);
  total->memory += part->memory;
  total->depth = OXR_MAX(total->depth, part->depth + 1);
}

static oxr_status measure(const oxr_function_index *index, extent *known, const oxr_nodes *nodes,
                          size_t depth, extent *total, oxr_error *error) {
  total->state = MEASURING;
  total->nodes = nodes->count;
  for (size_t i = 0; i < nodes->count && depth <= OXR_DEEPEST_NESTING; i++) {
    add_node(total, &nodes->items[i]);
    const oxr_graph *body;
    for (size_t k = 0; (body = oxr_subgraph(&nodes->items[i], k)); k++) {
      extent inner = {.memory = (double)declarations_size(body)};
      OXR_TRY(measure(index, known, &body->nodes, depth + 1, &inner, error));
      include(total, &inner);
      total->names += inner.names;
    }
    const oxr_function *function = oxr_called_function(index, &nodes->items[i]);
    if (!function) continue;
    extent *called = &known[function - index->proto->functions.items];
    if (called->state == MEASURING)
      return OXR_FAIL(
          error, OXR_INVALID,
          "the function '%s' calls itself in a cycle, which ONNX forbids; export the model again",
          function->name);
    if (called->state == UNMEASURED)
      OXR_TRY(measure(index, known, &function->nodes, depth + 1, called, error));
    include(total, called);
    total->memory += (double)called->names * (double)strlen(oxr_node_label(&nodes->items[i])) +
                     (double)(function->inputs.count * sizeof(char *));
  }
  total->state = MEASURED;
  return oxr_check_inlining(total->nodes, depth + total->depth, error);
}

oxr_status oxr_list_functions(oxr_arena *arena, const oxr_model_proto *proto,
                              oxr_function_index *index) {
  *index = (oxr_function_index){.proto = proto};
  OXR_NEW(arena, index->previous, proto->functions.count);
  for (size_t i = 0; i < proto->functions.count; i++) {
    const char *name = proto->functions.items[i].name;
    if (!name) continue;
    index->previous[i] = oxr_map_get(&index->last_named, name);
    OXR_TRY(oxr_map_put(arena, &index->last_named, name, (int)i));
  }
  return OXR_OK;
}

oxr_status oxr_index_functions(oxr_arena *arena, const oxr_model_proto *proto,
                               oxr_function_index *index, oxr_error *error) {
  OXR_TRY(oxr_list_functions(arena, proto, index));
  extent *known, total = {0};
  OXR_NEW(arena, known, proto->functions.count);
  OXR_TRY(measure(index, known, &proto->graph->nodes, 0, &total, error));
  return oxr_check_expansion(total.memory, "inlining its functions", "export it with fewer calls",
                             error);
}
