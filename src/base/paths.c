#include "base/paths.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *oxr_absolute_path(oxr_arena *arena, const char *path) {
  char folder[PATH_MAX];
  return *path != '/' && getcwd(folder, sizeof folder) ? oxr_format(arena, "%s/%s", folder, path)
                                                       : oxr_format(arena, "%s", path);
}

const char *oxr_path_beside(oxr_arena *arena, const char *path, const char *name) {
  return oxr_format(arena, "%.*s%s", (int)(oxr_file_name(path) - path), path, name);
}

const char *oxr_file_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

bool oxr_same_file(const char *a, const char *b) {
  struct stat first, second;
  return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}
