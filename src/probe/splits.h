/* The splits of tree ensembles: where they lie in an input, and rows that reach them. */
#pragma once

#include "data/features.h"
#include "graph/segment.h"

typedef struct oxr_split {
  size_t column; /* within a row of the input */
  double threshold;
} oxr_split;
typedef OXR_VECTOR(oxr_split) oxr_splits;

/* Lists the splits that test a column of `input` as it is: moved, selected, imputed or cast between
 * float32 and float64, but not scaled or encoded. They are distinct, and sorted by column and then
 * by threshold. */
OXR_RESULT oxr_list_splits(oxr_arena *arena, const oxr_program *program, int input,
                           oxr_splits *splits);

typedef struct oxr_split_model {
  oxr_features features;
  oxr_ids inputs; /* for each feed: its input, or -1 */
  int *feed_of;   /* the reverse */
} oxr_split_model;

/* A node of a tree, for a row to reach. */
typedef struct oxr_tree_target {
  const oxr_split_model *model;
  const oxr_ensemble *ensemble;
  int node;
} oxr_tree_target;
typedef OXR_VECTOR(oxr_tree_target) oxr_tree_targets;

typedef struct oxr_split_search {
  oxr_split_model models[2];
  size_t model_count;
  oxr_tree_targets all, differing; /* the latter are the topmost that only one model has */
  bool knows_columns, has_missing_values;
  bool keeps_clear; /* rounding could decide a split, so no value comes very close to one */
  size_t turn;      /* the rows made so far */
} oxr_split_search;

/* Adds the reference, and then perhaps a second model. `inputs` has its input for each feed, or -1.
 */
OXR_RESULT oxr_add_split_model(oxr_arena *arena, oxr_split_search *search,
                               const oxr_program *program, oxr_ids inputs);

/* paths.c */

/* Replaces the feeds' tensors by ones of the same shapes, in which each row follows a path to a
 * leaf, or to a split, where it lies just under, at or just over the threshold. With `redraws`, the
 * other columns get new values too. With `omits`, some values are missing. */
OXR_RESULT oxr_aim_rows(oxr_arena *arena, oxr_split_search *search, uint64_t stream, bool redraws,
                        bool omits, oxr_feeds *feeds);
