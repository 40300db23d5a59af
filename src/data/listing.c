#include "data/listing.h"

#include "base/paths.h"
#include "base/storage.h"
#include "base/text.h"
#include "format/safetensors.h"
#include "format/sniff.h"
#include "os/file.h"

#include <ctype.h>

static const char *const ENDINGS[OXR_FILE_KINDS] = {
    [OXR_TENSOR_FILE] = "npz npy safetensors pb",
    [OXR_IMAGE_FILE] = "png jpg jpeg bmp webp tif tiff gif ppm pgm",
    [OXR_SOUND_FILE] = "wav flac ogg mp3",
    [OXR_TEXT_FILE] = "txt",
    [OXR_TABLE_FILE] = "csv tsv",
    [OXR_JSON_FILE] = "json jsonl"};

/* Links to folders are followed, so this ends a cycle. */
enum { DEEPEST = 16 };

typedef struct listing {
  oxr_arena *arena;
  oxr_data_paths *files;
  oxr_error *error;
} listing;

static oxr_file_kind kind_of(const char *path) {
  char ending[16] = "";
  const char *dot = strrchr(oxr_file_name(path), '.');
  for (size_t i = 0; dot && dot[i + 1] && i + 1 < sizeof ending; i++)
    ending[i] = (char)tolower((unsigned char)dot[i + 1]);
  for (int kind = OXR_TENSOR_FILE; *ending && kind < OXR_FILE_KINDS; kind++)
    if (oxr_among(ending, ENDINGS[kind])) return (oxr_file_kind)kind;
  return OXR_UNKNOWN_FILE;
}

bool oxr_looks_like_data_path(const char *text) { return kind_of(text); }

static bool is_hidden(const char *path) { return *oxr_file_name(path) == '.'; }

static bool is_test_set(const char *path) {
  return oxr_starts_any_case(oxr_file_name(path), "test_data_set_");
}

static oxr_status add_path(const listing *self, const char *path, int depth);

static oxr_status add_folder(const listing *self, const char *folder, int depth) {
  oxr_names paths;
  bool has_test_sets = false;
  if (depth > DEEPEST)
    return OXR_FAIL(self->error, OXR_LIMIT,
                    "%s: it lies more than %d folders deep; is a link a cycle?", folder, DEEPEST);
  OXR_TRY(oxr_list_folder(self->arena, folder, &paths, self->error));
  OXR_EACH (path, paths) {
    has_test_sets |= is_test_set(*path);
    if (!oxr_equal(oxr_file_name(*path), "input_0.pb")) continue;
    OXR_PUSH(self->arena, *self->files, (oxr_data_path){folder, OXR_TENSOR_FILE});
    return OXR_OK;
  }
  OXR_EACH (path, paths) {
    if (is_hidden(*path))
      OXR_PUSH(self->arena, *self->files, (oxr_data_path){*path, .is_stray = true});
    else if (!has_test_sets || is_test_set(*path))
      OXR_TRY(add_path(self, *path, depth + 1));
  }
  return OXR_OK;
}

static oxr_status add_path(const listing *self, const char *path, int depth) {
  if (oxr_os_path_kind(path) == OXR_OS_FOLDER) return add_folder(self, path, depth);
  OXR_PUSH(self->arena, *self->files, (oxr_data_path){path, kind_of(path)});
  return OXR_OK;
}

static oxr_status add_pattern(const listing *self, const char *pattern) {
  size_t root = oxr_os_root_length(pattern);
  const char *folder = oxr_copy_text(self->arena, pattern, root);
  oxr_names paths = {0};
  OXR_NEED(folder);
  OXR_TRY(oxr_match_paths(self->arena, folder,
                          pattern + root + strspn(pattern + root, OXR_OS_SEPARATORS), &paths,
                          self->error));
  OXR_EACH (path, paths) OXR_TRY(add_path(self, *path, 0));
  return OXR_OK;
}

static void mark_strays(oxr_data_path *files, size_t count) {
  size_t counts[OXR_FILE_KINDS] = {0};
  int most = OXR_TENSOR_FILE;
  for (size_t i = 0; i < count; i++) counts[files[i].kind]++;
  for (int kind = most; kind < OXR_FILE_KINDS; kind++)
    if (counts[kind] > counts[most]) most = kind;
  for (size_t i = 0; counts[most] && i < count; i++)
    files[i].is_stray |= (int)files[i].kind != most;
}

/* Refuses a missing file, and recognizes tensors whatever the file is called. */
static oxr_status look_inside(oxr_data_path *file, oxr_error *error) {
  oxr_os_file_kind kind = oxr_os_path_kind(file->path);
  oxr_storage *storage;
  if (kind != OXR_OS_MISSING && (kind != OXR_OS_PLAIN_FILE || !oxr_needs_decoder(file->kind)))
    return OXR_OK;
  OXR_TRY(oxr_blame(oxr_storage_map(file->path, &storage, error), error, file->path));
  const oxr_span bytes = oxr_storage_span(storage);
  if (oxr_starts_with(bytes, "PK\3\4") || oxr_starts_with(bytes, "\x93NUMPY") ||
      oxr_is_safetensors(bytes))
    file->kind = OXR_TENSOR_FILE;
  oxr_storage_release(storage);
  return OXR_OK;
}

oxr_status oxr_list_data(oxr_arena *arena, const char *source, oxr_data_paths *files,
                         bool *is_collection, oxr_error *error) {
  const listing self = {arena, files, error};
  size_t first = files->count;
  bool is_pattern = !oxr_os_exists(source) && oxr_has_wildcards(source);
  OXR_TRY(is_pattern ? add_pattern(&self, source) : add_path(&self, source, 0));
  size_t count = files->count - first;
  if (!count)
    return OXR_FAIL(error, OXR_INVALID, "%s: %s", source,
                    is_pattern ? "no file matches this pattern" : "the folder has no file");
  const char *path = files->items[first].path;
  if (path == source) OXR_TRY(look_inside(&files->items[first], error));
  *is_collection = count > 1 || (path != source && !is_test_set(path));
  if (*is_collection) mark_strays(files->items + first, count);
  return OXR_OK;
}
