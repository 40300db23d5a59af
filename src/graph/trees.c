#include "graph/trees.h"

#include "base/sort.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

typedef struct reader {
  oxr_arena *arena;
  const oxr_model *model;
  const oxr_node *node;
  oxr_trees *trees;
  oxr_error *error;
} reader;

static const size_t ANY_COUNT = SIZE_MAX;

static oxr_status check_count(const reader *self, const char *names, size_t found, size_t count) {
  if (found > INT_MAX / 2) return OXR_FAIL(self->error, OXR_INVALID, "it has too many nodes");
  if (count == ANY_COUNT || found == count) return OXR_OK;
  return OXR_FAIL(self->error, OXR_INVALID, "%.*s has %zu item%s where %zu are needed",
                  (int)strcspn(names, " "), names, found, oxr_plural(found), count);
}

static oxr_status read_integers(const reader *self, const char *name, size_t count,
                                oxr_integers *list) {
  const oxr_attribute *attribute = oxr_find_attribute(&self->node->attributes, name);
  *list = attribute ? attribute->ints : (oxr_integers){0};
  return check_count(self, name, list->count, count);
}

static oxr_status read_reals(const reader *self, const char *names, size_t count,
                             oxr_numbers *list) {
  OXR_TRY(oxr_read_numbers(self->arena, self->model, self->node, names, list, self->error));
  return check_count(self, names, list->count, count);
}

/* Makes the nodes that the attributes nodes_* list, and room for `leaves` more. */
static oxr_status read_tests(const reader *self, const char *thresholds_names, size_t leaves,
                             size_t *count) {
  static const char NAN_RULES[] = "nodes_missing_value_tracks_true";
  oxr_trees *trees = self->trees;
  oxr_integers features, nan_rules;
  oxr_numbers thresholds;
  OXR_TRY(read_integers(self, "nodes_featureids", ANY_COUNT, &features));
  OXR_TRY(read_reals(self, thresholds_names, *count = features.count, &thresholds));
  OXR_TRY(read_integers(self, NAN_RULES, ANY_COUNT, &nan_rules));
  if (nan_rules.count) OXR_TRY(check_count(self, NAN_RULES, nan_rules.count, *count));
  OXR_NEW(self->arena, trees->nodes.items, trees->nodes.count = *count + leaves);
  for (size_t i = 0; i < *count; i++)
    trees->nodes.items[i] = (oxr_tree_node){.nan_passes = nan_rules.count && nan_rules.items[i],
                                            .feature = features.items[i],
                                            .threshold = thresholds.items[i]};
  return OXR_OK;
}

/* The older operators name a node by its tree and an id within that. */
typedef struct named_node {
  int64_t tree, id;
  int position;
} named_node;

static int by_name(const void *left, const void *right) {
  const named_node *a = left, *b = right;
  return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree)
                            : (a->id > b->id) - (a->id < b->id);
}

static oxr_status find_node(const reader *self, const named_node *names, int64_t tree, int64_t id,
                            int *position) {
  const named_node *found =
      bsearch(&(named_node){tree, id}, names, self->trees->nodes.count, sizeof *names, by_name);
  if (!found)
    return OXR_FAIL(self->error, OXR_INVALID, "tree %" PRId64 " has no node %" PRId64, tree, id);
  *position = found->position;
  return OXR_OK;
}

/* Sorts the names. The root of a tree is its first node in the file. */
static oxr_status index_names(const reader *self, named_node *names, size_t count) {
  oxr_ids *roots = &self->trees->roots;
  bool is_sorted = true;
  for (size_t i = 1; i < count; i++) is_sorted &= by_name(&names[i - 1], &names[i]) <= 0;
  if (!is_sorted) oxr_sort(names, count, sizeof *names, by_name);
  for (size_t i = 0; i < count; i++) {
    if (i && !by_name(&names[i - 1], &names[i]))
      return OXR_FAIL(self->error, OXR_INVALID, "tree %" PRId64 " has two nodes %" PRId64,
                      names[i].tree, names[i].id);
    if (!i || names[i - 1].tree != names[i].tree) OXR_PUSH(self->arena, *roots, INT_MAX);
    roots->items[roots->count - 1] = OXR_MIN(roots->items[roots->count - 1], names[i].position);
  }
  return OXR_OK;
}

static oxr_status read_mode(const reader *self, oxr_span mode, oxr_tree_test *test) {
  static const char *const MODES[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",       "BRANCH_GT",
                                      "BRANCH_EQ",  "BRANCH_NEQ", [OXR_LEAF] = "LEAF"};
  for (size_t i = 0; i < OXR_COUNT(MODES); i++) {
    *test = (oxr_tree_test)i;
    if (MODES[i] && mode.size == strlen(MODES[i]) && memcmp(mode.data, MODES[i], mode.size) == 0)
      return OXR_OK;
  }
  return OXR_FAIL(self->error, OXR_INVALID, "nodes_modes has an unknown mode");
}

