/* The inside of shape inference: what is known of a tensor, and a rule for each operator. */
#pragma once

#include "model/model.h"

/* A dimension, or an element of a tensor that holds dimensions. */
typedef struct oxr_length {
  int64_t size;       /* OXR_OPEN unless it is a number */
  const char *symbol; /* may be NULL */
} oxr_length;

#define OXR_OPEN INT64_MIN

/* Enough for the pads of six axes; longer lists are unknown. */
enum { OXR_MOST_LENGTHS = 12 };

typedef struct oxr_lengths {
  bool known; /* the count is known, even if some lengths are not */
  int count;
  oxr_length at[OXR_MOST_LENGTHS];
} oxr_lengths;

typedef struct oxr_knowledge {
  oxr_dtype dtype;
  oxr_lengths shape, values; /* values only of integer scalars and vectors */
} oxr_knowledge;

/* A node to which a rule is applied. The rule fills in the output at `slot`, whose type starts as
 * the first input's. */
typedef struct oxr_operation {
  const oxr_node *node;
  int64_t opset;
  size_t slot;
  const int *inputs;
  const oxr_knowledge *known; /* by symbol */
} oxr_operation;

typedef struct oxr_shape_rule {
  const char *operators;
  void (*apply)(const oxr_operation *operation, oxr_knowledge *output);
} oxr_shape_rule;

/* Each ends with an empty rule. */
extern const oxr_shape_rule oxr_computing_rules[], oxr_moving_rules[];

/* Whether a convolution's or a pool's window is longer than one of its `axes` spatial axes, with
 * the padding. `kernel` is the weight's length along it, or -1. */
bool oxr_window_overhangs(const oxr_node *node, int axis, int axes, int64_t size, int64_t kernel);

static inline bool oxr_has_input(const oxr_operation *operation, size_t position) {
  return position < operation->node->inputs.count && operation->inputs[position] >= 0;
}
/* Returns what is known of an input; nothing if it is omitted. */
const oxr_knowledge *oxr_known_input(const oxr_operation *operation, size_t position);
/* Reads a list from the attribute, as older opsets have it, or else from the input; empty for
 * neither. */
oxr_lengths oxr_list_argument(const oxr_operation *operation, const char *attribute,
                              size_t position);

static inline oxr_length oxr_number(int64_t size) { return (oxr_length){size, NULL}; }
static inline bool oxr_is_number(oxr_length length) { return length.size != OXR_OPEN; }
bool oxr_same_length(oxr_length a, oxr_length b);
/* Arithmetic on lengths. The result is open unless both are numbers and it fits, or one operand
 * changes nothing. */
oxr_length oxr_add_lengths(oxr_length a, oxr_length b);
oxr_length oxr_multiply_lengths(oxr_length a, oxr_length b);

/* Returns `count` open lengths; an unknown list if the count is negative or too high. */
oxr_lengths oxr_open_lengths(int64_t count);
/* Appends a length. If the list is full, it becomes unknown. */
void oxr_push_length(oxr_lengths *lengths, oxr_length length);
/* Appends those from `first` up to `end`. */
void oxr_push_lengths(oxr_lengths *lengths, const oxr_lengths *source, int first, int end);
/* Normalizes an axis of `shape` to count from 0; -1 if there is no such axis. */
int oxr_axis_of(const oxr_lengths *shape, int64_t axis);
/* Marks the listed axes of so many; false if one is unknown or invalid. */
bool oxr_mark_axes(const oxr_lengths *axes, int rank, bool marked[OXR_MOST_LENGTHS]);
