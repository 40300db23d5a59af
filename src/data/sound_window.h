#pragma once

#include "engine/engine.h"

/* Many voice models declare a free length, but are made for a short window: they fail on a long
 * one, or carry a state. For such a model, this adds a length at which it runs to the `dims` of
 * `options`, which is a copy of the job's. */
OXR_RESULT oxr_fix_sound_window(oxr_arena *arena, const oxr_job_context *job,
                                const oxr_program *program, oxr_options *options);
