/* Tree ensembles without the features that engines get wrong. */
#include "graph/trees.h"

#include "rewrite/forms.h"

enum { SOFTMAX = 1, LOGISTIC };

const char *oxr_transform_afterwards(oxr_rewriter *self) {
  int64_t number = oxr_int_attribute(self->node, "post_transform", 0);
  bool is_softmax = number == SOFTMAX || oxr_attribute_is(self->node, "post_transform", "SOFTMAX");
  if (!is_softmax && number != LOGISTIC &&
      !oxr_attribute_is(self->node, "post_transform", "LOGISTIC"))
    return NULL;
  const char *scores =
      oxr_set_attribute(self, oxr_emit_again(self), (oxr_attribute){.name = "post_transform"});
  return OXR_EMIT(self, is_softmax ? "Softmax" : "Sigmoid", scores);
}

/* TreeEnsemble's lists, with an item for each node. Those of the branches are false, then true. */
enum { FEATURES, NAN_PASSES, NEXT, IS_LEAF = NEXT + 2, LISTS = IS_LEAF + 2 };
static const char *const LIST_NAMES[LISTS] = {
    "nodes_featureids",   "nodes_missing_value_tracks_true",
    "nodes_falsenodeids", "nodes_truenodeids",
    "nodes_falseleafs",   "nodes_trueleafs"};

typedef struct forest {
  oxr_integers lists[LISTS];
  oxr_numbers modes, splits;
} forest;

static int64_t item_of(const oxr_node *node, size_t list, size_t at) {
  const oxr_attribute *given = oxr_find_attribute(&node->attributes, LIST_NAMES[list]);
  return given && at < given->ints.count ? given->ints.items[at] : 0;
}

/* Appends a test for equality. Its branches are those of `at`. */
static oxr_status copy_test(oxr_arena *arena, forest *self, size_t at, double number) {
  for (size_t i = 0; i < LISTS; i++) OXR_PUSH(arena, self->lists[i], self->lists[i].items[at]);
  OXR_PUSH(arena, self->modes, OXR_EQUAL_TO);
  OXR_PUSH(arena, self->splits, number);
  return OXR_OK;
}

static void swap(int64_t *a, int64_t *b) {
  int64_t first = *a;
  *a = *b;
  *b = first;
}

/* A set becomes a chain of tests, each of which fails into the next. */
static oxr_status simplify_test(oxr_arena *arena, forest *self, size_t at, oxr_numbers members) {
  oxr_integers *lists = self->lists;
  if (self->modes.items[at] == OXR_UNEQUAL_TO) {
    swap(&lists[NEXT].items[at], &lists[NEXT + 1].items[at]);
    swap(&lists[IS_LEAF].items[at], &lists[IS_LEAF + 1].items[at]);
    lists[NAN_PASSES].items[at] = !lists[NAN_PASSES].items[at];
  } else {
    self->splits.items[at] = members.count ? *members.items : NAN;
  }
  self->modes.items[at] = OXR_EQUAL_TO;
  for (size_t i = 1; i < members.count; i++) {
    OXR_TRY(copy_test(arena, self, at, members.items[i]));
    lists[IS_LEAF].items[at] = 0;
    lists[NEXT].items[at] = (int64_t)self->modes.count - 1;
    at = self->modes.count - 1;
  }
  return OXR_OK;
}

static oxr_status simplify_tests(oxr_rewriter *self, forest *made, bool *changes) {
  oxr_trees trees;
  OXR_TRY(oxr_read_trees(self->arena, self->builder->base->flat->model, self->node, &trees,
                         self->evaluator->error));
  size_t count = oxr_find_attribute(&self->node->attributes, *LIST_NAMES)->ints.count;
  for (size_t at = 0; at < count; at++) {
    for (size_t i = 0; i < LISTS; i++)
      OXR_PUSH(self->arena, made->lists[i], item_of(self->node, i, at));
    OXR_PUSH(self->arena, made->modes, trees.nodes.items[at].test);
    OXR_PUSH(self->arena, made->splits, trees.nodes.items[at].threshold);
  }
  for (size_t at = 0; at < count; at++) {
    const oxr_tree_node *node = &trees.nodes.items[at];
    if (node->test != OXR_UNEQUAL_TO && node->test != OXR_MEMBER_OF) continue;
    *changes = true;
    OXR_TRY(simplify_test(self->arena, made, at, oxr_tested_numbers(&trees, node)));
  }
  return OXR_OK;
}

