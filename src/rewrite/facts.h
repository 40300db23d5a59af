/* What a rewrite may assume about a tensor. Types and ranks come from a run where inference finds
 * none. A size counts only if it is the same for every input. */
#pragma once

#include "engine/engine.h"
#include "graph/index.h"

#include <math.h>

typedef struct oxr_fact {
  oxr_dtype dtype;            /* OXR_UNDEFINED if it is not known */
  int rank;                   /* -1 if it is not known */
  int64_t dims[OXR_MAX_RANK]; /* -1 for one that may vary */
  const int64_t *seen;        /* the sizes in the run, or NULL */
  const oxr_tensor *value;    /* if it depends on no input, and is known */
} oxr_fact;

typedef struct oxr_sighting {
  oxr_dtype dtype;
  oxr_shape shape;
  const oxr_tensor *value; /* if it depends on no input */
  const oxr_tensor *list;  /* if it has a few integers, as a shape does */
} oxr_sighting;

/* What runs have shown, by the tensors' names. Start it as `{arena}`. */
typedef struct oxr_sightings {
  oxr_arena *arena;
  bool keeps_lists_only; /* no `value` is kept that is longer than a shape */
  oxr_map positions;
  OXR_VECTOR(oxr_sighting) all;
} oxr_sightings;

OXR_RESULT oxr_record_sighting(oxr_sightings *sightings, const oxr_value *value,
                               const oxr_tensor *tensor);
/* Runs the program as far as the values that are `wanted`, and records those that it reaches. */
OXR_RESULT oxr_sight(oxr_sightings *sightings, const oxr_job_context *job,
                     const oxr_program *program, const oxr_feeds *feeds, const oxr_ids *wanted);
const oxr_sighting *oxr_sighting_of(const oxr_sightings *sightings, const char *name);

typedef struct oxr_facts {
  const oxr_program *program;
  const oxr_sightings *sightings;
  oxr_index index;
  oxr_map symbols;
  bool is_static;    /* no size depends on the inputs */
  bool has_defaults; /* a caller may replace some constants */
} oxr_facts;

/* `program` is the whole of a nest. */
OXR_RESULT oxr_gather_facts(oxr_arena *arena, const oxr_program *program,
                            const oxr_sightings *sightings, oxr_facts *facts, oxr_error *error);
/* `value` may be -1. */
oxr_fact oxr_fact_of(const oxr_facts *facts, int value);

/* Counts an axis from the front. Returns -1 if it is out of range, or the rank is not known. */
static inline int64_t oxr_from_front(int64_t axis, int rank) {
  return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

/* Returns the name by which an edit knows a flattened node: its first output. */
const char *oxr_anchor_of(const oxr_node *node);
