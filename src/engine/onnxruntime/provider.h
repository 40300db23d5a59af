/* The names and options of execution providers. The adapter and the worker both use these. */
#pragma once

#include "engine/protocol.h"

/* Returns the length of the name without a final "ExecutionProvider". */
int oxr_provider_length(const char *name);
/* Whether both name one provider, as "cuda" and "CUDAExecutionProvider" do. */
bool oxr_same_provider(const char *a, const char *b);

/* Copies a provider, and adds the options that stand for its device's index and, if `exact`, for
 * full precision. An option that the user gave stays as it is. */
OXR_RESULT oxr_complete_provider(oxr_arena *arena, const oxr_provider *given, bool exact,
                                 oxr_provider *complete);
/* Sets the key's value in two lists of one length. */
OXR_RESULT oxr_set_pair(oxr_arena *arena, oxr_names *keys, oxr_names *values, const char *key,
                        const char *value);
