/* Tells a shortage of memory, threads or disk from a model that fails. Each function gives
 * OXR_NO_RESOURCES for a shortage. `segment` is NULL while the runtime starts. */
#pragma once

#include "engine/pool.h"
#include "engine/protocol.h"
#include "graph/segment.h"
#include "os/child.h"

/* Starts the worker. If that fails for another reason than a shortage, it gives OXR_UNAVAILABLE. */
OXR_RESULT oxr_start_worker(oxr_os_child *worker, const char *program, const oxr_pool *pool,
                            oxr_error *error);

/* The cause of OXR_CRASHED for a worker that lives, but whose answer cannot be true. */
#define OXR_DAMAGED_ANSWER "its answer is damaged"

/* Makes the response of a worker that died. */
OXR_RESULT oxr_explain_ending(oxr_arena *arena, oxr_os_ending ending, const oxr_segment *segment,
                              oxr_response *response, oxr_error *error);

/* Fails for the outcome OXR_SHORT_OF_RESOURCES, and for a locale that is not installed. */
OXR_RESULT oxr_check_shortage(const oxr_response *response, const oxr_pool *pool,
                              const oxr_segment *segment, oxr_error *error);

/* Fails if what the runtime wrote into this temporary folder may have been cut short. */
OXR_RESULT oxr_check_scratch_folder(oxr_arena *arena, const char *folder, oxr_error *error);
