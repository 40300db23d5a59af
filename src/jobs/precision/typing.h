/* In which type a mixed model makes and reads each float32 value. */
#pragma once

#include "jobs/precision/narrowing.h"

/* How a value is read. The caller and nodes that were not examined need it exact and by its name.
 */
enum { OXR_READ_WIDE = 1, OXR_READ_NARROW = 2, OXR_READ_BY_NAME = 4 };

typedef struct oxr_typing {
  const oxr_narrowing *plan;
  /* For each value: */
  uint8_t *reads;
  bool *made_narrow; /* by its node, or as it enters or leaves a body */
} oxr_typing;

/* Decides the types. Without `through_bodies`, all that enters or leaves a body is float32. */
OXR_RESULT oxr_choose_types(oxr_arena *arena, const oxr_narrowing *plan, bool through_bodies,
                            oxr_typing *typing);

/* Whether the step, which may be -1, computes in the narrow type. */
bool oxr_is_narrow_step(const oxr_narrowing *plan, int step);
/* Whether the step reads this input in the narrow type. */
bool oxr_reads_narrow(const oxr_typing *typing, int step, size_t position);
/* Whether the graph gives this output in the narrow type. */
bool oxr_gives_narrow(const oxr_typing *typing, int graph, size_t position);
/* Whether the value is a constant that no caller can replace. */
bool oxr_is_fixed_weight(const oxr_narrowing *plan, int value);
/* Whether a constant has no float32 copy in the written model. */
bool oxr_is_stored_narrow_only(const oxr_typing *typing, int value);
