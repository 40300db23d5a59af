/* Writes the nodes that take the place of one step. A tensor is known by its name. NULL stands for
 * one that could not be written, and each function passes that on, so a rewrite checks only what it
 * needs to go on. */
#pragma once

#include "graph/model_builder.h"
#include "rewrite/facts.h"

enum { OXR_MOST_RESULTS = 8 };

typedef struct oxr_rewriter {
  oxr_arena *arena;
  oxr_model_builder *builder;
  const oxr_job_context *evaluator;
  const oxr_facts *facts;
  const struct oxr_edit *edit;
  int64_t opset; /* of ONNX's domain, in the edited model */
  int variant;   /* of the rewrite's row */
  oxr_status status;
  oxr_map wide_names; /* see types.c */
  oxr_names wide;

  const oxr_step *step;
  const oxr_node *node;
  OXR_VECTOR(oxr_node *) made;
  const char *results[OXR_MOST_RESULTS]; /* for the node's outputs; a rewrite returns the first */
} oxr_rewriter;

/* Records a failure that ends the job, and returns whether there was none. */
static inline bool oxr_goes_on(oxr_rewriter *self, oxr_status status) {
  if (oxr_ends_job(status)) self->status = status;
  return !status;
}

/* Returns zeroed memory, or NULL. */
void *oxr_rewriter_room(oxr_rewriter *self, size_t count, size_t size);

/* The step. */

/* Returns the name at one of the node's inputs, or "" if that is left out. */
const char *oxr_input_at(const oxr_rewriter *self, size_t position);
oxr_fact oxr_input_fact(const oxr_rewriter *self, size_t position);
oxr_fact oxr_output_fact(const oxr_rewriter *self, size_t position);
/* Whether the node has a text attribute of this value. */
bool oxr_attribute_is(const oxr_node *node, const char *name, const char *value);
/* Reads up to OXR_MAX_RANK integers from the attribute, or else from a known input. Returns their
 * count, which is 0 if there is neither, and -1 if the input is not known. */
int oxr_given_integers(const oxr_rewriter *self, const char *attribute, size_t position,
                       int64_t *integers);

/* Constants. */

const char *oxr_emit_tensor(oxr_rewriter *self, const oxr_tensor *tensor);
/* Makes a tensor that lasts as long as the rewriter, or NULL. */
const oxr_tensor *oxr_tensor_from(oxr_rewriter *self, oxr_dtype dtype, oxr_shape shape,
                                  const double *numbers);
const char *oxr_emit_number(oxr_rewriter *self, oxr_dtype dtype, double number);
const char *oxr_emit_integers(oxr_rewriter *self, size_t count, const int64_t *integers);
#define OXR_INTEGERS(self, ...)                                                                    \
  oxr_emit_integers(self, OXR_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* Nodes. */

/* Adds a node of ONNX's domain with one output. Gives NULL if the opset lacks the operator. */
const char *oxr_emit(oxr_rewriter *self, const char *op_type, size_t count,
                     const char *const *inputs);
#define OXR_EMIT(self, op_type, ...)                                                               \
  oxr_emit(self, op_type, OXR_COUNT(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__})
/* Adds a copy of the step's node, whose outputs have new names and become the `results`. */
const char *oxr_emit_again(oxr_rewriter *self);

/* These change the new node that gives `term`, and return `term`. */
const char *oxr_set_operator(oxr_rewriter *self, const char *term, const char *op_type);
const char *oxr_set_input(oxr_rewriter *self, const char *term, size_t position, const char *input);
/* An attribute without a type is removed. */
const char *oxr_set_attribute(oxr_rewriter *self, const char *term, oxr_attribute attribute);
const char *oxr_set_int(oxr_rewriter *self, const char *term, const char *name, int64_t value);
const char *oxr_set_ints(oxr_rewriter *self, const char *term, const char *name, size_t count,
                         const int64_t *values);
/* Gives the axes of a Squeeze, an Unsqueeze or a reduction as the opset wants them. */
const char *oxr_set_axes(oxr_rewriter *self, const char *term, size_t count, const int64_t *axes);

const char *oxr_emit_cast(oxr_rewriter *self, const char *x, oxr_dtype to);
const char *oxr_emit_transpose(oxr_rewriter *self, const char *x, size_t rank,
                               const int64_t *order);
/* Exchanges two axes. */
const char *oxr_emit_swap(oxr_rewriter *self, const char *x, size_t rank, int64_t a, int64_t b);
const char *oxr_emit_slice(oxr_rewriter *self, const char *x, int64_t axis, int64_t start,
                           int64_t end, int64_t stride);
const char *oxr_emit_concat(oxr_rewriter *self, size_t count, const char *const *parts,
                            int64_t axis);
/* Gives the sizes of the axes from `first` to before `end`, as a list. */
const char *oxr_emit_sizes(oxr_rewriter *self, const char *x, int64_t first, int64_t end);
/* Turns a list into a tensor that broadcasts along `axis` of one of this rank. */
const char *oxr_emit_along(oxr_rewriter *self, const char *list, int64_t axis, size_t rank);

/* Puts the new nodes into the model, giving `first` and the other results the names of the step's
 * outputs. `*is_whole` is cleared, and nothing is put in, if one that is needed is missing. */
OXR_RESULT oxr_commit_rewrite(oxr_rewriter *self, const char *first, bool *is_whole);
