/* The lists of numbers and strings that the operators of ai.onnx.ml hold in their attributes. */
#pragma once

#include "graph/program.h"

typedef OXR_VECTOR(double) oxr_numbers;

static inline bool oxr_is_classical(const oxr_node *node) {
  return oxr_equal(node->domain, "ai.onnx.ml");
}

/* Reads an attribute that has one of the space-separated `names`; NULL if there is none. */
OXR_RESULT oxr_read_attribute(oxr_arena *arena, const oxr_model *model, const oxr_node *node,
                              const char *names, const oxr_tensor **tensor, oxr_error *error);
/* The same for real numbers. A missing attribute gives an empty list. */
OXR_RESULT oxr_read_numbers(oxr_arena *arena, const oxr_model *model, const oxr_node *node,
                            const char *names, oxr_numbers *numbers, oxr_error *error);
