/* Starting programs. */
#pragma once

#include "os/windows/system.h"

/* The descriptors under which a child finds its channel and the shared memory. */
enum { OXR_OS_CHILD_CHANNEL = 3, OXR_OS_CHILD_MEMORY = 4 };

typedef struct oxr_os_launch {
  const char *const *line; /* the program, from PATH if it is a bare name; its words; NULL */
  /* What the child's C library gets as its descriptors, and nothing else is inherited. One that is
   * NULL among the first three is the null device. */
  HANDLE descriptors[OXR_OS_CHILD_MEMORY + 1];
  const char *command;   /* the whole command line, if it is not to be made from `line` */
  const wchar_t *folder; /* to start in, or NULL for the current one */
  HANDLE job;            /* or NULL */
  DWORD flags;           /* of CreateProcess */
} oxr_os_launch;

/* Close `*process` afterwards. */
oxr_os_error oxr_os_spawn(const oxr_os_launch *launch, HANDLE *process);

/* Makes a job whose processes are killed when it is closed, as it is when this process ends in any
 * way. With `may_be_left`, a process in it can start one outside. NULL after a failure. */
HANDLE oxr_os_create_job(bool may_be_left);

/* The flags for a child that is not to hear Ctrl-C, nor to open a window. */
DWORD oxr_os_background_flags(void);

/* Waits for the process's end, closes it, and gives its exit status. */
DWORD oxr_os_reap(HANDLE process);
