/* Reproduces the model that ONNX Runtime's OnnxModel.convert_float_to_float16 makes, so that a
 * block list can be measured before it is recommended. tests/test_advice.py compares this with the
 * real converter. */
#pragma once

#include "jobs/precision/narrowing.h"

/* Whether the converter leaves the node in float32. `listed` has node labels. */
bool oxr_converter_blocks(const oxr_map *listed, const oxr_node *node);
/* Returns the node of the main graph that is this one or has it in a subgraph, as it is written. */
const oxr_node *oxr_outermost_node(const oxr_node *node);
/* Whether the node lies inside a blocked one, where the converter does not look. */
bool oxr_converter_skips(const oxr_map *listed, const oxr_node *node);
/* Whether it casts this input back to float32, even for a node that it converts. */
bool oxr_converter_widens(const oxr_program *program, const oxr_node *node, size_t position);
/* Whether the value is an initializer that it stores as float16. */
bool oxr_converter_narrows(const oxr_narrowing *narrowing, const oxr_map *listed, int value);

/* Builds the converted model of a program without closed subgraphs, functions or sequences. No
 * node with floats may be blocked inside a body. `mixture` is
 * OXR_REAL or OXR_EMULATED. */
OXR_RESULT oxr_model_converted(const oxr_narrowing *narrowing, const oxr_map *listed,
                               oxr_mixture mixture, oxr_arena *arena, oxr_model **model);
