/* The latency of each sample of a data set. */
#pragma once

#include "data/data_set.h"
#include "score/held_model.h"

enum { OXR_SLOWEST_KEPT = 5 };

typedef struct oxr_timed_samples {
  oxr_data_set *data;

  /* The first of those with the most elements. Unlike the slowest, it is the same on every run. */
  oxr_data_sample *largest;
  size_t largest_size;
  OXR_VECTOR(double) seconds;
  struct oxr_slow_sample {
    double seconds;
    const char *name;
  } slowest[OXR_SLOWEST_KEPT];
  oxr_held_model model;
} oxr_timed_samples;

OXR_RESULT oxr_time_samples(oxr_timed_samples *samples);
/* Adds the spread and the slowest samples to the report of the largest. */
OXR_RESULT oxr_report_times(oxr_timed_samples *samples);
