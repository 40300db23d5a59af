/* What a classical model tells about the columns of its inputs: their categories, their ranges, and
 * how they reach its trees. */
#pragma once

#include "graph/trees.h"

/* One element of an input. */
typedef struct oxr_datum {
  double number;
  oxr_span string;
} oxr_datum;
typedef OXR_VECTOR(oxr_datum) oxr_data;

/* One column of an input. Its numbers are in the input's own units. */
typedef struct oxr_feature {
  int input;
  size_t column;
  oxr_data categories;
  bool is_closed;        /* the model fails on any other category */
  bool is_whole;         /* a tree tests it for codes of categories */
  oxr_data words;        /* of a text */
  oxr_numbers splits;    /* sorted */
  double centre, spread; /* the latter is 0 if they are not known */
  bool is_scaled;        /* they come from a Scaler */
  bool may_be_missing;
  double missing; /* what stands for a missing value */
} oxr_feature;

/* How a column of some tensor follows from a feature. A missing value is imputed. Any other is
 * looked up if there are keys, and then scaled and shifted. */
typedef struct oxr_derivation {
  oxr_feature *feature; /* NULL if it is not known */
  const oxr_datum *keys;
  const double *codes;
  size_t key_count;
  double other_code, scale, shift;
  double imputed;
  bool is_imputed;
  bool is_rounded; /* by arithmetic or by a narrow type */
  bool is_tokenized;
} oxr_derivation;

typedef struct oxr_derivations {
  oxr_derivation *items;
  size_t count;
  bool is_whole; /* no further columns follow */
  bool is_deep;  /* a row has several axes, and is listed flat */
} oxr_derivations;

typedef struct oxr_ensemble {
  oxr_trees trees;
  oxr_derivations columns;
} oxr_ensemble;

typedef struct oxr_features {
  oxr_derivations *of_value; /* NULL if the model is not a classical one */
  OXR_VECTOR(oxr_ensemble) ensembles;
} oxr_features;

/* features.c */

/* Follows the inputs' columns through the main graph. A malformed node only ends their trail. */
OXR_RESULT oxr_find_features(oxr_arena *arena, const oxr_program *program, oxr_features *features);

/* Returns the derivation of what a node of the ensemble tests, or NULL if it is not known. */
const oxr_derivation *oxr_tested_column(const oxr_ensemble *ensemble, const oxr_tree_node *node);
double oxr_derive(const oxr_derivation *column, oxr_datum datum);
/* The reverse, for a column without keys. */
static inline double oxr_in_input_units(const oxr_derivation *column, double number) {
  return (number - column->shift) / column->scale;
}

/* feature_values.c */

/* Returns the columns of an input if the tensor has whole rows of them, and otherwise none. */
oxr_derivations oxr_columns_of_input(const oxr_features *features, int input,
                                     const oxr_tensor *tensor);
/* Says in a few words how a feature's values are drawn; NULL if nothing is known about them. */
const char *oxr_describe_feature(const oxr_feature *feature);
/* Draws a value, or leaves `*datum` as it is if nothing is known. Successive `turn`s go through a
 * long list of categories in order. */
OXR_RESULT oxr_draw_feature(oxr_arena *arena, const oxr_feature *feature, uint64_t stream,
                            size_t turn, oxr_datum *datum);

/* These convert between the elements of a real or string tensor and data. The new tensor has the
 * type, the shape and the keys of `*tensor`. */
OXR_RESULT oxr_read_data(oxr_arena *arena, const oxr_tensor *tensor, oxr_data *data);
OXR_RESULT oxr_write_data(oxr_arena *arena, const oxr_data *data, const oxr_tensor **tensor);
