/* The steps of writing a file so that no reader sees a part of it. Close each stream with fclose.
 */
#pragma once

#include "os/error.h"

#include <stdio.h>

/* Creates a file without a lasting name in the folder of `path`. It vanishes however the process
 * ends, unless it is given a name. Gives NULL if that fails; not every file system has such files.
 */
FILE *oxr_os_create_nameless(const char *path);
/* Gives such a file the name `path`, which must be free. */
oxr_os_error oxr_os_give_name(FILE *file, const char *path);

/* Creates a file under a name that must be free. */
oxr_os_error oxr_os_create(const char *path, FILE **file);
oxr_os_error oxr_os_open_to_append(const char *path, FILE **file);

/* Gives `file` the permissions of the file at `path`, if there is one. Its owner may always write.
 */
void oxr_os_copy_permissions(FILE *file, const char *path);
/* Fills an empty file with the bytes at `path`, which some file systems do without copying. */
oxr_os_error oxr_os_copy_contents(FILE *file, const char *path);
/* Waits until what was written is on the disk. */
oxr_os_error oxr_os_sync(FILE *file);
