/* Decides which weights can be replaced by random ones. */
#pragma once

#include "jobs/edit/slots.h"

/* Marks each symbol that is used as a shape, an index, a mask or a quantization parameter, directly
 * or after reshapes and casts. */
OXR_RESULT oxr_mark_meaningful(oxr_arena *arena, const oxr_index *index, bool **marked);

/* Returns why random numbers cannot replace this weight, or NULL if they can. `meaningful` is from
 * oxr_mark_meaningful. */
const char *oxr_reason_to_keep(const oxr_index *index, const bool *meaningful, int symbol,
                               oxr_dtype dtype);

typedef struct oxr_slot_use {
  const char *reason_to_keep; /* may be NULL */
  bool is_operand;            /* a node reads it as an input, so it may be a mask */
} oxr_slot_use;

/* The same for a slot. An attribute of a function is followed to the nodes that refer to it. */
OXR_RESULT oxr_find_slot_use(oxr_arena *arena, const oxr_slots *slots, const bool *meaningful,
                             const oxr_slot *slot, oxr_slot_use *use);
