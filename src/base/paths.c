#include "base/paths.h"

#include "base/text.h"
#include "os/folder.h"

#include <stdlib.h>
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

static const char DIGITS[] = "0123456789";

/* Numbers go by their value, so that 2 comes before 10. */
static int by_name(const void *left, const void *right) {
  const char *const names[] = {*(const char *const *)left, *(const char *const *)right};
  for (const char *a = names[0], *b = names[1]; *a && *b;) {
    size_t length = strspn(a, DIGITS), other = strspn(b, DIGITS);
    if (!length || !other) {
      if (*a != *b) return (unsigned char)*a - (unsigned char)*b;
      length = 1;
    } else if (length != other) {
      return length < other ? -1 : 1;
    } else if (strncmp(a, b, length) != 0) {
      break;
    }
    a += length;
    b += length;
  }
  return strcmp(names[0], names[1]);
}

static oxr_status add_paths(oxr_arena *arena, oxr_os_folder *listing, const char *folder,
                            oxr_names *paths) {
  const char *slash = !*folder || oxr_ends_with(folder, "/") ? "" : "/";
  for (const char *name; (name = oxr_os_next_name(listing));) {
    const char *path = oxr_format(arena, "%s%s%s", folder, slash, name);
    OXR_NEED(path);
    OXR_PUSH(arena, *paths, path);
  }
  return OXR_OK;
}

oxr_status oxr_list_folder(oxr_arena *arena, const char *folder, oxr_names *paths,
                           oxr_error *error) {
  oxr_os_folder *listing;
  oxr_os_error failure = oxr_os_open_folder(*folder ? folder : ".", &listing);
  *paths = (oxr_names){0};
  if (failure)
    return OXR_FAIL(error, OXR_IO, "%s: cannot read the folder: %s", folder, strerror(failure));
  oxr_status status = add_paths(arena, listing, folder, paths);
  oxr_os_close_folder(listing);
  if (paths->count) qsort((void *)paths->items, paths->count, sizeof *paths->items, by_name);
  return status;
}
