/* Parses the types that the user gives with --type. */
#pragma once

#include "model/model.h"

/* Replaces `*type` if one of `given`, each such as "x=float32[batch,3]", is for `name`. */
OXR_RESULT oxr_given_type(oxr_arena *arena, const oxr_names *given, const char *name,
                          const oxr_type **type, oxr_error *error);
