/* Names of files. Functions with an arena give NULL when out of memory. */
#pragma once

#include "base/arena.h"
#include "os/path.h"

/* Makes a path absolute from the current folder, without following links. */
const char *oxr_absolute_path(oxr_arena *arena, const char *path);
/* `name` in the folder of `path`. */
const char *oxr_path_beside(oxr_arena *arena, const char *path, const char *name);
/* The last part of the path. */
const char *oxr_file_name(const char *path);

/* Lists the paths in a folder, sorted, hidden ones too. */
OXR_RESULT oxr_list_folder(oxr_arena *arena, const char *folder, oxr_names *paths,
                           oxr_error *error);

static inline bool oxr_has_wildcards(const char *text) { return strpbrk(text, "*?[") != NULL; }
/* Adds the paths that match a shell pattern, sorted. The pattern starts from `folder`, which is
 * taken literally and may be "". ** is any folders, and only a pattern that starts with a dot
 * matches a hidden name. If `error` is NULL, a folder that cannot be read has no matches. */
OXR_RESULT oxr_match_paths(oxr_arena *arena, const char *folder, const char *pattern,
                           oxr_names *paths, oxr_error *error);

/* Whether both exist and are one file. Either may be NULL. */
bool oxr_same_file(const char *a, const char *b);
