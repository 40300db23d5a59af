/* The forms in which a model is printed. */
#pragma once

#include "base/options.h"
#include "graph/index.h"

typedef struct oxr_printing {
  oxr_text *text; /* its arena is for scratch */
  const oxr_model *model;
  const oxr_options *options;
  oxr_error *error;
} oxr_printing;

/* A readable program. */
OXR_RESULT oxr_print_listing(const oxr_printing *printing);
/* Protobuf's text format. */
OXR_RESULT oxr_print_raw(const oxr_printing *printing);
/* ONNX's textual syntax. */
OXR_RESULT oxr_print_syntax(const oxr_printing *printing);
/* A node a line, with the edges drawn beside them. */
OXR_RESULT oxr_print_lanes(const oxr_printing *printing);
/* Each node with the types of its inputs and outputs. */
OXR_RESULT oxr_print_shapes(const oxr_printing *printing);
/* For Graphviz. */
OXR_RESULT oxr_print_dot(const oxr_printing *printing);
