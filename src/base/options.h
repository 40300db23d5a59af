/* The parsed form of the public options. */
#pragma once

#include "base/arena.h"

#include <onnxray/options.h>

typedef struct oxr_dim_size {
  const char *name;
  int64_t size;
} oxr_dim_size;

struct oxr_options {
  oxr_arena arena;
  const char *provider, *ort_library, *repro;
  const char *runtime, *reference_runtime, *rounding, *fallback; /* NULL unless given */
  const char *reference_provider, *reference_ort_library;        /* likewise */
  const char *level, *reference_level;                           /* of optimization; likewise */
  oxr_names custom_ops, tensors;
  OXR_VECTOR(oxr_dim_size) dims;
  int64_t threads, seed;
  size_t memory;
  double timeout; /* -1 unless given */
  bool fixed_tolerance;
  double atol, rtol;
  /* Of profile and precision: */
  const char *max_error, *trace;
  int64_t warmup, repeat, top; /* -1 unless given */
  /* Of the jobs that only read and write files: */
  const char *regex, *module, *meta_prefix;
  oxr_names names, operators, around, from, to, types;
  int64_t begin, end, radius;
  bool weights, columns, strip;
  oxr_progress progress;
  void *progress_context;
};

/* `options`, or the defaults for NULL. */
const oxr_options *oxr_options_or_default(const oxr_options *options);
