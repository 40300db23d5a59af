#include "base/paths.h"

#include "os/folder.h"

#include <string.h>

const char *oxr_absolute_path(oxr_arena *arena, const char *path) {
  char folder[OXR_OS_PATH_SIZE];
  return *path != '/' && oxr_os_current_folder(folder) ? oxr_format(arena, "%s/%s", folder, path)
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
  oxr_os_file_info first, second;
  if (!a || !b || oxr_os_path_info(a, &first) || oxr_os_path_info(b, &second)) return false;
  return oxr_os_same_file(&first, &second);
}
