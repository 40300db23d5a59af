#include "graph/origin.h"

const char *oxr_node_label(const oxr_node *node) {
  if (node->origin) node = node->origin->written;
  if (!oxr_blank(node->name)) return node->name;
  OXR_EACH (output, node->outputs)
    if (**output) return *output;
  return node->op_type ? node->op_type : "";
}
