/* The rule for a node: whether one result, computed from the right inputs, is right. sbs and check
 * both judge by it. outputs.h has the rule for a whole model. */
#pragma once

#include "engine/engine.h"
#include "tolerance/limits.h"
#include "tolerance/quantizers.h"

/* How the nodes that gave a result relate to those that gave the expected one. */
typedef enum oxr_relation {
  OXR_SAME_NODES,     /* with the same inputs and types: only the engine or its settings differ */
  OXR_RETYPED,        /* the same node, which may have read or written other types */
  OXR_EDITED,         /* the same operator, with another attribute, weight or wire */
  OXR_OTHER_OPERATOR, /* one node on each side, with the same inputs */
  OXR_REWRITTEN       /* anything else */
} oxr_relation;

/* A way to compute one value again. */
typedef struct oxr_computation {
  const oxr_job_context *job;
  const oxr_segment *segment; /* with its feeds; its `wanted` does not matter */
  int value;
} oxr_computation;

typedef struct oxr_evidence {
  const oxr_tensor *expected, *got;
  oxr_relation relation;
  oxr_computation own; /* computes `got`; it needs a job only if it is quantized */
  /* Computes `expected`. Without a job it cannot be rerun, so the limits alone decide. */
  oxr_computation reference;
  double roundoff;          /* of types that `own` does not show, such as the reference's; or 0 */
  int bits;                 /* of the narrowest quantization on either side, or 0 */
  bool reshaped;            /* the two hold their elements in different shapes, by design */
  oxr_paired_inputs inputs; /* of a quantized `own` */
} oxr_evidence;

/* From the best to the worst. */
typedef enum oxr_grade {
  OXR_ACCURATE,
  OXR_NO_RIGHT_ANSWER, /* random numbers, or inputs for which ONNX defines no result */
  OXR_EXPECTED_LOSS,
  OXR_NOT_JUDGED,
  OXR_HEAVY_LOSS, /* a fault if the model's outputs suffer */
  OXR_WRONG
} oxr_grade;

typedef struct oxr_ruling {
  oxr_grade grade;
  oxr_reason reason; /* OXR_NO_REASON if there is no difference to explain */
  double error;      /* relative; infinite for a wrong shape, NaN or infinity */
  double good_error; /* what rounding explains */
  double roundoff;   /* of the narrowest float that took part */
  double gain;       /* for OXR_WHY_WRONG_SCALE, the common factor */
  size_t at;         /* the worst element */
  oxr_comparison sums;
  const char *weight; /* a quantized one that is wrong; `gain` is then its factor, or its steps */
} oxr_ruling;

OXR_RESULT oxr_judge_node(const oxr_evidence *evidence, oxr_ruling *ruling);

/* Judges by the user's --atol and --rtol instead. */
oxr_ruling oxr_judge_by_tolerance(const oxr_evidence *evidence, double atol, double rtol);

/* Writes `before` and a clause on the ruling's reason, unless that needs no words. */
void oxr_text_ruling(oxr_text *text, const oxr_ruling *ruling, const char *before);
/* Writes "3 of 8 values are off, by up to 1: 2 at [1], `where` 3". */
void oxr_text_difference(oxr_text *text, const oxr_ruling *ruling, const oxr_tensor *expected,
                         const oxr_tensor *got, const char *where);
