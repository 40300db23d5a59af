/* A model as the matcher sees it: vertices for nodes, inputs and outputs of every graph, with
 * hashes of what surrounds them. Weights are operands, not vertices, so it makes no difference
 * whether one is shared, an initializer or a Constant. */
#pragma once

#include "graph/index.h"

enum { OXR_NO_OPERAND = -1, OXR_WEIGHT_OPERAND = -2 };

/* An operand is a vertex and which of its outputs, or a weight and its symbol. A reader is a vertex
 * and which of its operands. */
typedef struct oxr_wire {
  int vertex, slot;
} oxr_wire;
typedef OXR_VECTOR(oxr_wire) oxr_wires;

typedef enum oxr_vertex_kind {
  OXR_NODE_VERTEX,
  OXR_INPUT_VERTEX,
  OXR_OUTPUT_VERTEX
} oxr_vertex_kind;

/* How far a hash of a vertex's ancestors or descendants reaches. It leaves out the vertex's own
 * label. */
typedef enum oxr_reach {
  OXR_WITHIN_1,
  OXR_WITHIN_2,
  OXR_WITHIN_4,
  OXR_WITHIN_8,
  OXR_OPERATORS_WITHIN_1, /* these two leave out attributes and weights */
  OXR_OPERATORS_WITHIN_4,
  OXR_WHOLE_GRAPH,
  OXR_REACHES
} oxr_reach;

typedef struct oxr_vertex {
  oxr_vertex_kind kind;
  int scope, place; /* a site, or a position among the scope's inputs or outputs */
  int partner;      /* in the other diagram, or -1 */
  /* A node with subgraphs has their outputs and inputs as further operands. */
  oxr_wires operands, readers;
  uint64_t operation, setting, label; /* hashes: operator; with attributes; with weights */
  uint64_t lineage;                   /* a hash of the nearest large weights at or above it */
  bool lineage_shared;                /* a vertex of the other diagram has the same lineage */
  bool is_live;                       /* an output of the model depends on it */
  uint32_t above[OXR_REACHES], below[OXR_REACHES];
} oxr_vertex;

typedef struct oxr_diagram {
  oxr_flat_model flat;
  oxr_index index;
  OXR_VECTOR(oxr_vertex) vertices; /* operands first */
  oxr_ids inputs, outputs;         /* of the main graph */
  int *vertex_of_site;
} oxr_diagram;

OXR_RESULT oxr_draw_diagram(oxr_arena *arena, const oxr_model *model, oxr_diagram *diagram,
                            oxr_error *error);

/* Whether a weight is compared even with the option "weights" off. */
static inline bool oxr_is_structural(const oxr_symbol *weight) {
  return oxr_weight_layout(weight).size < OXR_INLINE_BYTES &&
         !(weight->initializer && weight->initializer->is_external);
}

/* Fills in the hashes, once the main graphs' inputs and outputs have their partners. They only
 * guide the matching: large weights are sampled, and only with `weights`. */
OXR_RESULT oxr_hash_diagrams(oxr_arena *arena, oxr_diagram sides[2], bool weights);

/* Gives each vertex that has a counterpart its partner. */
OXR_RESULT oxr_match_diagrams(oxr_arena *arena, oxr_diagram sides[2], bool weights);

/* Returns the vertex's node; NULL for an input or an output. */
static inline const oxr_node *oxr_vertex_node(const oxr_diagram *diagram,
                                              const oxr_vertex *vertex) {
  return vertex->kind == OXR_NODE_VERTEX ? diagram->index.sites.items[vertex->place].node : NULL;
}
/* Returns the declaration of an input or an output. */
const oxr_value_info *oxr_vertex_declaration(const oxr_diagram *diagram, const oxr_vertex *vertex);
/* Returns the tensor's name in the user's file; "" for no operand. */
const char *oxr_operand_name(const oxr_diagram *diagram, oxr_wire operand);