/* Gives each node its votes, which the file may list in any order. */
static oxr_status read_named_votes(const reader *self, const named_node *names) {
  static const char *const ATTRIBUTES[][4] = {
      {"target_treeids", "target_nodeids", "target_ids", "target_weights target_weights_as_tensor"},
      {"class_treeids", "class_nodeids", "class_ids", "class_weights class_weights_as_tensor"}};
  const char *const *attributes = ATTRIBUTES[oxr_node_is(self->node, "TreeEnsembleClassifier")];
  oxr_trees *trees = self->trees;
  oxr_integers tree_ids, node_ids, targets;
  oxr_numbers weights;
  int *owners;
  OXR_TRY(read_integers(self, attributes[0], ANY_COUNT, &tree_ids));
  size_t count = tree_ids.count, first = 0;
  OXR_TRY(read_integers(self, attributes[1], count, &node_ids));
  OXR_TRY(read_integers(self, attributes[2], count, &targets));
  OXR_TRY(read_reals(self, attributes[3], count, &weights));
  OXR_NEW(self->arena, owners, count);
  OXR_NEW(self->arena, trees->votes.items, trees->votes.count = count);
  for (size_t i = 0; i < count; i++) {
    OXR_TRY(find_node(self, names, tree_ids.items[i], node_ids.items[i], &owners[i]));
    trees->nodes.items[owners[i]].count++;
  }
  OXR_EACH (node, trees->nodes) {
    node->first = first;
    first += node->count;
    node->count = 0;
  }
  for (size_t i = 0; i < count; i++) {
    oxr_tree_node *owner = &trees->nodes.items[owners[i]];
    trees->votes.items[owner->first + owner->count++] =
        (oxr_vote){targets.items[i], weights.items[i]};
  }
  return OXR_OK;
}

static oxr_status read_named_nodes(const reader *self) {
  size_t count;
  oxr_integers tree_ids, node_ids, next[2];
  named_node *names;
  const oxr_attribute *modes = oxr_find_attribute(&self->node->attributes, "nodes_modes");
  OXR_TRY(read_tests(self, "nodes_values nodes_values_as_tensor", 0, &count));
  OXR_TRY(check_count(self, "nodes_modes", modes ? modes->strings.count : 0, count));
  OXR_TRY(read_integers(self, "nodes_treeids", count, &tree_ids));
  OXR_TRY(read_integers(self, "nodes_nodeids", count, &node_ids));
  OXR_TRY(read_integers(self, "nodes_falsenodeids", count, &next[false]));
  OXR_TRY(read_integers(self, "nodes_truenodeids", count, &next[true]));
  OXR_NEW(self->arena, names, count);
  for (size_t i = 0; i < count; i++)
    names[i] = (named_node){tree_ids.items[i], node_ids.items[i], (int)i};
  OXR_TRY(index_names(self, names, count));
  for (size_t i = 0; modes && i < count; i++) {
    oxr_tree_node *node = &self->trees->nodes.items[i];
    OXR_TRY(read_mode(self, modes->strings.items[i], &node->test));
    for (int side = 0; side < 2 && node->test != OXR_LEAF; side++)
      OXR_TRY(find_node(self, names, tree_ids.items[i], next[side].items[i], &node->next[side]));
  }
  return read_named_votes(self, names);
}

static oxr_status check_position(const reader *self, const char *name, int64_t position,
                                 size_t count) {
  return position >= 0 && (size_t)position < count
             ? OXR_OK
             : OXR_FAIL(self->error, OXR_INVALID,
                        "%s has %" PRId64 ", which is out of range for a size of %zu", name,
                        position, count);
}

/* Sets the tests of TreeEnsemble's nodes. Its sets of members follow each other, ended by NaN. */
static oxr_status read_numbered_modes(const reader *self, size_t count) {
  oxr_numbers modes, *members = &self->trees->members;
  size_t next = 0;
  OXR_TRY(read_reals(self, "nodes_modes", count, &modes));
  OXR_TRY(read_reals(self, "membership_values", ANY_COUNT, members));
  for (size_t i = 0; i < count; i++) {
    oxr_tree_node *node = &self->trees->nodes.items[i];
    if (!(modes.items[i] >= 0 && modes.items[i] < OXR_LEAF))
      return OXR_FAIL(self->error, OXR_INVALID, "nodes_modes has an unknown mode");
    node->test = (oxr_tree_test)modes.items[i];
    if (node->test != OXR_MEMBER_OF) continue;
    if (next >= members->count)
      return OXR_FAIL(self->error, OXR_INVALID, "membership_values has too few sets");
    node->first = next;
    while (next < members->count && !isnan(members->items[next])) next++;
    node->count = next++ - node->first;
  }
  return OXR_OK;
}

