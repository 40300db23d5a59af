/* Finding a tensor's external data without leaving the model's folder. */
#include "base/paths.h"
#include "format/sniff.h"
#include "model/model.h"
#include "os/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Room for a path with a slash added. */
enum { FOLDER_SIZE = OXR_OS_PATH_SIZE + 1 };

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

/* Finds the real folder that holds `path`, ending in a slash. `path` itself may be a link. */
static bool folder_of(const char *path, char folder[FOLDER_SIZE]) {
  char written[OXR_OS_PATH_SIZE];
  (void)snprintf(written, sizeof written, "%.*s.", (int)oxr_os_folder_length(path), path);
  if (!oxr_os_real_path(written, folder)) return false;
  size_t size = strlen(folder);
  if (folder[size - 1] != '/') memcpy(folder + size, "/", 2);
  return true;
}

/* Finds the real folder of what the link at `path` points to, without following that any
 * further. */
static bool folder_of_target(const char *path, char folder[FOLDER_SIZE]) {
  char target[OXR_OS_PATH_SIZE], joined[FOLDER_SIZE + OXR_OS_PATH_SIZE];
  if (!oxr_os_read_link(path, target) || !folder_of(path, folder)) return false;
  (void)snprintf(joined, sizeof joined, "%s%s", oxr_os_root_length(target) ? "" : folder, target);
  return folder_of(joined, folder);
}

static bool lies_in(const char *file, const char *folder) {
  return strncmp(file, folder, strlen(folder)) == 0;
}

/* Whether the data lies in the model's folder. If the model is a link, the data may also lie in
 * the folder of its target, as in the Hugging Face cache. */
static bool stays_with_model(const oxr_model *model, const char *path, const char *real) {
  char home[FOLDER_SIZE], store[FOLDER_SIZE];
  if (folder_of(model->path, home) && lies_in(real, home)) return true;
  if (!folder_of_target(model->path, home)) return false;
  return lies_in(real, home) || (folder_of_target(path, store) && oxr_equal(home, store) &&
                                 oxr_ends_with(home, "/blobs/"));
}

static oxr_status open_file(oxr_model *model, const char *location, oxr_storage **file,
                            oxr_error *error) {
  oxr_arena *arena = &model->arena;
  if (climbs_out(location))
    return OXR_FAIL(error, OXR_INVALID,
                    "its external data '%s' is outside the model's folder; save the model with its "
                    "data beside it",
                    location);
  if (!model->path)
    return OXR_FAIL(error, OXR_INVALID,
                    "its data is in the file '%s'; load the model from its path", location);
  const char *path = oxr_path_beside(arena, model->path, location);
  char real[OXR_OS_PATH_SIZE];
  OXR_NEED(path);
  bool found = oxr_os_real_path(path, real);
  /* A model named by a link to it has its data beside the link's target. */
  char beside[FOLDER_SIZE];
  if (!found && folder_of_target(model->path, beside)) {
    OXR_NEED(path = oxr_format(arena, "%s%s", beside, location));
    found = oxr_os_real_path(path, real);
  }
  if (!found)
    return OXR_FAIL(error, OXR_IO,
                    "its external data file '%s' is missing; put it beside the model", location);
  if (!stays_with_model(model, path, real))
    return OXR_FAIL(
        error, OXR_INVALID,
        "its external data '%s' is a link to outside the model's folder; copy the file there",
        location);
  if (oxr_os_path_kind(real) != OXR_OS_PLAIN_FILE)
    return OXR_FAIL(error, OXR_IO,
                    "its external data '%s' is not a plain file; put the file beside the model",
                    location);
  const char *role = oxr_format(arena, "the weights of %s", model->label);
  OXR_NEED(role);
  OXR_TRY(oxr_add_source(arena, &model->weight_sources, real, role));
  oxr_status status = oxr_blame(oxr_storage_map_in(arena, real, file, error), error, location);
  /* A file that is there and that this user may not read is no fault of the model. */
  return status == OXR_IO ? OXR_UNAVAILABLE : status;
}

static oxr_status add_data_file(void *context, const void *message) {
  oxr_model *model = context;
  const oxr_initializer *tensor = message;
  if (!tensor->is_external) return OXR_OK;
  oxr_data_file file = {oxr_entry_value(&tensor->external_data, "location")};
  if (oxr_blank(file.location) || oxr_map_get(&model->data_file_positions, file.location) >= 0)
    return OXR_OK;
  oxr_error error;
  file.status = open_file(model, file.location, &file.storage, &error);
  if (file.status == OXR_NO_MEMORY) return file.status;
  if (file.status) OXR_NEED(file.problem = oxr_format(&model->arena, "%s", error.message));
  OXR_PUSH(&model->arena, model->data_files, file);
  return oxr_map_put(&model->arena, &model->data_file_positions, file.location,
                     (int)model->data_files.count - 1);
}

oxr_status oxr_open_data_files(oxr_model *model, oxr_error *error) {
  OXR_TRY(oxr_message_visit(&oxr_model_schema, &model->proto, &oxr_initializer_schema,
                            add_data_file, model));
  /* If another model has replaced this file, the data files may be that model's. */
  if (model->data_files.count && model->storage->path && !oxr_storage_on_disk(model->storage))
    return OXR_FAIL(error, OXR_CHANGED, "the file was replaced as it was loaded; load it again");
  return OXR_OK;
}

static oxr_status supply_data(oxr_model *model, const char *label, oxr_storage *storage) {
  OXR_NEED(storage);
  OXR_TRY(oxr_defer(&model->arena, oxr_storage_release, storage));
  OXR_NEED(model->label = oxr_format(&model->arena, "%s", label));
  OXR_EACH (file, model->data_files) *file = (oxr_data_file){file->location, storage};
  return OXR_OK;
}

oxr_status oxr_model_supply_data(oxr_model *model, const char *label, const void *data, size_t size,
                                 void (*release)(void *), void *context, oxr_error *error) {
  return oxr_finish(supply_data(model, label, oxr_storage_wrap(data, size, release, context)),
                    error);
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

  int position = oxr_map_get(&model->data_file_positions, location);
  if (position < 0) return OXR_FAIL(error, OXR_CHANGED, "the file has changed; load it again");
  const oxr_data_file *known = &model->data_files.items[position];
  if (known->status) return OXR_FAIL(error, known->status, "%s", known->problem);
  *file = known->storage;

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
