#include "graph/functions.h"

/* Real models nest a few levels and have up to some 100,000 nodes. A few functions that each call
 * the next twice would otherwise inline to billions. */
enum { DEEPEST_NESTING = 128, MOST_NODES = 10000000 };

typedef struct extent {
  size_t nodes, depth;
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

static void include(extent *total, const extent *part) {
  total->nodes = OXR_MIN(total->nodes + part->nodes, (size_t)MOST_NODES + 1);
  total->depth = OXR_MAX(total->depth, part->depth + 1);
}

static oxr_status measure(const oxr_function_index *index, extent *known, const oxr_nodes *nodes,
                          size_t depth, extent *total, oxr_error *error) {
  total->state = MEASURING;
  total->nodes = nodes->count;
  for (size_t i = 0; i < nodes->count && depth <= DEEPEST_NESTING; i++) {
    const oxr_graph *body;
    for (size_t k = 0; (body = oxr_subgraph(&nodes->items[i], k)); k++) {
      extent inner = {0};
      OXR_TRY(measure(index, known, &body->nodes, depth + 1, &inner, error));
      include(total, &inner);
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
  }
  total->state = MEASURED;
  if (depth + total->depth > DEEPEST_NESTING || total->nodes > MOST_NODES)
    return OXR_FAIL(error, OXR_INVALID,
                    "with its functions inlined it passes the limit of %d nodes or %d levels",
                    MOST_NODES, DEEPEST_NESTING);
  return OXR_OK;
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
  return measure(index, known, &proto->graph->nodes, 0, &total, error);
}
