#include "base/paths.h"

#include "base/sort.h"
#include "base/text.h"
#include "base/wildcards.h"
#include "os/folder.h"

#include <string.h>

const char *oxr_absolute_path(oxr_arena *arena, const char *path) {
  char absolute[OXR_OS_PATH_SIZE];
  return oxr_format(arena, "%s", oxr_os_absolute_path(path, absolute) ? absolute : path);
}

const char *oxr_path_beside(oxr_arena *arena, const char *path, const char *name) {
  return oxr_format(arena, "%.*s%s", (int)(oxr_file_name(path) - path), path, name);
}

const char *oxr_file_name(const char *path) { return path + oxr_os_folder_length(path); }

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

static const char *path_in(oxr_arena *arena, const char *folder, const char *name) {
  return oxr_format(arena, "%s%s%s", folder, *oxr_file_name(folder) ? "/" : "", name);
}

static oxr_status add_paths(oxr_arena *arena, oxr_os_folder *listing, const char *folder,
                            oxr_names *paths) {
  for (const char *name; (name = oxr_os_next_name(listing));) {
    const char *path = path_in(arena, folder, name);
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
  oxr_sort((void *)paths->items, paths->count, sizeof *paths->items, by_name);
  return status;
}

typedef struct matcher {
  oxr_arena *arena;
  oxr_names *matches;
  oxr_error *error;
} matcher;

/* Adds what matches `pattern` in `path`, one part at a time. With no pattern left, that is `path`.
 */
static oxr_status add_matches(const matcher *self, const char *path, const char *pattern,
                              int depth) {
  /* Links to folders are followed, so this ends a cycle. */
  enum { DEEPEST = 16 };
  OXR_NEED(path);
  oxr_os_file_kind kind = oxr_os_path_kind(*path ? path : ".");
  if (!*pattern && oxr_os_link_kind(path) != OXR_OS_MISSING)
    OXR_PUSH(self->arena, *self->matches, path);
  if (!*pattern || kind != OXR_OS_FOLDER || depth > DEEPEST) return OXR_OK;
  size_t length = strcspn(pattern, OXR_OS_SEPARATORS);
  const char *part = oxr_copy_text(self->arena, pattern, length),
             *rest = pattern + length + strspn(pattern + length, OXR_OS_SEPARATORS);
  OXR_NEED(part);
  if (!oxr_has_wildcards(part))
    return add_matches(self, path_in(self->arena, path, part), rest, depth);
  bool is_any_depth = oxr_equal(part, "**") && *rest;
  if (is_any_depth) OXR_TRY(add_matches(self, path, rest, depth));
  oxr_names inner;
  oxr_status status =
      oxr_list_folder(self->arena, path, &inner, self->error ? self->error : &(oxr_error){0});
  if (status != OXR_IO || self->error) OXR_TRY(status);
  OXR_EACH (each, inner) {
    const char *name = oxr_file_name(*each);
    if ((*name != '.' || *part == '.') && oxr_matches_wildcards(part, name, false))
      OXR_TRY(add_matches(self, *each, is_any_depth ? pattern : rest, depth + 1));
  }
  return OXR_OK;
}

oxr_status oxr_match_paths(oxr_arena *arena, const char *folder, const char *pattern,
                           oxr_names *paths, oxr_error *error) {
  return add_matches(&(matcher){arena, paths, error}, folder, pattern, 0);
}
