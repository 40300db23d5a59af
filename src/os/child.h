/* A child process that works for this one, with a channel and shared memory between them. */
#pragma once

#include "os/file.h"

/* Not running when zeroed. It must not move while it runs. After a fork it belongs to the original
 * process alone, and the copy sees it as not running. */
typedef struct oxr_os_child {
  int id; /* 0 unless it is running */
  oxr_os_handle channel;
  struct oxr_os_child *next;  /* on POSIX, in the list of running children */
  oxr_os_handle process, job; /* on Windows */
} oxr_os_child;

/* Starts the program `line[0]` without standard streams. `line` ends with NULL. `memory` is the
 * shared memory's handle, or -1. The child finds its channel as descriptor 3. */
oxr_os_error oxr_os_start_child(oxr_os_child *child, const char *const *line, oxr_os_handle memory);

typedef struct oxr_os_ending {
  enum {
    OXR_OS_EXITED,
    OXR_OS_CRASHED,
    OXR_OS_KILLED, /* by force, as the system does when it lacks memory */
    OXR_OS_STOPPED /* by another process, or by a limit on its time */
  } kind;
  int code;             /* the exit status, if it exited */
  char description[80]; /* otherwise the signal or the exception, as in "Aborted, signal 6" */
} oxr_os_ending;

/* Kills the child, unless it is already ending, and waits for it. Accepts one that is not running.
 */
oxr_os_ending oxr_os_stop_child(oxr_os_child *child, bool already_ending);

/* A number that changes at each later fork, in both of the processes. */
unsigned oxr_os_fork_count(void);

/* The rest is for the child's own use. */

/* Makes this process fit to be a child. It then ends when its parent does, ignores Ctrl-C, and
 * exits with `out_of_memory_status` if it crashes for lack of memory. Gives false, and changes
 * nothing, if it was not started by oxr_os_start_child. */
bool oxr_os_become_child(int out_of_memory_status);
/* Call it before each new piece of work, so that an earlier failed allocation is not taken for the
 * cause of a crash. */
void oxr_os_forget_failures(void);

oxr_os_handle oxr_os_parent_channel(void);
oxr_os_handle oxr_os_parent_memory(void);
