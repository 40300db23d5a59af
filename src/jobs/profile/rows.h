/* The layout of a profile's tables, which a comparison reads back, and sums over them. */
#pragma once

#include "jobs/job.h"

enum {
  OXR_ROW_SECONDS,
  OXR_ROW_SHARE,
  OXR_ROW_CALLS,
  OXR_ROW_KERNEL,
  OXR_ROW_ORIGIN,
  OXR_ROW_PROVIDER,
  OXR_ROW_FLOPS,
  OXR_ROW_BYTES,
  OXR_ROW_OF_PEAK,
  OXR_ROW_NODES,
  OXR_ROW_TENSORS,
  OXR_ROW_MODULE,
  OXR_ROW_SOURCE,
  OXR_ROW_WIDTH
};

/* The first cells of the report's first section. */
enum { OXR_LATENCY, OXR_LATENCY_LOW, OXR_LATENCY_HIGH };

/* The seconds of one or two profiles under one name. */
typedef struct oxr_time_group {
  const char *name;
  double seconds[2], kernels[2];
} oxr_time_group;

typedef struct oxr_time_groups {
  oxr_map positions;
  OXR_VECTOR(oxr_time_group) list;
} oxr_time_groups;

/* Adds a row's time under an operator, or a module with "*" for the number of a layer. A NULL name
 * adds nothing. */
OXR_RESULT oxr_add_to_group(oxr_arena *arena, oxr_time_groups *groups, const char *name, int side,
                            const oxr_cell *row);
/* Sorts by the change from side 0 to side 1, the largest first. With side 0 empty, that puts the
 * slowest first. */
void oxr_sort_groups(oxr_time_groups *groups);

/* Returns how many rows the short report shows: --top, or else `usual`. */
size_t oxr_rows_shown(const oxr_options *options, size_t usual);