/* TreeEnsemble refers to nodes by position, and lists its leaves apart. They come last here. */
static oxr_status read_numbered_nodes(const reader *self) {
  static const char *const NEXT[] = {"nodes_falsenodeids", "nodes_truenodeids"},
                           *const IS_LEAF[] = {"nodes_falseleafs", "nodes_trueleafs"};
  oxr_trees *trees = self->trees;
  oxr_integers targets, next, is_leaf, roots;
  oxr_numbers weights;
  size_t count;
  OXR_TRY(read_integers(self, "leaf_targetids", ANY_COUNT, &targets));
  OXR_TRY(read_reals(self, "leaf_weights", targets.count, &weights));
  OXR_TRY(read_tests(self, "nodes_splits", targets.count, &count));
  OXR_TRY(read_numbered_modes(self, count));
  for (size_t i = 0; i < targets.count; i++) {
    trees->nodes.items[count + i] = (oxr_tree_node){OXR_LEAF, .first = i, .count = 1};
    OXR_PUSH(self->arena, trees->votes, (oxr_vote){targets.items[i], weights.items[i]});
  }
  for (int side = 0; side < 2; side++) {
    OXR_TRY(read_integers(self, NEXT[side], count, &next));
    OXR_TRY(read_integers(self, IS_LEAF[side], count, &is_leaf));
    for (size_t i = 0; i < count; i++) {
      OXR_TRY(check_position(self, NEXT[side], next.items[i],
                             is_leaf.items[i] ? targets.count : count));
      trees->nodes.items[i].next[side] = (int)next.items[i] + (is_leaf.items[i] ? (int)count : 0);
    }
  }
  OXR_TRY(read_integers(self, "tree_roots", ANY_COUNT, &roots));
  OXR_EACH (root, roots) {
    OXR_TRY(check_position(self, "tree_roots", *root, count));
    OXR_PUSH(self->arena, trees->roots, (int)*root);
  }
  return OXR_OK;
}

/* Lists the nodes that the roots reach, and counts the branches that lead to each. */
static oxr_status link_parents(const reader *self, int *branches) {
  oxr_trees *trees = self->trees;
  bool *seen;
  OXR_NEW(self->arena, seen, trees->nodes.count);
  OXR_EACH (node, trees->nodes) node->parent = -1;
  OXR_EACH (root, trees->roots) {
    if (!seen[*root]) OXR_PUSH(self->arena, trees->reachable, *root);
    seen[*root] = true;
  }
  for (size_t i = 0; i < trees->reachable.count; i++) {
    int position = trees->reachable.items[i];
    const oxr_tree_node *node = &trees->nodes.items[position];
    if (node->test == OXR_LEAF) continue;
    OXR_TRY(check_position(self, "nodes_featureids", node->feature, INT_MAX));
    trees->features = OXR_MAX(trees->features, node->feature + 1);
    for (int side = 0; side < 2; side++) {
      int child = node->next[side];
      branches[child]++;
      if (seen[child]) continue;
      seen[child] = true;
      trees->nodes.items[child].parent = position;
      OXR_PUSH(self->arena, trees->reachable, child);
    }
  }
  return OXR_OK;
}

/* Removes the nodes that no branch leads to, again and again. Those on a cycle remain. */
static oxr_status check_for_cycles(const reader *self, int *branches) {
  const oxr_trees *trees = self->trees;
  int *removed;
  size_t count = 0;
  OXR_NEW(self->arena, removed, trees->reachable.count);
  OXR_EACH (position, trees->reachable)
    if (!branches[*position]) removed[count++] = *position;
  for (size_t i = 0; i < count; i++) {
    const oxr_tree_node *node = &trees->nodes.items[removed[i]];
    for (int side = 0; side < 2 && node->test != OXR_LEAF; side++)
      if (!--branches[node->next[side]]) removed[count++] = node->next[side];
  }
  return count == trees->reachable.count
             ? OXR_OK
             : OXR_FAIL(self->error, OXR_INVALID, "one of its trees has a cycle");
}

oxr_status oxr_read_trees(oxr_arena *arena, const oxr_model *model, const oxr_node *node,
                          oxr_trees *trees, oxr_error *error) {
  const reader self = {arena, model, node, trees, error};
  int *branches;
  *trees = (oxr_trees){0};
  OXR_TRY(oxr_node_is(node, "TreeEnsemble") ? read_numbered_nodes(&self) : read_named_nodes(&self));
  OXR_NEW(arena, branches, trees->nodes.count);
  OXR_TRY(link_parents(&self, branches));
  return check_for_cycles(&self, branches);
}

bool oxr_passes_test(const oxr_trees *trees, const oxr_tree_node *node, double value) {
  if (isnan(value)) return node->nan_passes;
  switch (node->test) {
  case OXR_AT_MOST: return value <= node->threshold;
  case OXR_BELOW: return value < node->threshold;
  case OXR_AT_LEAST: return value >= node->threshold;
  case OXR_ABOVE: return value > node->threshold;
  case OXR_EQUAL_TO: return value == node->threshold;
  case OXR_UNEQUAL_TO: return value != node->threshold;
  default:
    for (size_t i = 0; i < node->count; i++)
      if (value == trees->members.items[node->first + i]) return true;
    return false;
  }
}
