#include "engine/latency.h"

#include "base/sort.h"

#include <math.h>

static const double TIMED_SECONDS = 1;

size_t oxr_runs_to_time(double seconds, size_t most) {
  return (size_t)fmin(fmax(TIMED_SECONDS / seconds, OXR_FEWEST_TIMED), (double)most);
}

oxr_status oxr_time_segment(const oxr_job_context *job, oxr_arena *arena,
                            const oxr_segment *segment, size_t warmup, size_t repeat,
                            oxr_compiled *compiled) {
  oxr_engine_settings settings = {OXR_OPTIMIZED, .warmup = warmup,
                                  .repeat = repeat ? repeat : OXR_FEWEST_TIMED};
  for (;;) {
    OXR_TRY(oxr_compile_and_run(job, arena, segment, &settings, compiled));
    if (compiled->attempt.outcome || !compiled->seconds.count) return OXR_OK;
    oxr_sort_doubles(compiled->seconds.items, compiled->seconds.count);
    if (repeat) return OXR_OK;
    settings.repeat = repeat = oxr_runs_to_time(*compiled->seconds.items, OXR_MOST_TIMED);
    if (repeat <= 2 * (size_t)OXR_FEWEST_TIMED) return OXR_OK;
  }
}
