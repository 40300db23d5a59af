/* The public options, parsed. Those that the layers below the jobs read are fields. A job reads its
 * own with oxr_get_option; see jobs/options.h. */
#pragma once

#include "base/arena.h"

#include <onnxray/options.h>

#define OXR_DEFAULT_PROVIDER "cpu"
enum { OXR_LEAST_MEMORY = 1 << 20, OXR_DEFAULT_PROBES = 48 };

typedef struct oxr_dim_size {
  const char *name;
  int64_t size;              /* -1 for a list of sizes */
  const oxr_integers *shape; /* the same sizes, for a name that is an input's; may be NULL */
} oxr_dim_size;

/* Where the samples of one role come from: the inputs, or the recorded outputs. */
typedef struct oxr_data_options {
  oxr_names sources; /* as --inputs takes them */
  oxr_sample_reader reader;
  void *context;
} oxr_data_options;

/* The values that an option without a field was given, in order. */
typedef struct oxr_given_option {
  const char *name;
  oxr_names values;
} oxr_given_option;

/* A job may copy it to change fields. The copy must not outlive the original, or be freed. */
struct oxr_options {
  oxr_arena arena;
  const char *provider, *ort_library, *repro;
  const char *runtime, *reference_runtime, *rounding, *fallback; /* NULL unless given */
  oxr_names custom_ops, runtime_settings, provider_settings, provider_libraries;
  OXR_VECTOR(oxr_dim_size) dims;
  int64_t threads, seed, probes;
  size_t memory;
  double timeout;       /* -1 unless given */
  bool fixed_tolerance; /* atol or rtol was given */
  double atol, rtol;
  double max_error; /* 0 unless given; see oxr_loss_bound */
  oxr_data_options inputs, expected;
  const char *python, *tokenizer, *preprocessor, *scale, *mean, *std, *channels, *rate;
  oxr_names read_as, bounds;
  double threshold;      /* 0 unless given */
  bool discards_results; /* oxr_run only summarizes the results of a data set */
  oxr_progress progress;
  void *progress_context;
  OXR_VECTOR(oxr_given_option) of_jobs;
};

/* `options`, or the defaults for NULL. */
const oxr_options *oxr_options_or_default(const oxr_options *options);

static inline bool oxr_has_data(const oxr_data_options *data) {
  return data->sources.count || data->reader;
}
