/* A program together with the bodies of its If, Loop and Scan nodes, under one numbering. */
#pragma once

#include "graph/turns.h"

/* The main graph, or a body. */
typedef struct oxr_nested_graph {
  const oxr_program *program; /* of this graph alone, which can be run */
  int *values;                /* for each value of `program`, its number in the whole */
  int outer;                  /* the graph around, or -1 */
  int holder;                 /* the step of the whole that has this body, or -1 */
  const char *attribute;      /* of that step */
  oxr_body_form form;
} oxr_nested_graph;

typedef struct oxr_nest {
  /* The values and steps of all graphs, to be analyzed but not run. The main graph's values keep
   * their numbers. A body's steps come before their holder, whose inputs lack the captures. */
  oxr_program whole;
  OXR_VECTOR(oxr_nested_graph) graphs; /* the main graph first, and each body after its outer */
  oxr_ids value_graphs, step_graphs;   /* the graph that each value and each step belongs to */
  /* For each value, where its elements come from. That is the value itself, unless it is a body's
   * input, a holder's output or a relay's: these only pass on other values. */
  oxr_ids *sources;
  int *first_bodies; /* by the index of a node's origin */
} oxr_nest;

/* Opens each body that an output needs, if graph/turns.h knows its form. Any other node with
 * subgraphs stays one step. */
OXR_RESULT oxr_open_nest(oxr_arena *arena, const oxr_program *main, oxr_nest **nest,
                         oxr_error *error);

/* Returns the graph of the node's first body, which the others follow; 0 if they are not open. */
static inline int oxr_first_body(const oxr_nest *nest, const oxr_node *node) {
  return nest->first_bodies[node->origin->index];
}

/* Returns the node that has this body. */
static inline const oxr_node *oxr_holder_of(const oxr_nest *nest, int graph) {
  return nest->whole.steps.items[nest->graphs.items[graph].holder].node;
}

/* Whether the step is an Identity that only makes one output of a body, as ONNX asks for. */
bool oxr_is_relay(const oxr_nest *nest, int step);

/* Returns the name that a node's output or a body's input has in the user's file, where bodies may
 * share names. For other values, and within functions, it returns the flat name. */
const char *oxr_written_name(const oxr_nest *nest, int value);
