/* Lists the splits of a model, and finds the nodes in which two models' trees differ. */
#include "probe/splits.h"

#include "base/sort.h"

#include <math.h>
#include <stdlib.h>

static int by_column_then_threshold(const void *left, const void *right) {
  const oxr_split *a = left, *b = right;
  return a->column != b->column ? (a->column > b->column) - (a->column < b->column)
                                : (a->threshold > b->threshold) - (a->threshold < b->threshold);
}

oxr_status oxr_list_splits(oxr_arena *arena, const oxr_program *program, int input,
                           oxr_splits *splits) {
  const oxr_type *declared = oxr_value_at(program, input)->declared;
  oxr_features features;
  *splits = (oxr_splits){0};
  /* Which column of a map a key has depends on the other keys that it is given. */
  if (declared && declared->map) return OXR_OK;
  OXR_TRY(oxr_find_features(arena, program, &features));
  OXR_EACH (ensemble, features.ensembles)
    OXR_EACH (position, ensemble->trees.reachable) {
      const oxr_tree_node *node = &ensemble->trees.nodes.items[*position];
      const oxr_derivation *column = oxr_tested_column(ensemble, node);
      if (!column || column->feature->input != input || column->keys || column->is_rounded)
        continue;
      oxr_numbers thresholds = oxr_tested_numbers(&ensemble->trees, node);
      OXR_EACH (threshold, thresholds)
        if (!isnan(*threshold))
          OXR_PUSH(arena, *splits, (oxr_split){column->feature->column, *threshold});
    }
  if (!splits->count) return OXR_OK;
  oxr_sort(splits->items, splits->count, sizeof *splits->items, by_column_then_threshold);
  size_t count = 1;
  OXR_EACH (split, *splits)
    if (by_column_then_threshold(split, &splits->items[count - 1])) splits->items[count++] = *split;
  splits->count = count;
  return OXR_OK;
}

static uint64_t mix_number(uint64_t hash, double number) {
  float rounded = (float)number + 0.0F;
  return oxr_mix(hash, oxr_hash_bytes(&rounded, sizeof rounded));
}

static uint64_t hash_node(const oxr_trees *trees, const oxr_tree_node *node) {
  uint64_t hash = node->test;
  if (node->test == OXR_LEAF) {
    for (size_t i = 0; i < node->count; i++) {
      const oxr_vote *vote = &trees->votes.items[node->first + i];
      hash += mix_number((uint64_t)vote->target, vote->weight);
    }
    return hash;
  }
  oxr_numbers thresholds = oxr_tested_numbers(trees, node);
  hash = oxr_mix(oxr_mix(hash, (uint64_t)node->feature), node->nan_passes);
  OXR_EACH (threshold, thresholds) hash = mix_number(hash, *threshold);
  return hash;
}

/* The hashes of the path from a root to a node, without and with the node. */
typedef struct path_hash {
  uint64_t before, own;
} path_hash;

/* Hashes the path to each target. The order of the trees and the ids of the nodes do not count. */
static oxr_status hash_paths(oxr_arena *arena, const oxr_split_search *search, path_hash **hashes) {
  const oxr_ensemble *ensemble = NULL;
  uint64_t *of_node = NULL;
  OXR_NEW(arena, *hashes, search->all.count);
  for (size_t i = 0; i < search->all.count; i++) {
    const oxr_tree_target *target = &search->all.items[i];
    const oxr_trees *trees = &target->ensemble->trees;
    const oxr_tree_node *node = &trees->nodes.items[target->node];
    if (!of_node || target->ensemble != ensemble) OXR_NEW(arena, of_node, trees->nodes.count);
    ensemble = target->ensemble;
    uint64_t before = node->parent < 0 ? 0 : of_node[node->parent];
    bool passes = node->parent >= 0 && trees->nodes.items[node->parent].next[true] == target->node;
    of_node[target->node] = oxr_mix(oxr_mix(before, passes), hash_node(trees, node));
    (*hashes)[i] = (path_hash){before, of_node[target->node]};
  }
  return OXR_OK;
}

static int by_word(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

/* The first model's targets are the first `boundary` ones. */
static oxr_status find_differences(oxr_arena *arena, oxr_split_search *search, size_t boundary) {
  size_t counts[] = {boundary, search->all.count - boundary};
  path_hash *hashes;
  uint64_t *sorted;
  OXR_TRY(hash_paths(arena, search, &hashes));
  OXR_NEW(arena, sorted, search->all.count);
  uint64_t *const sets[] = {sorted, sorted + boundary};
  for (size_t i = 0; i < search->all.count; i++) sorted[i] = hashes[i].own;
  for (size_t side = 0; side < 2; side++)
    oxr_sort(sets[side], counts[side], sizeof *sorted, by_word);
  for (size_t i = 0; i < search->all.count; i++) {
    size_t other = i < boundary;
    if (!bsearch(&hashes[i].own, sets[other], counts[other], sizeof *sorted, by_word) &&
        (!hashes[i].before ||
         bsearch(&hashes[i].before, sets[other], counts[other], sizeof *sorted, by_word)))
      OXR_PUSH(arena, search->differing, search->all.items[i]);
  }
  return OXR_OK;
}

/* Whether some threshold lies between two float32 numbers, where a float32 copy of the model cannot
 * have it. */
static bool has_wide_thresholds(const oxr_split_search *search) {
  OXR_EACH (target, search->all) {
    const oxr_tree_node *node = &target->ensemble->trees.nodes.items[target->node];
    if (node->test != OXR_LEAF && fabs((float)node->threshold - node->threshold) > 0) return true;
  }
  return false;
}

oxr_status oxr_add_split_model(oxr_arena *arena, oxr_split_search *search,
                               const oxr_program *program, oxr_ids inputs) {
  oxr_split_model *model = &search->models[search->model_count++];
  size_t boundary = search->all.count;
  model->inputs = inputs;
  OXR_TRY(oxr_find_features(arena, program, &model->features));
  if (!model->features.of_value) return OXR_OK;
  OXR_NEW(arena, model->feed_of, program->values.count);
  OXR_EACH (input, program->inputs) {
    model->feed_of[*input] = oxr_ids_find(&inputs, *input);
    OXR_EACH (column, model->features.of_value[*input]) {
      search->knows_columns |= oxr_describe_feature(column->feature) != NULL;
      search->has_missing_values |= column->feature->may_be_missing;
    }
  }
  OXR_EACH (ensemble, model->features.ensembles)
    OXR_EACH (position, ensemble->trees.reachable) {
      const oxr_derivation *column =
          oxr_tested_column(ensemble, &ensemble->trees.nodes.items[*position]);
      search->keeps_clear |= column && !column->keys && column->is_rounded;
      OXR_PUSH(arena, search->all, (oxr_tree_target){model, ensemble, *position});
    }
  if (search->model_count == 1) return OXR_OK;
  search->keeps_clear |= has_wide_thresholds(search);
  return find_differences(arena, search, boundary);
}
