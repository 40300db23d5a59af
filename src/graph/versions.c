#include "graph/versions.h"

oxr_status oxr_unlist_constants(oxr_arena *arena, oxr_graph *graph) {
  oxr_map constants = {0};
  oxr_value_infos inputs = {0};
  OXR_EACH (tensor, graph->initializers)
    if (tensor->name) OXR_TRY(oxr_map_put(arena, &constants, tensor->name, 1));
  OXR_EACH (input, graph->inputs)
    if (!input->name || oxr_map_get(&constants, input->name) < 0) OXR_PUSH(arena, inputs, *input);
  graph->inputs = inputs;
  OXR_EACH (node, graph->nodes) {
    oxr_graph *body;
    for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
      OXR_TRY(oxr_unlist_constants(arena, body));
  }
  return OXR_OK;
}

oxr_status oxr_raise_ir_version(oxr_arena *arena, oxr_model_proto *proto, int64_t version) {
  if (proto->ir_version < OXR_IR_WITH_OPSETS && !proto->opsets.count)
    OXR_PUSH(arena, proto->opsets, (oxr_opset){.domain = "", .version = 1});
  if (proto->ir_version < OXR_IR_WITH_CONSTANTS) OXR_TRY(oxr_unlist_constants(arena, proto->graph));
  proto->ir_version = OXR_MAX(proto->ir_version, version);
  return OXR_OK;
}
