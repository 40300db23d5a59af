/* Changes to the values of a model's inputs, within what each input can be. */
#pragma once

#include "data/features.h"
#include "data/inputs.h"

typedef enum oxr_input_kind {
  OXR_FIXED_INPUT, /* settings and whatever else must stay as it is */
  OXR_FLOATS,
  OXR_IDS, /* indices into a table */
  OXR_MASK,
  OXR_POSITIONS,
  OXR_LENGTHS, /* one for each row of the data */
  OXR_FLAG,    /* a bool or one integer */
  OXR_OTHER_INTEGERS
} oxr_input_kind;

/* What one input can be. */
typedef struct oxr_input_domain {
  oxr_input_kind kind;
  double lowest, largest;
  double unit;                /* the typical size of its floats */
  OXR_VECTOR(double) numbers; /* that the graphs compare it with, or treat specially */
  bool starts_with_one;       /* a mask of the user's that is never padded on the left */
  oxr_derivations columns;    /* of a classical model, whose categories are left as they are */
} oxr_input_domain;

/* Describes each of the search's feeds. Of the user's floats and numbers, the domain ends a few
 * times beyond their own range. */
OXR_RESULT oxr_find_domains(oxr_arena *arena, const oxr_input_search *start,
                            oxr_input_domain **domains, oxr_error *error);

/* One element of an input, for a pattern to change. */
typedef struct oxr_element {
  const oxr_input_domain *domain;
  double value;
  size_t index, count;
  size_t row, column; /* the lengths of the last axis, and of the one before it */
  uint64_t stream;    /* of random numbers, the same for the whole input */
} oxr_element;

typedef struct oxr_pattern {
  const char *account; /* follows the inputs' names: "x all zeros" */
  double (*change)(const oxr_element *element);
  oxr_input_kind kind; /* of the inputs that it changes */
  bool is_extreme;     /* users may feed it, but it need not suit a model's narrow types */
  bool is_degenerate;  /* its results mean nothing, but must be finite */
} oxr_pattern;

/* Those that every model is tried on, the mildest first. */
extern const oxr_pattern oxr_patterns[];
extern const size_t oxr_pattern_count;
/* The steps of a search. The last two are random. */
extern const oxr_pattern oxr_enlarging, oxr_shrinking, oxr_new_block, oxr_new_ids;

/* Applies the pattern to the feeds of its kind. `changed` receives the positions of those that then
 * differ. */
OXR_RESULT oxr_apply_pattern(oxr_arena *arena, const oxr_pattern *pattern,
                             const oxr_input_domain *domains, uint64_t stream, oxr_feeds *feeds,
                             oxr_ids *changed);
