/* A temporary folder that is removed however this process ends. */
#pragma once

#include "os/file.h"

typedef struct oxr_os_temporary_folder {
  char path[OXR_OS_PATH_SIZE];
  int owner; /* the process that made it */
  int guard; /* the process that removes it if the owner dies; 0 if none could be started */
  oxr_os_handle lifeline; /* to the guard */
} oxr_os_temporary_folder;

/* Where the user wants temporary files: TMPDIR, or the system's default. */
void oxr_os_temporary_root(char path[OXR_OS_PATH_SIZE]);

/* Makes a folder with a new name in `parent`, which is absolute. With `for_outputs`, a file that
 * is moved from there into `parent` has the permissions of one that was made in it. */
oxr_os_error oxr_os_make_temporary_folder(const char *parent, bool for_outputs,
                                          oxr_os_temporary_folder *folder);
/* Removes it with all that it holds. In the child of a fork, it is left to the parent. */
void oxr_os_remove_temporary_folder(oxr_os_temporary_folder *folder);