static const char *set_numbers(oxr_rewriter *self, const char *term, const char *name,
                               oxr_dtype dtype, const oxr_numbers *numbers) {
  const oxr_tensor *tensor = oxr_tensor_from(
      self, dtype, (oxr_shape){1, &(int64_t){(int64_t)numbers->count}}, numbers->items);
  oxr_initializer *held = oxr_rewriter_room(self, 1, sizeof *held);
  if (!tensor || !held || !oxr_goes_on(self, oxr_make_initializer(self->arena, "", tensor, held)))
    return NULL;
  return oxr_set_attribute(self, term,
                           (oxr_attribute){.name = name, .type = OXR_ATTRIBUTE_TENSOR, .t = held});
}

/* The older operators name their modes, and have no sets. */
static oxr_status invert_named_tests(oxr_rewriter *self, oxr_attribute *modes,
                                     oxr_integers *lists) {
  static const char UNEQUAL[] = "BRANCH_NEQ", EQUAL[] = "BRANCH_EQ";
  const oxr_attribute *given = oxr_find_attribute(&self->node->attributes, modes->name);
  for (size_t at = 0; given && at < given->strings.count; at++) {
    oxr_span mode = given->strings.items[at];
    for (size_t i = NAN_PASSES; i < IS_LEAF; i++)
      OXR_PUSH(self->arena, lists[i], item_of(self->node, i, at));
    if (oxr_bytes_contain(mode.data, mode.size, UNEQUAL)) {
      swap(&lists[NEXT].items[at], &lists[NEXT + 1].items[at]);
      lists[NAN_PASSES].items[at] = !lists[NAN_PASSES].items[at];
      mode = (oxr_span){(const uint8_t *)EQUAL, sizeof EQUAL - 1};
      modes->type = OXR_ATTRIBUTE_STRINGS;
    }
    OXR_PUSH(self->arena, modes->strings, mode);
  }
  return OXR_OK;
}

static const char *write_older_ensemble(oxr_rewriter *self) {
  oxr_attribute modes = {.name = "nodes_modes"};
  oxr_integers lists[LISTS] = {0};
  if (!oxr_goes_on(self, invert_named_tests(self, &modes, lists)) || !modes.type) return NULL;
  const char *y = oxr_set_attribute(self, oxr_emit_again(self), modes);
  for (size_t i = NAN_PASSES; i < IS_LEAF; i++)
    y = oxr_set_ints(self, y, LIST_NAMES[i], lists[i].count, lists[i].items);
  return y;
}

const char *oxr_test_equality_only(oxr_rewriter *self) {
  if (!oxr_node_is(self->node, "TreeEnsemble")) return write_older_ensemble(self);
  forest made = {0};
  bool changes = false;
  if (!oxr_find_attribute(&self->node->attributes, *LIST_NAMES) ||
      !oxr_goes_on(self, simplify_tests(self, &made, &changes)) || !changes)
    return NULL;
  const char *y =
      oxr_set_attribute(self, oxr_emit_again(self), (oxr_attribute){.name = "membership_values"});
  for (size_t i = 0; i < LISTS; i++)
    y = oxr_set_ints(self, y, LIST_NAMES[i], made.lists[i].count, made.lists[i].items);
  y = set_numbers(self, y, "nodes_modes", OXR_UINT8, &made.modes);
  return set_numbers(self, y, "nodes_splits", oxr_input_fact(self, 0).dtype, &made.splits);
}
