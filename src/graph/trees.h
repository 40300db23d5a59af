/* The trees of an ensemble, in one form for TreeEnsemble and for the two older operators. */
#pragma once

#include "graph/attributes.h"

/* In the order in which TreeEnsemble numbers its modes. */
typedef enum oxr_tree_test {
  OXR_AT_MOST,
  OXR_BELOW,
  OXR_AT_LEAST,
  OXR_ABOVE,
  OXR_EQUAL_TO,
  OXR_UNEQUAL_TO,
  OXR_MEMBER_OF,
  OXR_LEAF
} oxr_tree_test;

typedef struct oxr_vote {
  int64_t target;
  double weight;
} oxr_vote;

typedef struct oxr_tree_node {
  oxr_tree_test test;
  bool nan_passes;
  int next[2]; /* if the test fails, and if it passes */
  int parent;  /* -1 for a root. Of a node that several share, the first. */
  int64_t feature;
  double threshold;
  size_t first, count; /* a leaf's votes, or the members of a set */
} oxr_tree_node;

typedef struct oxr_trees {
  OXR_VECTOR(oxr_tree_node) nodes;
  oxr_ids roots;
  oxr_ids reachable; /* each after its parent */
  OXR_VECTOR(oxr_vote) votes;
  oxr_numbers members;
  int64_t features; /* one more than the highest that is tested */
} oxr_trees;

static inline bool oxr_is_tree_ensemble(const oxr_node *node) {
  return oxr_is_classical(node) &&
         oxr_node_is(node, "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor");
}

/* Fails with OXR_INVALID unless every path ends at a leaf. The votes' targets are not checked. */
OXR_RESULT oxr_read_trees(oxr_arena *arena, const oxr_model *model, const oxr_node *node,
                          oxr_trees *trees, oxr_error *error);

/* Whether a feature's value passes the test of a node that is no leaf. */
bool oxr_passes_test(const oxr_trees *trees, const oxr_tree_node *node, double value);

/* Returns the numbers that such a node compares with: its threshold, or its members. */
static inline oxr_numbers oxr_tested_numbers(const oxr_trees *trees, const oxr_tree_node *node) {
  if (node->test != OXR_MEMBER_OF) return (oxr_numbers){(double *)&node->threshold, 1};
  return (oxr_numbers){node->count ? trees->members.items + node->first : NULL, node->count};
}
