/* The rule for a model's output. An output is weaker evidence than a node, since a deep model
 * accumulates rounding and may amplify it. So a small difference is never a fault by itself, and
 * the rule for a node decides it. */
#pragma once

#include "findings/reasons.h"
#include "tolerance/limits.h"

/* It has oxr_output_evidence, oxr_output_grade and oxr_output_distance. */
#include <onnxray_internal.h>

typedef struct oxr_output_ruling {
  oxr_output_grade grade;
  oxr_reason reason;
  double error; /* oxr_output_error */
} oxr_output_ruling;

oxr_output_ruling oxr_judge_output(const oxr_output_evidence *evidence);

/* Returns the relative error of an output; infinite if it is missing or has another shape. */
double oxr_output_error(const oxr_tensor *expected, const oxr_tensor *got);

/* Returns the limit on the error of an output that one model computes in two ways, as with and
 * without its cache. */
double oxr_path_limit(double roundoff);

/* Returns the limit on the error of a float32 output where the nodes cannot be judged. `noise` is
 * what rounding alone does to it, or NaN if that could not be measured. */
double oxr_limit_for_outputs(double noise);

bool oxr_is_finite(const oxr_tensor *tensor);
bool oxr_all_nan(const oxr_tensor *tensor);
