/* Files: what a path names, reading, renaming and removing. */
#pragma once

#include "os/error.h"

#include <stddef.h>
#include <stdint.h>

/* Room for any path and its NUL. */
enum { OXR_OS_PATH_SIZE = 4096 };

/* An open file, channel or piece of shared memory. Other programs do not inherit it. A handle of
 * Windows fits too, since only 32 of its bits count. */
typedef int oxr_os_handle;

typedef enum oxr_os_file_kind {
  OXR_OS_MISSING,
  OXR_OS_PLAIN_FILE,
  OXR_OS_FOLDER,
  OXR_OS_LINK,
  OXR_OS_PIPE,
  OXR_OS_DEVICE /* or anything else */
} oxr_os_file_kind;

typedef struct oxr_os_file_info {
  oxr_os_file_kind kind;
  uint64_t size;
  uint64_t disk, number; /* together they identify the file, under any name */
} oxr_os_file_info;

/* Each describes a file; after a failure, as OXR_OS_MISSING. oxr_os_path_info follows a final
 * link, and oxr_os_link_info describes the link itself. */
oxr_os_error oxr_os_path_info(const char *path, oxr_os_file_info *info);
oxr_os_error oxr_os_link_info(const char *path, oxr_os_file_info *info);
oxr_os_error oxr_os_handle_info(oxr_os_handle file, oxr_os_file_info *info);

/* The kind alone, as oxr_os_path_info and oxr_os_link_info give it. */
static inline oxr_os_file_kind oxr_os_path_kind(const char *path) {
  oxr_os_file_info info;
  (void)oxr_os_path_info(path, &info);
  return info.kind;
}
static inline oxr_os_file_kind oxr_os_link_kind(const char *path) {
  oxr_os_file_info info;
  (void)oxr_os_link_info(path, &info);
  return info.kind;
}

static inline bool oxr_os_exists(const char *path) {
  return oxr_os_path_kind(path) != OXR_OS_MISSING;
}
static inline bool oxr_os_same_file(const oxr_os_file_info *a, const oxr_os_file_info *b) {
  return a->disk == b->disk && a->number == b->number;
}

/* Gives the absolute path of an existing file, with all links followed. */
bool oxr_os_real_path(const char *path, char real[OXR_OS_PATH_SIZE]);
/* Gives a link's target as it is written. False if `path` is not a link. */
bool oxr_os_read_link(const char *path, char target[OXR_OS_PATH_SIZE]);

oxr_os_error oxr_os_open_to_read(const char *path, oxr_os_handle *file);
/* Reads up to `size` bytes. `*got` is 0 at the end. */
oxr_os_error oxr_os_read(oxr_os_handle file, void *data, size_t size, size_t *got);
void oxr_os_close(oxr_os_handle handle);

/* Renames a file in one step, and replaces any file at `to`. */
oxr_os_error oxr_os_rename(const char *from, const char *to);
/* Renames a file, but fails with EEXIST if `to` exists. A file system that has no hard links
 * cannot check that. */
oxr_os_error oxr_os_rename_as_new(const char *from, const char *to);
/* Removes a file or a link if it can, and never a folder. */
void oxr_os_remove_file(const char *path);
