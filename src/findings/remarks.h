/* Things to know about a result that are no findings, such as what could not be checked. */
#pragma once

#include "base/arena.h"
#include "findings/reasons.h"

/* Two lists of one length. */
typedef struct oxr_remarks {
  oxr_names texts, codes;
} oxr_remarks;

/* Adds a copy of the text, unless it is there. NULL, as from oxr_format, gives OXR_NO_MEMORY. */
OXR_RESULT oxr_remarks_add(oxr_arena *arena, oxr_remarks *remarks, oxr_reason reason,
                           const char *text);
/* Returns the first text with this reason's code, or NULL. */
const char *oxr_remarks_find(const oxr_remarks *remarks, const char *code);
/* Removes those of this reason. */
void oxr_remarks_remove(oxr_remarks *remarks, oxr_reason reason);
/* Adds all of `others` except those of the reason `unwanted`. */
OXR_RESULT oxr_remarks_merge(oxr_arena *arena, oxr_remarks *remarks, const oxr_remarks *others,
                             oxr_reason unwanted);
