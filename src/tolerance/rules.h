/* The parts of the rule for a node, which only node.c calls. Each may change the ruling. */
#pragma once

#include "tolerance/node.h"

static inline void oxr_rule(oxr_ruling *ruling, oxr_grade grade, oxr_reason reason) {
  ruling->grade = grade;
  ruling->reason = reason;
}

/* quantization.c */

/* Accepts a difference of one quantization step between two runs of the same nodes. */
void oxr_excuse_requantization(const oxr_limits *limits, oxr_ruling *ruling);
/* Judges quantized nodes against others that are not, or not in the same way. */
OXR_RESULT oxr_judge_quantization(const oxr_evidence *evidence, oxr_arena *arena,
                                  oxr_ruling *ruling);

/* undefined.c: these are for the same nodes on two engines. */

/* Excuses a result that ONNX leaves open. */
void oxr_excuse_undefined(const oxr_evidence *evidence, oxr_ruling *ruling);
/* Excuses a classical model's scores as far as rounding explains them, and its labels at near-ties.
 * For labels, the nodes need not be the same. */
OXR_RESULT oxr_excuse_within_bounds(const oxr_evidence *evidence, oxr_arena *arena,
                                    const oxr_limits *limits, oxr_ruling *ruling);
/* Excuses a tied pixel of a Resize, a fully masked query, or a place that is scattered to twice. */
OXR_RESULT oxr_excuse_open_elements(const oxr_evidence *evidence, oxr_arena *arena,
                                    const oxr_limits *limits, oxr_ruling *ruling);
