/* The rule for a model's output. An output is weaker evidence than a node, since a deep model
 * accumulates rounding and may amplify it. So a small difference is never a fault by itself, and
 * the rule for a node decides it. */
#pragma once

#include "findings/reasons.h"
#include "tolerance/limits.h"

typedef struct oxr_output_evidence {
  const oxr_tensor *expected, *got;
  double roundoff;    /* of the narrowest float in either model, or 0 */
  double noise;       /* the oxr_output_distance that the reference loses to rounding, or 0 */
  bool nodes_agree;   /* each node before the output has been judged right */
  bool has_tolerance; /* the user gave --atol or --rtol, which replace the rule */
  double atol, rtol;
} oxr_output_evidence;

typedef enum oxr_output_grade {
  OXR_OUTPUT_AGREES,
  OXR_OUTPUT_AMPLIFIED, /* right, but the model amplifies its nodes' rounding */
  OXR_OUTPUT_UNCHECKED, /* rounding or NaN hides whether it is right */
  OXR_OUTPUT_SUSPECT,   /* off by more than one node's rounding: judge the nodes */
  OXR_OUTPUT_WRONG      /* wrong, even if every node agrees */
} oxr_output_grade;

typedef struct oxr_output_ruling {
  oxr_output_grade grade;
  oxr_reason reason;
  double error; /* oxr_output_error */
} oxr_output_ruling;

oxr_output_ruling oxr_judge_output(const oxr_output_evidence *evidence);

/* Returns the relative error of an output; infinite if it is missing or has another shape. */
double oxr_output_error(const oxr_tensor *expected, const oxr_tensor *got);
/* The same, but larger if one element is far off for its own size and larger elements hide that. */
double oxr_output_distance(const oxr_tensor *expected, const oxr_tensor *got);

/* Returns the limit on the error of an output that one model computes in two ways, as with and
 * without its cache. */
double oxr_path_limit(double roundoff);

bool oxr_is_finite(const oxr_tensor *tensor);
bool oxr_all_nan(const oxr_tensor *tensor);
