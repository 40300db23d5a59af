/* A detector's answers: the boxes that its reader would draw. */
#pragma once

#include "tolerance/answers.h"

typedef struct oxr_detection {
  double left, top, right, bottom, score, label;
  size_t image, order;
} oxr_detection;
typedef OXR_VECTOR(oxr_detection) oxr_detections;

/* Tells whether the output at `position` holds boxes, and sets the reading's layout. With
 * `is_told`, the user has said so, and only its shape must allow it. */
bool oxr_find_box_layout(const oxr_program *program, const oxr_ids *values,
                         const oxr_tensor *const *tensors, size_t position, bool is_told,
                         oxr_reading *reading);

/* Lists each side's boxes that reach the threshold, the best first. Of raw ones that overlap, only
 * the best is kept. */
OXR_RESULT oxr_detect(oxr_arena *arena, const oxr_reading *reading, size_t position,
                      const oxr_tensor *const *expected, const oxr_tensor *const *got,
                      oxr_detections *right, oxr_detections *own);

/* Counts the pairs of boxes of one class that overlap by half or more. */
OXR_RESULT oxr_match_boxes(oxr_arena *arena, const oxr_detections *right, const oxr_detections *own,
                           size_t *pairs);
