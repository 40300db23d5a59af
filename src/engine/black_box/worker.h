/* The process in which a black-box engine runs. */
#pragma once

#include "engine/attempt.h"
#include "engine/black_box/messages.h"
#include "engine/watch.h"
#include "os/child.h"

typedef struct oxr_black_box_worker {
  const oxr_options *options;
  const char *line[4]; /* the command that starts it; ends with NULL */
  const char *engine;  /* see OXR_START_ENGINE */
  oxr_names settings;
  oxr_os_child process;
} oxr_black_box_worker;

/* Starts the worker unless it runs. `answer` then has OXR_STARTED_FIELDS, and is otherwise empty.
 */
OXR_RESULT oxr_start_black_box(oxr_black_box_worker *self, oxr_arena *arena, oxr_names *answer,
                               oxr_error *error);
/* It takes the worker as `void *`, to serve as an arena's cleanup. */
void oxr_stop_black_box(void *worker);

/* Sends a request, and sets the attempt's outcome and cause. A worker that dies, or that does not
 * answer within `seconds`, has crashed. */
OXR_RESULT oxr_ask_black_box(oxr_black_box_worker *self, oxr_arena *arena, const oxr_names *request,
                             double seconds, oxr_names *answer, oxr_attempt *attempt,
                             oxr_error *error);
