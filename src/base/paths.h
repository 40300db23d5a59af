/* Names of files. Functions with an arena give NULL when out of memory. */
#pragma once

#include "base/arena.h"

/* Makes a path absolute from the current folder, without following links. */
const char *oxr_absolute_path(oxr_arena *arena, const char *path);
/* `name` in the folder of `path`. */
const char *oxr_path_beside(oxr_arena *arena, const char *path, const char *name);
/* What follows the last slash. */
const char *oxr_file_name(const char *path);

/* Lists the paths in a folder, sorted, hidden ones too. */
OXR_RESULT oxr_list_folder(oxr_arena *arena, const char *folder, oxr_names *paths,
                           oxr_error *error);

/* Whether both exist and are one file. Either may be NULL. */
bool oxr_same_file(const char *a, const char *b);
