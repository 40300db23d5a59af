/* Explains a difference by comparing the nodes themselves, and not their results. */
#pragma once

#include "locate/scope.h"
#include "tolerance/weights.h"

typedef struct oxr_explanation {
  oxr_text text; /* the differences, separated by "; " */
  bool same_operator;
  bool aligned; /* the last nodes of both sides correspond, judging by their inputs */
  size_t attributes, constants, wires; /* how many of each differ */
  /* A floating-point weight or attribute differs, which is wrong even if these inputs hide it. */
  bool decisive;
  /* No later node could compensate for the difference, as when a few elements of a weight
   * differ. */
  bool self_evident;
  bool rounded;          /* a weight has been rounded to a 16-bit type */
  bool other_mask;       /* a mask constant uses another value for minus infinity */
  bool swapped_branches; /* an If has its branches swapped */
  const char *attribute; /* the last attribute that differs, or NULL */
  const char *wire[2];   /* the last wrong input: the candidate's tensor, then the reference's */
  int constant;          /* the candidate's first constant that differs, or -1 */
} oxr_explanation;

/* Starts another difference in the text, and returns the text. */
oxr_text *oxr_next_difference(oxr_explanation *explanation);

/* explain.c: compares the two last nodes operand by operand, and the weights of larger regions. */
OXR_RESULT oxr_explain(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                       oxr_explanation *explanation);
/* Describes both regions, for when their results differ and oxr_explain finds no cause. */
void oxr_describe_regions(const oxr_isolated_run *isolation, const oxr_node_comparison *comparison,
                          oxr_text *text);

/* quantized.c */

/* Returns the bits of the narrowest quantization in a region; 0 if it has none. */
int oxr_quantization_bits(const oxr_program *program, const oxr_region *region);
/* Returns the one zero point with which a step of the region reads `weight`, or NaN. */
double oxr_declared_zero_point(const oxr_program *program, const oxr_region *region, int weight);
