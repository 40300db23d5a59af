/* The inputs of a job: the user's, checked against the model, or generated ones. */
#pragma once

#include "data/fit.h"
#include "engine/execution.h"
#include "findings/report.h"
#include "tensor/tensor_set.h"

/* What a dimension stands for. That decides its usual size. */
typedef enum oxr_meaning {
  OXR_BATCH,
  OXR_SEQUENCE,
  OXR_PAST,
  OXR_TOTAL, /* past plus sequence */
  OXR_PHOTO_SIDE,
  OXR_MAP_SIDE,
  OXR_SAMPLES,
  OXR_MEANINGS
} oxr_meaning;

/* A dimension that the inputs' declarations leave open. */
typedef struct oxr_free_dim {
  const char *name;
  oxr_meaning meaning;
  int64_t size; /* -1 until it is settled */
  int value;    /* the first input that has it, or -1 for one that only arithmetic names */
  size_t axis;
  bool is_named;    /* in the file */
  bool is_derived;  /* it follows from others, from a fixed size, or from a guessed rank */
  bool is_dictated; /* a weight's shape determines it */
  bool is_narrowed; /* the other model fixes it */
  bool is_given;    /* by --dim */
  bool follows;     /* it is a mask's, a cache's or the like, which must suit the data */
  int group;        /* the first of the dimensions that change together; see oxr_learn_dims */
} oxr_free_dim;
typedef OXR_VECTOR(oxr_free_dim) oxr_free_dims;

typedef struct oxr_input_search {
  const oxr_program *program;
  const oxr_tensor_set *given; /* NULL to generate; cleared if it has only settings */
  /* Optional: a second model that will get the same inputs. Generated ones suit it too. */
  const oxr_program *other;
  /* Runs the model, keeping its results in `arena`. Generated inputs that are not suitable are
   * replaced by more cautious ones; the last call is for the inputs that were chosen. */
  oxr_status (*try_feeds)(void *context, oxr_arena *arena, const oxr_feeds *feeds, bool *suitable);
  void *context;

  oxr_feeds feeds;
  oxr_names assumptions; /* on what was generated */
  oxr_names notes;       /* on what was done to the user's tensors */
  oxr_feeds pinned;      /* the user's, beside which the other inputs are generated */
  bool is_prepared;      /* the inputs are given, but not as the user has them */
  oxr_free_dims dims;    /* of given inputs, only after oxr_learn_dims */
  bool positive;         /* generated floats lie in (0, 1) */
  bool knows_ties;
} oxr_input_search;

/* Binds the given inputs and generates the rest, or searches for generated ones on which the model
 * runs. */
OXR_RESULT oxr_choose_inputs(oxr_arena *arena, const oxr_job_context *job,
                             oxr_input_search *search);

/* Binds the given inputs and generates the rest to suit them, without running the model. */
OXR_RESULT oxr_complete_inputs(oxr_arena *arena, const oxr_job_context *job,
                               oxr_input_search *search);
/* Copies the search's assumptions and notes into the report. */
OXR_RESULT oxr_report_inputs(const oxr_input_search *search, oxr_report *report);

/* Whether the chosen inputs cannot be the cause of a failure: the user gave them, or they are
 * floats of fixed shapes. */
bool oxr_inputs_are_valid(const oxr_input_search *search);

typedef struct oxr_binding {
  bool omits_optionals; /* an input of an optional type may be left out, and gets an empty sequence
                         */
  bool is_lenient;      /* tensors are fitted to their inputs, and any input may be left out */

  oxr_feeds feeds;
  oxr_names notes; /* on the fitting */
  bool lacks_inputs;
} oxr_binding;

/* Binds the user's tensors to the inputs, and checks names, types and shapes. Tensors without a
 * name go to the inputs in order. */
OXR_RESULT oxr_bind_inputs(oxr_arena *arena, const oxr_program *program,
                           const oxr_tensor_set *given, oxr_binding *binding, oxr_error *error);

/* Whether a tensor has no name of its own; numpy.savez calls such arrays arr_0, arr_1, ... */
bool oxr_is_positional(const char *name);
/* Returns "a, b and 4 more", or "none"; NULL when out of memory. */
const char *oxr_list_values(oxr_arena *arena, const oxr_program *program, const oxr_ids *values);

/* Lists the inputs that have no default. */
OXR_RESULT oxr_required_inputs(oxr_arena *arena, const oxr_program *program, oxr_ids *inputs);

/* Finds each value's counterpart among `others`: the one of the same name, or else the next that is
 * left over; -1 if there is none. */
OXR_RESULT oxr_match_interface(oxr_arena *arena, const oxr_program *program, const oxr_ids *values,
                               const oxr_program *other, const oxr_ids *others,
                               oxr_ids *counterparts);

/* Lists the inputs of `other` that need a tensor, and for each the input of `fed` that gives it. */
OXR_RESULT oxr_pair_inputs(oxr_arena *arena, const oxr_program *fed, const oxr_feeds *feeds,
                           const oxr_program *other, oxr_ids *inputs, oxr_ids *partners,
                           oxr_error *error);
