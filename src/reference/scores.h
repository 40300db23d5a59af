/* What the models of ai.onnx.ml share: a table of features in, and scores and labels out.
 *
 * Their weights are attributes, so nudging the inputs cannot tell what rounding explains. Each
 * score therefore carries a bound on that, by which a tilted evaluator moves it. */
#pragma once

#include "reference/call.h"

typedef struct oxr_feature_table {
  int64_t rows, columns;
  const double *at;
} oxr_feature_table;

/* Reads input 0, which is one row or a matrix. */
oxr_feature_table oxr_read_features(oxr_call *call);

typedef struct oxr_score {
  double value;
  double slack; /* how far a right kernel may be off; infinite if ONNX leaves the value open */
} oxr_score;

typedef struct oxr_scores {
  int64_t rows, columns;
  oxr_score *at;
  double tie_share; /* scores that differ by less than this share of their slack are equal */
} oxr_scores;

oxr_scores oxr_new_scores(oxr_call *call, int64_t rows, int64_t columns);

/* Returns how many roundings, each of the size of all terms together, a sum may be off by. */
static inline double oxr_roundings_of_sum(int64_t terms) {
  return fmin((double)terms, 8 * sqrt((double)terms)) + 4;
}
#define OXR_FLOAT_ROUNDOFF 0x1p-24

/* In the order in which TreeEnsemble numbers them. */
typedef enum oxr_transform {
  OXR_NO_TRANSFORM,
  OXR_SOFTMAX,
  OXR_LOGISTIC,
  OXR_SOFTMAX_ZERO,
  OXR_PROBIT
} oxr_transform;

/* Reads the attribute post_transform. */
oxr_transform oxr_transform_of(oxr_call *call);
oxr_score oxr_logistic(oxr_score score);

/* Turns one column, the score s of the second of two classes, into two: `total` - s and s. */
oxr_scores oxr_for_both_classes(oxr_call *call, const oxr_scores *scores, double total);

/* Transforms the scores in place, and gives them as an output. */
void oxr_give_scores(oxr_call *call, int64_t output, oxr_dtype dtype, const oxr_scores *scores,
                     oxr_transform transform);

/* Reads the classlabels_* attribute, which must not be empty. */
const oxr_array *oxr_class_labels(oxr_call *call);
/* Gives each row's best label as output 0. The first of equal scores wins. Tilted, the first or the
 * last wins of those that may be the best. */
void oxr_give_labels(oxr_call *call, const oxr_array *labels, const oxr_scores *scores);
