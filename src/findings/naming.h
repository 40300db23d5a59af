/* Naming the nodes of a flattened model as the user's file has them. */
#pragma once

#include "base/text.h"
#include "graph/flatten.h"

#include <onnxray/report.h>

typedef OXR_VECTOR(const oxr_node *) oxr_node_list;

/* Sets the finding's nodes, tensors, operator, module and source. */
OXR_RESULT oxr_name_nodes(oxr_arena *arena, const oxr_node_list *nodes, oxr_finding *finding);
/* Writes "node 'fc1' (MatMul)". */
void oxr_text_node(oxr_text *text, const oxr_node *node);
/* Writes " (in the body of node 'loop' (Loop))", or nothing for a node of the main graph. */
void oxr_text_surroundings(oxr_text *text, const oxr_node *node);
