/* Watches one run, so that the caller can cancel it and an endless one times out. */
#pragma once

#include "base/options.h"
#include "graph/segment.h"

/* How often a long run gives the progress callback a chance to cancel it. */
enum { OXR_HEARTBEAT_MILLISECONDS = 200 };

typedef struct oxr_watch {
  const oxr_options *options;
  const oxr_segment *segment; /* NULL if nothing runs, as while the runtime starts */
  int64_t rounds;             /* how often it runs, each with the whole time limit */
  double started, next_beat;
} oxr_watch;

oxr_watch oxr_start_watch(const oxr_options *options, const oxr_segment *segment, int64_t rounds);

/* Gives OXR_CANCELLED or OXR_TIMED_OUT if the run must end. It is cheap enough for every node. */
OXR_RESULT oxr_heartbeat(oxr_watch *watch, oxr_error *error);
