/* Finding sizes at which a model runs, where the usual ones do not do. Both functions change the
 * search's generated inputs, and keep the sizes that the user gave. */
#pragma once

#include "data/inputs.h"

/* Lengthens the dimensions that are too short for a convolution or a pool. */
OXR_RESULT oxr_lengthen_for_windows(oxr_arena *arena, const oxr_job_context *job,
                                    oxr_input_search *search);

/* If the model fails, tries the sizes in its constants and then common ones. */
OXR_RESULT oxr_search_sizes(oxr_arena *arena, const oxr_job_context *job, oxr_input_search *search,
                            bool *found);
