#include "findings/naming.h"

#include "model/provenance.h"

oxr_status oxr_name_nodes(oxr_arena *arena, const oxr_node_list *nodes, oxr_finding *finding) {
  oxr_names labels = {0}, tensors = {0};
  oxr_provenance provenance = {0};
  OXR_EACH (node, *nodes) {
    OXR_TRY(oxr_names_add_once(arena, &labels, oxr_node_label(*node)));
    OXR_EACH (output, (*node)->origin->written->outputs)
      if (**output) OXR_TRY(oxr_names_add_once(arena, &tensors, *output));
    for (const oxr_origin *origin = (*node)->origin; origin; origin = origin->inside)
      OXR_TRY(oxr_read_provenance(arena, origin->written, &provenance));
  }
  OXR_PUSH(arena, labels, NULL);
  OXR_PUSH(arena, tensors, NULL);
  finding->nodes = labels.items;
  finding->tensors = tensors.items;
  finding->module = provenance.module;
  finding->source = provenance.source;
  finding->torch_op = provenance.torch_op;
  if (nodes->count) OXR_NEED(finding->op_type = oxr_format(arena, "%s", nodes->items[0]->op_type));
  return OXR_OK;
}

void oxr_text_node(oxr_text *text, const oxr_node *node) {
  oxr_text_add(text, "node '");
  oxr_text_safe(text, oxr_node_label(node));
  oxr_text_add(text, "' (");
  oxr_text_safe(text, node->op_type);
  oxr_text_add(text, ")");
}

void oxr_text_surroundings(oxr_text *text, const oxr_node *node) {
  for (const oxr_origin *origin = node->origin; origin->inside; origin = origin->inside) {
    oxr_text_add(text, origin == node->origin ? " (in the " : ", in the ");
    oxr_text_safe(text, origin->subgraph ? origin->subgraph : "function");
    oxr_text_add(text, " of ");
    oxr_text_node(text, origin->inside->written);
    if (!origin->inside->inside) oxr_text_add(text, ")");
  }
}
