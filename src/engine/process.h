/* The worker's process: starting it, ending it, and what becomes of it in a fork. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

/* Not running when zeroed. It must not move while it runs. In the child of a fork it is no longer
 * running, since the worker belongs to the parent. */
typedef struct oxr_process {
  pid_t id;
  int socket;
  struct oxr_process *next;
} oxr_process;

/* Starts `program` with a socket to this process, and with `pool`, the file of shared memory. */
OXR_RESULT oxr_process_start(oxr_process *process, const char *program, int pool, oxr_error *error);

/* Kills it, unless it is already ending. Returns how it ended, as waitpid tells that. */
int oxr_process_stop(oxr_process *process, bool already_ending);

/* Changes at each fork, in the parent and in the child, once a process has been started. */
unsigned oxr_fork_count(void);
