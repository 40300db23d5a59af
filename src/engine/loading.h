/* Having an engine compile a whole model without running it. */
#pragma once

#include "engine/engine.h"

/* Whether the engine accepts the model with all that the file declares. */
OXR_RESULT oxr_try_loading(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                           const oxr_feeds *feeds, oxr_attempt *attempt);

/* Whether it accepts the file with its functions, names and order left as they are written. */
OXR_RESULT oxr_load_as_written(const oxr_job_context *job, oxr_arena *arena,
                               const oxr_program *program, oxr_attempt *attempt);

/* Sets `compiled->graph` to what the engine makes of the model at that level, or to NULL if the
 * model does not compile. A graph that cannot be saved is an error. */
OXR_RESULT oxr_optimize_model(const oxr_job_context *job, oxr_arena *arena, const oxr_model *model,
                              const char *level, oxr_compiled *compiled);
