/* The tree ensembles of ai.onnx.ml. */
#include "graph/trees.h"
#include "reference/encoders.h"
#include "reference/families.h"
#include "reference/scores.h"

/* In the order in which TreeEnsemble numbers them. */
typedef enum aggregate { AVERAGE, SUM, MIN, MAX } aggregate;

/* About the nanoseconds that a row takes in one tree. */
enum { TREE_COST = 50 };

typedef struct ensemble {
  oxr_trees trees;
  aggregate aggregate;
  double roundoff;
  oxr_feature_table x;
  oxr_scores scores;
} ensemble;

static ensemble read_ensemble(oxr_call *call, aggregate how) {
  ensemble self = {.aggregate = how, .roundoff = OXR_FLOAT_ROUNDOFF, .x = oxr_read_features(call)};
  oxr_insist(call,
             oxr_read_trees(&call->scratch, call->model, call->node, &self.trees, call->error));
  OXR_REQUIRE(call, self.trees.features <= self.x.columns,
              "its trees test feature %" PRId64 ", but the input has only %" PRId64,
              self.trees.features - 1, self.x.columns);
  return self;
}

static const oxr_tree_node *leaf_for(const oxr_trees *trees, int root, const double *row) {
  const oxr_tree_node *node = &trees->nodes.items[root];
  while (node->test != OXR_LEAF)
    node = &trees->nodes.items[node->next[oxr_passes_test(trees, node, row[node->feature])]];
  return node;
}

/* While the votes are gathered, a score's slack is the sum of their sizes, or -1 for no vote. */
static void add_vote(oxr_score *score, aggregate how, double weight) {
  if (score->slack < 0) {
    *score = (oxr_score){weight, fabs(weight)};
    return;
  }
  score->value = how == MIN   ? fmin(score->value, weight)
                 : how == MAX ? fmax(score->value, weight)
                              : score->value + weight;
  score->slack = how >= MIN ? fabs(score->value) : score->slack + fabs(weight);
}

static void score_rows(void *context, int64_t first, int64_t last) {
  const ensemble *self = context;
  const oxr_trees *trees = &self->trees;
  double count = (double)OXR_MAX(trees->roots.count, 1),
         divisor = self->aggregate == AVERAGE ? count : 1;
  for (int64_t row = first; row < last; row++) {
    oxr_score *scores = self->scores.at + row * self->scores.columns;
    OXR_FOR (i, self->scores.columns) scores[i].slack = -1;
    OXR_EACH (root, trees->roots) {
      const oxr_tree_node *leaf = leaf_for(trees, *root, self->x.at + row * self->x.columns);
      OXR_FOR (i, leaf->count) {
        const oxr_vote *vote = &trees->votes.items[leaf->first + (size_t)i];
        add_vote(&scores[vote->target], self->aggregate, vote->weight);
      }
    }
    OXR_FOR (i, self->scores.columns) {
      scores[i].value /= divisor;
      scores[i].slack =
          fmax(scores[i].slack, 0) / divisor * self->roundoff / self->scores.tie_share;
    }
  }
}

static const oxr_array *base_values(oxr_call *call) {
  return oxr_list_attribute(call, "base_values base_values_as_tensor");
}

static oxr_scores score(oxr_call *call, ensemble *self, int64_t targets) {
  OXR_EACH (vote, self->trees.votes)
    OXR_REQUIRE(call, vote->target >= 0 && vote->target < targets,
                "a leaf votes for target %" PRId64 ", but there are %" PRId64, vote->target,
                targets);
  const oxr_array *base = base_values(call);
  OXR_REQUIRE(call, !base->count || base->count == targets,
              "it has %" PRId64 " base values for %" PRId64 " scores", base->count, targets);
  const double *offsets = base->count ? oxr_reals(call, base) : NULL;
  int64_t count = (int64_t)self->trees.roots.count;
  self->scores = oxr_new_scores(call, self->x.rows, targets);
  /* The weights were rounded once, so the shares of an even vote need not add up to equal sums. */
  self->scores.tie_share = 1 / oxr_roundings_of_sum(count);
  oxr_share(call, self->x.rows, TREE_COST * count, score_rows, self);
  OXR_FOR (i, offsets ? self->x.rows * targets : 0) {
    self->scores.at[i].value += offsets[i % targets];
    self->scores.at[i].slack +=
        fabs(offsets[i % targets]) * self->roundoff / self->scores.tie_share;
  }
  return self->scores;
}

static void regress(oxr_call *call) {
  static const aggregate CHOICES[] = {SUM, AVERAGE, MIN, MAX};
  ensemble self =
      read_ensemble(call, CHOICES[oxr_choice(call, "aggregate_function", "SUM AVERAGE MIN MAX")]);
  oxr_scores scores = score(call, &self, oxr_count(call, "n_targets", 0));
  oxr_give_scores(call, 0, OXR_FLOAT32, &scores, oxr_transform_of(call));
}

static int64_t numbered_choice(oxr_call *call, const char *name, int64_t usual, int64_t last) {
  int64_t choice = oxr_int(call, name, usual);
  OXR_REQUIRE(call, choice >= 0 && choice <= last,
              "%s is %" PRId64 ", but must be from 0 to %" PRId64, name, choice, last);
  return choice;
}

static void regress_in_any_float(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, 2);
  oxr_require_floats(call, x);
  ensemble self =
      read_ensemble(call, (aggregate)numbered_choice(call, "aggregate_function", SUM, MAX));
  self.roundoff = fmin(self.roundoff, oxr_roundoff(x->dtype));
  oxr_scores scores = score(call, &self, oxr_count(call, "n_targets", 0));
  oxr_give_scores(call, 0, x->dtype, &scores,
                  (oxr_transform)numbered_choice(call, "post_transform", 0, OXR_PROBIT));
}

/* For two classes, converters write only the second one's score, and under the first one's id. It
 * is a probability if no weight is negative and nothing transforms it, and otherwise a margin. */
static void classify(oxr_call *call) {
  ensemble self = read_ensemble(call, SUM);
  const oxr_array *labels = oxr_class_labels(call);
  oxr_transform transform = oxr_transform_of(call);
  bool has_one_score = labels->count == 2, is_positive = true;
  OXR_EACH (vote, self.trees.votes) {
    has_one_score &= vote->target == self.trees.votes.items->target;
    is_positive &= vote->weight >= 0;
  }
  if (has_one_score && base_values(call)->count == 2)
    oxr_decline(call, "two base values for one score, which ONNX does not define");
  if (has_one_score && self.trees.votes.count && self.trees.votes.items->target == 1)
    oxr_decline(call, "votes for only the second of two classes, which ONNX does not define");
  oxr_scores scores = score(call, &self, has_one_score ? 1 : labels->count);
  bool is_probability = transform == OXR_PROBIT || (transform == OXR_NO_TRANSFORM && is_positive);
  if (has_one_score) scores = oxr_for_both_classes(call, &scores, is_probability);
  oxr_give_labels(call, labels, &scores);
  oxr_give_scores(call, 1, OXR_FLOAT32, &scores, transform);
}

const oxr_operator oxr_tree_rows[] = {{"TreeEnsemble", regress_in_any_float, 1},
                                      {"TreeEnsembleClassifier", classify, 1},
                                      {"TreeEnsembleRegressor", regress, 1},
                                      {0}};
