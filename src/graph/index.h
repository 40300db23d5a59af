/* Every graph and function of a model, with each name resolved to its definition. It reads no
 * weights, and takes graphs that are unsorted, cyclic or incomplete. */
#pragma once

#include "graph/flatten.h"

/* A graph or a function. Its sites have consecutive numbers, and so do the bodies of one site. */
typedef struct oxr_graph_scope {
  const oxr_graph *graph; /* for a function, a graph of its nodes */
  const oxr_function *function;
  const char *attribute; /* that holds a subgraph */
  const char *path;      /* "" for the main graph, "loop/body", "function Block" */
  int outer, holder;     /* a scope and a site, or -1 */
  int first_site;
  oxr_ids inputs, outputs; /* symbols */
  oxr_map names;
} oxr_graph_scope;

/* A node in the index. Its omitted inputs and outputs are -1. */
typedef struct oxr_site {
  const oxr_node *node;
  int scope, callee; /* the scope of the function that it calls, or -1 */
  int first_body, body_count;
  oxr_ids inputs; /* the node's own, then, with repeats, what its subgraphs read from outside */
  int *outputs;
} oxr_site;

/* A tensor's name. One that nothing defines belongs to the scope that first reads it. */
typedef struct oxr_symbol {
  const char *name;
  const oxr_type *type; /* may be NULL */
  /* Of a weight, which may be a Constant node: */
  const oxr_initializer *initializer;
  const oxr_sparse *sparse;
  const oxr_attribute *literal; /* a Constant's attribute, also where it is one of those two */
  int scope, producer, slot;    /* -1 without a producer */
  int shadows;                  /* the symbol of this name that was visible before, or -1 */
  bool is_input, is_output;
  oxr_ids consumers; /* the sites that name it, each once */
} oxr_symbol;

typedef struct oxr_index {
  const oxr_model *model;
  OXR_VECTOR(oxr_graph_scope)
  scopes; /* the main graph, the functions, then subgraphs, outermost first */
  OXR_VECTOR(oxr_site) sites;
  OXR_VECTOR(oxr_symbol) symbols;
} oxr_index;

/* Indexes `proto`, which is the model's own or a copy of it. */
OXR_RESULT oxr_index_proto(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                           oxr_index *index);
/* Flattens the model first, so that names are unique, sites sorted and functions gone. */
OXR_RESULT oxr_index_flat(oxr_arena *arena, const oxr_model *model, oxr_flat_model *flat,
                          oxr_index *index, oxr_error *error);

/* Returns the first symbol of that name in any scope, or -1. */
int oxr_find_symbol(const oxr_index *index, const char *name);

static inline bool oxr_is_weight(const oxr_symbol *symbol) {
  return symbol->initializer || symbol->sparse || symbol->literal;
}
static inline bool oxr_is_undefined(const oxr_symbol *symbol) {
  return symbol->producer < 0 && !symbol->is_input && !oxr_is_weight(symbol);
}
/* Whether the site is a Constant node, which its symbol stands for. */
static inline bool oxr_holds_weight(const oxr_index *index, const oxr_site *site) {
  return site->node->outputs.count && *site->outputs >= 0 &&
         index->symbols.items[*site->outputs].literal;
}

/* Returns the scope's nodes for editing. Use it only on the index of a copy. */
static inline oxr_nodes *oxr_editable_nodes(const oxr_graph_scope *scope) {
  return (oxr_nodes *)(scope->function ? &scope->function->nodes : &scope->graph->nodes);
}

/* A weight's type and shape, without reading it. */
typedef struct oxr_layout {
  oxr_dtype dtype;
  oxr_shape shape;
  size_t count, size; /* both 0 for an invalid shape; `size` counts only stored elements */
} oxr_layout;

oxr_layout oxr_weight_layout(const oxr_symbol *weight);
OXR_RESULT oxr_weight_tensor(const oxr_model *model, const oxr_symbol *weight, oxr_tensor **tensor,
                             oxr_error *error);

/* Calls `visit` for each TensorProto: initializers, the parts of sparse ones, and attributes. */
OXR_RESULT oxr_each_tensor(const oxr_index *index,
                           oxr_status (*visit)(void *context, oxr_initializer *tensor),
                           void *context);

/* Finds the site's PyTorch module, from its node or else from the nodes around it; may be NULL. */
OXR_RESULT oxr_site_module(oxr_arena *arena, const oxr_index *index, int site, const char **module);
/* Returns the length of the outermost part of `module` that is `wanted` or matches it as a shell
 * pattern; 0 if there is none. */
size_t oxr_module_prefix(const char *module, const char *wanted);
