/* How far rounding may move a result. Every limit that decides whether a result is right is in this
 * folder, with its reason, and docs/method.md lists them. */
#pragma once

#include "graph/segment.h"
#include "tensor/difference.h"

/* The limit on the relative error of a node or a fused region. Good float32 kernels and fusions
 * measure up to 1e-6, and the smallest faults that matter, such as a constant off by 0.1%, about
 * 1e-4. */
#define OXR_FLOAT32_LIMIT 2e-5
/* The worst element may be this many times further off than the limit on the mean. */
#define OXR_PEAK_FACTOR 5
/* If all nodes agree, a float32 output is off by at most this, unless the model amplifies
 * rounding. */
#define OXR_ACCUMULATED_ROUNDING 1e-3
/* An error beyond this in a rewrite or a loop is not accepted as rounding without further
 * evidence. */
#define OXR_BEYOND_ROUNDING 1e-2
/* A lossy node counts as harmless if the outputs stay within this of the right ones. */
#define OXR_HARMLESS 0.05

/* Returns the relative error that rounding explains in one node whose narrowest type has that
 * roundoff. */
double oxr_rounding_limit(double roundoff);

static inline bool oxr_is_narrow(double roundoff) { return roundoff > oxr_roundoff(OXR_FLOAT32); }

/* Whether the node only moves or picks elements, so that its result is exact. */
bool oxr_is_exact(const oxr_node *node);
/* Whether the tilted evaluator tells how far rounding can move each of its results. */
bool oxr_has_error_bounds(const oxr_node *node);

/* Whether its kernels may be accurate only beside 1, and not for results near 0. */
bool oxr_is_approximated(const oxr_node *node);

/* What a segment's operators and types allow in one of its results. */
typedef struct oxr_limits {
  double roundoff; /* of the narrowest float that takes part */
  double relative; /* on the relative error; 0 unless the result is a float */
  double floor;    /* smaller differences are subnormal */
  /* These hold only if the other side computes the very same nodes: */
  bool exact;       /* nothing is rounded */
  bool elementwise; /* each element is within `relative`, however small it is */
  double absolute;  /* the error of polynomials that are fitted to results near 1, or 0 */
  double step;      /* the difference that quantization explains in one element, or 0 */
  bool requantizes; /* quantization explains an error in the whole result instead */
} oxr_limits;

/* Returns the limits for `result`, which is the segment's `value`. `roundoff` covers types that the
 * segment does not show, or is 0. Without `same_nodes`, the last five members stay zero. */
oxr_limits oxr_limits_of(const oxr_segment *segment, int value, const oxr_tensor *result,
                         double roundoff, bool same_nodes);
