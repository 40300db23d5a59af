/* Folders: making, listing and locking them. */
#pragma once

#include "os/file.h"

/* Makes a path absolute from the current folder, without following links. */
bool oxr_os_absolute_path(const char *path, char absolute[OXR_OS_PATH_SIZE]);

/* Makes one folder. It fails with EEXIST if anything has that name. */
oxr_os_error oxr_os_make_folder(const char *path);
/* Removes a folder if it is empty. */
void oxr_os_remove_folder(const char *path);

/* The free bytes on the folder's disk; UINT64_MAX if the file system does not say. */
uint64_t oxr_os_free_space(const char *folder);

typedef struct oxr_os_folder oxr_os_folder;

/* `*folder` is NULL after a failure. */
oxr_os_error oxr_os_open_folder(const char *path, oxr_os_folder **folder);
/* Also releases the lock. Takes `void *` so that it can be deferred. */
void oxr_os_close_folder(void *folder);
/* Gives the next name, in any order and without "." and "..", or NULL at the end. It is valid
 * until the next call. */
const char *oxr_os_next_name(oxr_os_folder *folder);
/* Takes the folder's advisory lock without waiting. It fails with EWOULDBLOCK if another holds the
 * lock, and in other ways where the file system has no locks. */
oxr_os_error oxr_os_try_lock_folder(oxr_os_folder *folder);
