/* Generates inputs from their names, their declared types and the nodes that read them. */
#pragma once

#include "data/features.h"
#include "data/inputs.h"
#include "data/uses.h"

typedef enum oxr_role {
  OXR_ROLE_DATA,
  OXR_ROLE_MASK,
  OXR_ROLE_POSITIONS,
  OXR_ROLE_CACHE,         /* keys or values of earlier tokens */
  OXR_ROLE_ENCODER_CACHE, /* the same for cross-attention, as long as the encoder's sequence */
  OXR_ROLE_LENGTHS
} oxr_role;

typedef struct oxr_input_plan {
  int value;
  const char *name;
  oxr_role role;
  oxr_dtype dtype;
  const oxr_declared_shape *declared, *also_declared; /* in this model and the other; may be NULL */
  oxr_integers dims;
  const oxr_tensor *given; /* the user's, which only sets sizes for the others; or NULL */
  oxr_interval calibrated; /* by a quantizer in either model; empty if there is none */
  const oxr_tensor *keys;  /* of a map */
} oxr_input_plan;

/* The sizes to use where neither the user nor the model sets one. */
typedef struct oxr_recipe {
  int64_t batch, sequence, past;
  bool positive; /* floats in (0, 1) instead of normal ones */
} oxr_recipe;

typedef struct oxr_generator {
  oxr_arena *arena;
  const oxr_job_context *job;
  const oxr_program *program;
  OXR_VECTOR(oxr_input_plan) plans;
  oxr_recipe sizes; /* the recipe, then what was used */
  bool has_cache;
  bool may_pad;
  const oxr_feeds *pinned;
  bool is_beside_data; /* the user gave more than settings */
  oxr_names assumptions;
  oxr_free_dims dims;
  oxr_features features;
} oxr_generator;

/* These sizes differ from each other and from 1, so that a mixed-up axis shows. */
#define OXR_USUAL_RECIPE                                                                           \
  { 2, 8, 3 }

oxr_role oxr_role_of(const char *name, oxr_dtype dtype, size_t rank);
/* Whether a float input is a setting, such as a speed, which is generated as 1. */
bool oxr_is_setting(const char *name, size_t rank);

/* Whether a float input is a recurrent model's state. */
bool oxr_is_state(const char *name);

/* Returns the whole shape that --dim gives an input, or NULL. */
const oxr_integers *oxr_shape_from_options(const oxr_options *options, const char *input);
/* Copies the options without --dim, except where it gives an input its rank. */
OXR_RESULT oxr_without_sizes(oxr_arena *arena, const oxr_options *options,
                             const oxr_program *program, oxr_options *copy);

/* Generates one set into the search, around its pinned feeds, and does not try it. */
OXR_RESULT oxr_generate_inputs(oxr_arena *arena, const oxr_job_context *job, oxr_recipe recipe,
                               oxr_input_search *search);

/* Fills each plan's dims, and the generator's. */
OXR_RESULT oxr_choose_dims(oxr_generator *generator);
/* Generates one input's values. `how` gets a few words on what they are. */
OXR_RESULT oxr_fill_input(oxr_generator *generator, const oxr_input_plan *plan,
                          const oxr_tensor **tensor, const char **how);

/* Evaluates a dimension written as arithmetic, such as "past + 2*n"; -1 if it is not one. */
typedef int64_t (*oxr_symbol_size)(void *context, const char *name, size_t length);
int64_t oxr_evaluate_dim(const char *expression, oxr_symbol_size size_of, void *context);
