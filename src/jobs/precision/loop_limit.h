/* Ends a Loop that rounding has made endless, such as one that counts past 2048 in float16. */
#pragma once

#include "graph/program.h"

/* Builds the program of a model, in which each Loop fails when it comes to turn `limit`. */
OXR_RESULT oxr_program_with_loop_limit(oxr_arena *arena, const oxr_model *model, size_t limit,
                                       oxr_program **program, oxr_error *error);
