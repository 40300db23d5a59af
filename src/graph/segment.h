/* Some steps of a program, as a model of their own. */
#pragma once

#include "graph/program.h"

#define OXR_RANDOM_OPERATORS                                                                       \
  "RandomNormal RandomNormalLike RandomUniform RandomUniformLike Multinomial Bernoulli"

typedef struct oxr_feed {
  int value;
  const oxr_tensor *tensor;
  bool is_constant; /* with OXR_TO_SAVE it becomes an initializer, as many engines need of a size */
} oxr_feed;
typedef OXR_VECTOR(oxr_feed) oxr_feeds;

/* A value that is both fed and computed is cut: its consumers read the feed, while `wanted` gives
 * what its producer computes. */
typedef struct oxr_segment {
  const oxr_program *program;
  oxr_ids steps;   /* in an order that can run */
  oxr_feeds feeds; /* each value once; constants need not be fed */
  oxr_ids wanted;
  /* Declare the sizes of all feeds, not only of weights. A few operators need that to load, but
   * shape inference then refuses any branch that does not suit the sizes, even one that is not
   * taken. */
  bool sized;
  /* For OXR_TO_OPTIMIZE, unless NULL: weights in files are external data, named from a root folder,
   * which is stored here with the first of them. Weights on another drive are fed. */
  const char **weights_root;
  /* For a black-box engine: another one, to be compiled with it. Only the first may have subgraphs.
   */
  const struct oxr_segment *beside;
  /* For OXR_TO_OPTIMIZE: feeds from inside the graph have their declared shapes, not their own. */
  bool as_declared;
} oxr_segment;

/* Makes a segment of all the program's steps and outputs. An output that is listed twice is wanted
 * once. */
OXR_RESULT oxr_whole_segment(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                             oxr_segment *segment);
/* Makes a segment of one step, fed from `values`. `*complete` is cleared if an input is missing. */
OXR_RESULT oxr_step_segment(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                            oxr_tensor *const *values, oxr_segment *segment, bool *complete);
/* Returns the tensor that the segment is fed for a value, or the value's constant, or NULL. */
const oxr_tensor *oxr_segment_input(const oxr_segment *segment, int value);
/* Sets the segment's steps to those that compute its wanted values from its feeds. */
OXR_RESULT oxr_choose_steps(oxr_arena *arena, oxr_segment *segment);

typedef enum oxr_segment_use {
  /* Large constants become inputs, so that they need no copying. Random operators are seeded. */
  OXR_TO_RUN,
  /* The same, with every type and shape that the file declares. */
  OXR_TO_LOAD,
  /* As a session would see the file: with its types and shapes, and constants as initializers.
   * The large ones are marked as external, and their data is among the feeds or by reference. */
  OXR_TO_OPTIMIZE,
  /* Constants are initializers, inputs have their feeds' shapes, and outputs their ranks. */
  OXR_TO_SAVE
} oxr_segment_use;

/* Builds a model of the segment. `inputs` receives the feeds that it needs, in its order, and its
 * outputs are in the order of `wanted`. The model points into the program and the tensors. */
OXR_RESULT oxr_segment_model(oxr_arena *arena, const oxr_segment *segment, oxr_segment_use use,
                             oxr_model_proto *proto, oxr_feeds *inputs);

/* Builds the program's file as it is written, except that its large weights become inputs. */
OXR_RESULT oxr_written_model(oxr_arena *arena, const oxr_program *program, oxr_model_proto *proto);

/* Makes the type of `tensor`, with its sizes if `sized` and only its rank otherwise. */
OXR_RESULT oxr_type_of(oxr_arena *arena, const oxr_tensor *tensor, bool sized, oxr_type **type);

/* Serializes such a model, with any external tensor of its subgraphs inside. */
OXR_RESULT oxr_segment_bytes(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                             oxr_span *bytes, oxr_error *error);
