/* Ordering a graph's nodes so that each group can become one node. */
#pragma once

#include "base/arena.h"

/* A group, a part of one, or a node that is in none. */
typedef struct oxr_batch {
  int group; /* or -1 */
  oxr_ids nodes;
} oxr_batch;
typedef OXR_VECTOR(oxr_batch) oxr_batches;

/* Values of a node's group, beside those from 0. */
enum { OXR_UNGROUPED = -1, OXR_IMMOVABLE = -2 };

/* Gives the batches in an order that can run. An ungrouped node that lies between two of a group's
 * joins it; a group that another lies in the middle of is split. Gives OXR_INVALID for a cycle. */
OXR_RESULT oxr_batch_nodes(oxr_arena *arena, size_t count, const oxr_ids *dependencies, int *groups,
                           size_t group_count, oxr_batches *batches);
