/* Applies the rules of onnx.checker. The rules on one operator's inputs and attributes are left to
 * ONNX Runtime, which applies them as it loads the file. */
#pragma once

#include "jobs/job.h"

typedef enum oxr_severity {
  OXR_TOLERATED, /* tools write it on purpose, and ONNX Runtime accepts it */
  OXR_MALFORMED,
  OXR_MISWIRED /* a name is read too early, or is defined twice */
} oxr_severity;

/* One rule that is broken. */
typedef struct oxr_violation {
  const char *rule; /* the format string of its message, which identifies it */
  oxr_severity severity;
  const char *message; /* describes the first occurrence */
  size_t places;
  oxr_node_list nodes; /* the first few, each with an origin */
} oxr_violation;
typedef OXR_VECTOR(oxr_violation) oxr_violations;

/* Lists the rules that `proto` breaks. It is the model's own or an edited copy. The only weights
 * that are read are sparse indices. */
OXR_RESULT oxr_find_violations(oxr_arena *arena, const oxr_model *model,
                               const oxr_model_proto *proto, oxr_violations *violations);

/* What the files of the validator share. */

/* A node that is being visited, and those around it. */
typedef struct oxr_visited_node {
  const oxr_node *node;
  const struct oxr_visited_node *holder;
  const char *subgraph; /* the holder's attribute */
} oxr_visited_node;

typedef struct oxr_validator {
  oxr_arena *arena;
  const oxr_model *model;
  const oxr_model_proto *proto;
  const oxr_function *function;  /* that is being visited, or NULL */
  const oxr_visited_node *visit; /* NULL outside any node */
  oxr_violations *violations;
} oxr_validator;

/* Records a violation at the node that is being visited. */
OXR_RESULT oxr_violate(oxr_validator *self, oxr_severity severity, const char *format, ...)
    OXR_PRINTF(3, 4);

#define OXR_REQUIRE(self, condition, ...)                                                          \
  OXR_TRY((condition) ? OXR_OK : oxr_violate(self, OXR_MALFORMED, __VA_ARGS__))

static inline const char *oxr_or_empty(const char *text) { return text ? text : ""; }

OXR_RESULT oxr_validate_tensor(oxr_validator *self, const oxr_initializer *tensor);
OXR_RESULT oxr_validate_sparse(oxr_validator *self, const oxr_sparse *sparse);
/* Checks that the file's IR version has the element types in `type`. */
OXR_RESULT oxr_validate_type(oxr_validator *self, const oxr_type *type, const char *name);
/* Checks an input or output of the main graph. */
OXR_RESULT oxr_validate_interface(oxr_validator *self, const oxr_value_info *info, bool is_input);
/* Checks an attribute, except for the graphs that it holds. */
OXR_RESULT oxr_validate_attribute(oxr_validator *self, const oxr_attribute *attribute);
/* Checks that the names in a message, and in those inside it, are UTF-8. */
OXR_RESULT oxr_validate_text(oxr_validator *self, const oxr_schema *schema, const void *message);
