/* Saying what differs between the two sides of a comparison, from the nodes rather than their
 * results.
 */
#pragma once

#include "locate/scope.h"

typedef struct oxr_explanation {
  oxr_text text; /* the differences, separated by "; " */
  bool same_operator;
  bool aligned; /* the two last nodes read the same computed values, or plainly other ones */
  size_t attributes, constants, wires; /* how many of each differ */
  /* A floating-point weight or attribute differs, which is wrong even if these inputs hide it. */
  bool decisive;
  /* Nothing further on could make up for it: a few elements of a weight, for example. */
  bool self_evident;
  bool rounded;          /* a weight has been through a 16-bit type */
  bool other_mask;       /* a constant is another way to write "minus infinity" */
  bool swapped_branches; /* of an If */
  const char *attribute; /* the last that differs, or NULL */
  const char *wire[2];   /* of the last wrong wire, what is read and what the reference reads */
  int constant;          /* the candidate's first that differs, or -1 */
} oxr_explanation;

/* Starts another difference in the text, and returns the text. */
oxr_text *oxr_next_difference(oxr_explanation *explanation);

/* explain.c: compares the two last nodes operand by operand, and the weights of larger regions. */
OXR_RESULT oxr_explain(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                       oxr_explanation *explanation);
/* For regions that differ in their results and in no way that oxr_explain can name. */
void oxr_describe_regions(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                          oxr_text *text);

/* constants.c */

typedef struct oxr_constant_difference {
  bool differs; /* beyond rounding to the narrower type */
  bool sparse;  /* in a few elements of many */
  bool rounded; /* only as a trip through float16 or bfloat16 would leave it */
  size_t count, worst;
} oxr_constant_difference;

oxr_constant_difference oxr_compare_constants(const oxr_tensor *expected, const oxr_tensor *got);
/* " is 0.01, the reference has 1e-06", or " differs in 1 of 96 elements: ..." */
void oxr_describe_constant(oxr_text *text, const oxr_tensor *expected, const oxr_tensor *got,
                           oxr_constant_difference difference);

/* quantized.c */

/* The bits of the narrowest quantization in a region; 0 if it has none. */
int oxr_quantization_bits(const oxr_program *program, const oxr_region *region);
/* Looks for elements of an integer weight that no scale would give for the float weight. `*zero` is
 * the zero point that they were made with if one scale serves all, and otherwise NaN. */
OXR_RESULT oxr_find_misquantized(oxr_arena *arena, const oxr_tensor *real, const oxr_tensor *whole,
                                 oxr_excess *excess, double *zero);
/* The one zero point with which a step of the region reads `weight`, or NaN. */
double oxr_declared_zero_point(const oxr_program *program, const oxr_region *region, int weight);
