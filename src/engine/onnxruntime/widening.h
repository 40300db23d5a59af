/* Running bfloat16 on a provider that has no kernels for it: each segment computes in float32, and
 * its results are rounded back. */
#pragma once

#include "graph/segment.h"

/* Rewrites a segment's model and inputs. `narrowed` gets the names that stand for bfloat16; it
 * stays empty, and nothing changes, if there are none. Subgraphs are left as they are. */
OXR_RESULT oxr_widen_bfloat16(oxr_arena *arena, const oxr_model *model, oxr_graph *graph,
                              oxr_feeds *inputs, oxr_map *narrowed, oxr_error *error);
