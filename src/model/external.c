/* Finding a tensor's external data without leaving the model's folder. */
#include "format/sniff.h"
#include "model/model.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool climbs_out(const char *location) {
  if (*location == '/' || *location == '\\' || (*location && location[1] == ':')) return true;
  int depth = 0;
  for (const char *at = location; *at && depth >= 0; at += strspn(at, "/\\")) {
    size_t size = strcspn(at, "/\\");
    if (size == 2 && strncmp(at, "..", 2) == 0)
      depth--;
    else if (size != 1 || *at != '.')
      depth++;
    at += size;
  }
  return depth < 0;
}

/* The real folder that holds `path`, ending in a slash. `path` itself may be a link. */
static bool folder_of(const char *path, char folder[PATH_MAX + 1]) {
  char written[PATH_MAX];
  const char *slash = strrchr(path, '/');
  (void)snprintf(written, sizeof written, "%.*s.", slash ? (int)(slash - path + 1) : 0, path);
  if (!realpath(written, folder)) return false;
  size_t size = strlen(folder);
  if (size > 1) memcpy(folder + size, "/", 2);
  return true;
}

/* The real folder of what the link at `path` points to, without following that any further. */
static bool folder_of_target(const char *path, char folder[PATH_MAX + 1]) {
  char target[PATH_MAX] = {0}, joined[2 * PATH_MAX + 1];
  if (readlink(path, target, sizeof target - 1) < 0 || !folder_of(path, folder)) return false;
  (void)snprintf(joined, sizeof joined, "%s%s", *target == '/' ? "" : folder, target);
  return folder_of(joined, folder);
}

static bool lies_in(const char *file, const char *folder) {
  return strncmp(file, folder, strlen(folder)) == 0;
}

/* A link may lead to where the model's own link leads, as in the Hugging Face cache. */
static bool stays_with_model(const oxr_model *model, const char *path, const char *real) {
  char home[PATH_MAX + 1], store[PATH_MAX + 1];
  if (folder_of(model->path, home) && lies_in(real, home)) return true;
  if (!folder_of_target(model->path, home)) return false;
  return lies_in(real, home) || (folder_of_target(path, store) && oxr_equal(home, store) &&
                                 oxr_ends_with(home, "/blobs/"));
}

static oxr_status open_file(const oxr_model *model, const char *location, oxr_storage **file,
                            oxr_error *error) {
  oxr_data_files *known = model->data_files;
  int position = oxr_map_get(&known->by_location, location);
  if (position >= 0) {
    *file = known->files.items[position];
    return OXR_OK;
  }
  if (climbs_out(location))
    return OXR_FAIL(error, OXR_INVALID,
                    "its external data '%s' is outside the model's folder; save the model with its "
                    "data beside it",
                    location);
  if (!model->path)
    return OXR_FAIL(error, OXR_INVALID,
                    "its data is in the file '%s'; load the model from its path", location);
  const char *slash = strrchr(model->path, '/');
  char *path = oxr_format(&known->arena, "%.*s%s", slash ? (int)(slash - model->path + 1) : 0,
                          model->path, location),
       real[PATH_MAX];
  OXR_NEED(path);
  bool found = realpath(path, real) != NULL;
  /* A model named by a link to it has its data beside the link's target. */
  char beside[PATH_MAX + 1];
  if (!found && folder_of_target(model->path, beside)) {
    OXR_NEED(path = oxr_format(&known->arena, "%s%s", beside, location));
    found = realpath(path, real) != NULL;
  }
  if (!found)
    return OXR_FAIL(error, OXR_IO,
                    "its external data file '%s' is missing; put it beside the model", location);
  if (!stays_with_model(model, path, real))
    return OXR_FAIL(
        error, OXR_INVALID,
        "its external data '%s' is a link to outside the model's folder; copy the file there",
        location);
  struct stat facts;
  if (stat(real, &facts) || !S_ISREG(facts.st_mode))
    return OXR_FAIL(error, OXR_IO,
                    "its external data '%s' is not a plain file; put the file beside the model",
                    location);
  OXR_TRY(oxr_blame(oxr_storage_map_in(&known->arena, real, file, error), error, location));
  OXR_PUSH(&known->arena, known->files, *file);
  return oxr_map_put(&known->arena, &known->by_location, location, (int)known->files.count - 1);
}

static bool read_count(const char *text, uint64_t *count) {
  if (oxr_blank(text)) return true;
  char *end;
  errno = 0;
  long long parsed = strtoll(text, &end, 10);
  *count = (uint64_t)parsed;
  return !*end && !errno && parsed >= 0;
}

oxr_status oxr_external_bytes(const oxr_model *model, const oxr_initializer *initializer,
                              oxr_storage **file, oxr_span *bytes, oxr_error *error) {
  const oxr_entries *entries = &initializer->external_data;
  const char *location = oxr_entry_value(entries, "location");
  uint64_t offset = 0, size = 0;
  if (oxr_blank(location) || !read_count(oxr_entry_value(entries, "offset"), &offset) ||
      !read_count(oxr_entry_value(entries, "length"), &size))
    return OXR_FAIL(
        error, OXR_INVALID,
        "its external data has no valid location, offset and length; export the model again");
  if (!size) size = oxr_initializer_size(initializer);

  pthread_mutex_lock(&model->data_files->lock);
  oxr_status status = open_file(model, location, file, error);
  pthread_mutex_unlock(&model->data_files->lock);
  OXR_TRY(status);

  const char *mistake = oxr_sniff_mistake(oxr_storage_span(*file));
  bool too_short = offset + size > (*file)->size;
  if (mistake && size && (too_short || oxr_starts_with(oxr_storage_span(*file), "version ")))
    return OXR_FAIL(error, OXR_INVALID, "its external data '%s': %s", location, mistake);
  if (too_short)
    return OXR_FAIL(error, OXR_INVALID,
                    "its external data file '%s' is too short, %zu bytes where %" PRIu64
                    " are needed; download or copy it again",
                    location, (*file)->size, offset + size);
  *bytes = (oxr_span){(*file)->data + offset, size};
  return OXR_OK;
}
