/* Which operators ONNX has at each opset of its own domain. */
#pragma once

#include "base/text.h"
#include "model/proto.h"

enum { OXR_NEWEST_OPSET = 29, OXR_TOO_NEW = -1 };

/* Returns the opset whose definition of the operator holds at `opset`. It is 0 if ONNX has no such
 * operator there, and OXR_TOO_NEW for an opset past OXR_NEWEST_OPSET. */
int oxr_operator_version(const char *op_type, int64_t opset);

/* Whether the node's operator is deprecated. `opset` is that of the node's domain. */
bool oxr_is_deprecated(const oxr_node *node, int64_t opset);
