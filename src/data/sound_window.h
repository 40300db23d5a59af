#pragma once

#include "engine/engine.h"

/* Many voice models declare a free length, but take only a short window. For such a model, this
 * adds a length at which it runs to the `dims` of `options`, which is a copy of the job's. */
OXR_RESULT oxr_fix_sound_window(oxr_arena *arena, const oxr_job_context *job,
                                const oxr_program *program, oxr_options *options);
