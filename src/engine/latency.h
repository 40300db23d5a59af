/* Times a model as it is deployed. */
#pragma once

#include "engine/engine.h"

/* Returns how many runs of so many seconds are worth timing. */
size_t oxr_runs_to_time(double seconds, size_t most);

/* Runs the segment `warmup` times and then `repeat` times, or for 0 about a second's worth. It
 * sorts `compiled->seconds`. */
OXR_RESULT oxr_time_segment(const oxr_job_context *job, oxr_arena *arena,
                            const oxr_segment *segment, size_t warmup, size_t repeat,
                            oxr_compiled *compiled);

enum { OXR_WARMUP = 2, OXR_FEWEST_TIMED = 5, OXR_MOST_TIMED = 100 };
