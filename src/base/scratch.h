/* Temporary folders that an arena owns. */
#pragma once

#include "base/arena.h"

/* Makes a folder where the user wants temporary files. Freeing `arena` removes it. */
OXR_RESULT oxr_scratch_in(oxr_arena *arena, const char **folder, oxr_error *error);
