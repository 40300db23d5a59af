/* The files that a job reads, which none of its outputs may replace. */
#pragma once

#include "base/arena.h"

typedef struct oxr_source {
  const char *path; /* absolute */
  const char *role; /* for messages: "the inputs", "the weights of model.onnx" */
} oxr_source;
typedef OXR_VECTOR(oxr_source) oxr_sources;

/* Both copy the strings. */
OXR_RESULT oxr_add_source(oxr_arena *arena, oxr_sources *sources, const char *path,
                          const char *role);
OXR_RESULT oxr_add_sources(oxr_arena *arena, oxr_sources *sources, const oxr_sources *more);

/* Fails if `path` is one of the sources, under any name. */
OXR_RESULT oxr_spare_sources(const oxr_sources *sources, const char *path, oxr_error *error);
