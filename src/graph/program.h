/* One graph of a flattened model, numbered for analysis: values, and the steps between them. */
#pragma once

#include "graph/flatten.h"

typedef struct oxr_value {
  const char *name;
  const oxr_type *declared;   /* may be NULL */
  const oxr_tensor *constant; /* of an initializer or a Constant node */
  const oxr_node *holder;     /* that Constant node */
  int producer, slot;         /* a step and which of its outputs; -1 for inputs and constants */
  oxr_ids consumers;          /* steps */
  bool is_fixed;              /* it depends on no input */
  bool is_live;               /* an output depends on it */
  bool is_output;
} oxr_value;

/* A node other than Constant. Values that the node leaves out are -1. */
typedef struct oxr_step {
  const oxr_node *node;
  oxr_ids inputs; /* the node's own, then those that its subgraphs capture */
  oxr_ids outputs;
  bool is_live;
} oxr_step;

typedef struct oxr_program {
  const oxr_flat_model *flat;
  const oxr_graph *graph;
  OXR_VECTOR(oxr_value) values;
  /* In an order that can run, with work on weights alone put off until its result is needed. */
  OXR_VECTOR(oxr_step) steps;
  oxr_ids inputs;   /* as declared; those with a default are constants */
  oxr_ids captures; /* values of the graph around, other than its constants */
  oxr_ids outputs;
  oxr_map by_name;
} oxr_program;

/* Builds the program of the main graph. Fails if the graph is invalid or a weight cannot be
 * read. */
OXR_RESULT oxr_program_of_model(oxr_arena *arena, const oxr_model *model, oxr_program **program,
                                oxr_error *error);
/* Builds the program of a subgraph of one of `outer`'s steps. */
OXR_RESULT oxr_program_of_body(oxr_arena *arena, const oxr_program *outer, const oxr_graph *body,
                               oxr_program **program, oxr_error *error);

static inline const oxr_value *oxr_value_at(const oxr_program *program, int value) {
  return &program->values.items[value];
}

/* Whether another framework computes it: see oxr_model_attach. */
static inline bool oxr_is_foreign(const oxr_program *program) {
  return program->flat->model->compute;
}

/* Returns the step that computes `value`, or NULL. `value` may be -1. */
static inline const oxr_step *oxr_producer(const oxr_program *program, int value) {
  int step = value < 0 ? -1 : program->values.items[value].producer;
  return step < 0 ? NULL : &program->steps.items[step];
}

/* Returns the value at one of the node's own inputs, or -1. */
static inline int oxr_operand(const oxr_step *step, size_t position) {
  return position < step->node->inputs.count ? step->inputs.items[position] : -1;
}

/* Returns the constant at that input, or NULL. */
static inline const oxr_tensor *oxr_constant_operand(const oxr_program *program,
                                                     const oxr_step *step, size_t position) {
  int value = oxr_operand(step, position);
  return value < 0 ? NULL : program->values.items[value].constant;
}

/* Lists, for each step, the steps that compute its inputs. */
OXR_RESULT oxr_step_dependencies(oxr_arena *arena, const oxr_program *program,
                                 oxr_ids **dependencies);

/* Whether the node is a Constant, which programs treat as data. */
bool oxr_is_constant_node(const oxr_node *node);
