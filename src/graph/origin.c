#include "graph/origin.h"

const char *oxr_node_label(const oxr_node *node) {
  if (node->origin) node = node->origin->written;
  if (!oxr_blank(node->name)) return node->name;
  OXR_EACH (output, node->outputs)
    if (**output) return *output;
  return node->op_type ? node->op_type : "";
}

bool oxr_is_in_function(const oxr_node *node) {
  for (const oxr_origin *origin = node->origin; origin->inside; origin = origin->inside)
    if (!origin->subgraph) return true;
  return false;
}
