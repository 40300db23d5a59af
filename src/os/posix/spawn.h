/* Starting programs and waiting for them. */
#pragma once

#include "os/error.h"

#include <stddef.h>
#include <sys/types.h>

/* Starts `line[0]`, from PATH if it is a bare name. The child's descriptor i is `sources[i]`, or
 * the null device if that is -1. `count` is from 3 to 5, and `flags` are those of posix_spawn. */
oxr_os_error oxr_os_spawn(const char *const *line, const int *sources, int count, short flags,
                          pid_t *child);
/* Waits for the child's end, and gives its status as waitpid does. */
int oxr_os_reap(pid_t child);
