/* The numbers at which a node changes its behaviour: what it compares with, clips to or splits on.
 * They tell the probes where to look. */
#pragma once

#include "graph/program.h"

typedef enum oxr_measure {
  OXR_OF_ELEMENTS, /* the node treats elements below and above the number differently */
  OXR_OF_EQUALITY, /* it treats that one number differently */
  OXR_OF_LENGTH    /* the number is a length along `axis` */
} oxr_measure;

typedef struct oxr_threshold {
  const oxr_step *step; /* in the main graph; for a node in a body, the step that holds it */
  int value;            /* the tensor that is measured; -1 if it lies in a body, or there is none */
  oxr_measure measure;
  int64_t axis;
  double number;
} oxr_threshold;
typedef OXR_VECTOR(oxr_threshold) oxr_thresholds;

/* Appends those of a step and of its bodies. */
OXR_RESULT oxr_add_thresholds(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                              oxr_thresholds *thresholds, oxr_error *error);

/* Whether two have one number, as far as float16 can tell, and measure the same kind of thing. */
bool oxr_same_threshold(const oxr_threshold *a, const oxr_threshold *b);
