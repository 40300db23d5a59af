/* The faults of a conversion to a narrow type. One cause shows at many nodes, and is reported once.
 */
#pragma once

#include "locate/scope.h"

/* conversion.c */

/* Reports the Casts that keep the candidate from loading, and corrects them in its program, so that
 * the rest can be compared. Call it before the candidate runs. */
OXR_RESULT oxr_correct_stale_casts(oxr_scope *scope);
/* Makes one finding of all that says that a node's type is too narrow, and adds the next command to
 * it and to the origins. */
OXR_RESULT oxr_join_symptoms(oxr_scope *scope);

/* origins.c */

/* Blames the clamped constants and the rounding Casts that harm the outputs, in the place of the
 * nodes that amplify their error. */
OXR_RESULT oxr_blame_origins(oxr_scope *scope);

/* non_finite.c */

/* Finds the step at which the NaNs or infinities in an output start, and writes lines on it. Leaves
 * `*step` as it is if there is none. */
OXR_RESULT oxr_trace_non_finite(const oxr_scope *scope, int output, oxr_text *text,
                                const oxr_step **step);
